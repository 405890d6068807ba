"""Finds and reads the files that are a project's code."""

import os
import re
from collections.abc import Iterable

from ondatra_sched.project.discovery import find_files
from ondatra_sched.project.settings import Settings
from ondatra_sched.project.text import MAX_TEXT_BYTES
from ondatra_sched.runs.snapshot import Watch

# The content of each file, by its path from the root. Bytes that are not UTF-8 are kept as surrogates.
Code = dict[str, str]

_FOLDERS = {"models": (".sql", ".py"), "config": (".sql",)}
_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([^\n#;]+))")


def working_code(settings: Settings, watch: Watch, pinned: Iterable[str]) -> tuple[Code, set[str]]:
    """Return the code as it is saved, and the paths that cannot be read."""
    layout = settings.layout
    waiting = [
        path for name, ends in _FOLDERS.items() for path in find_files(layout, name, ends, watch.listing)
    ]
    listed, code, unreadable, imported = set(waiting), {}, set(), {"models"}
    waiting += [*settings.scripts, *pinned]
    while waiting:
        if (path := waiting.pop()) in code:
            continue
        watch.stamp(absolute := os.path.join(layout.root, path))
        try:
            code[path] = read(absolute)
        except OSError:
            unreadable |= {path} if path in listed or os.path.isfile(absolute) else set()
            continue
        for name in _imported(code[path]) - imported if path.lower().endswith(".py") else ():
            imported.add(name)
            waiting += [f"{name}.py", *find_files(layout, name, (".py",), watch.listing)]
    return code, unreadable


def code_among(paths: set[str], code: Code, scripts: Iterable[str]) -> set[str]:
    """Return those of the paths that belong with `code`, wherever they are kept."""
    sources = (text for path, text in code.items() if paths and path.lower().endswith(".py"))
    folders = dict.fromkeys((name for text in sources for name in _imported(text)), (".py",)) | _FOLDERS

    def is_found(path: str) -> bool:
        folder = path.partition("/")[0] if "/" in path else path.removesuffix(".py")
        return path.lower().endswith(folders.get(folder, ())) and "/." not in path

    return paths & {*code, *scripts} | set(filter(is_found, paths))


def differing(first: Code, second: Code) -> set[str]:
    return {path for path in first.keys() | second.keys() if first.get(path) != second.get(path)}


def with_files(code: Code, paths: Iterable[str], source: Code) -> Code:
    """Return `code` with these paths as `source` has them, or lacks them."""
    paths = set(paths)
    kept = {path: text for path, text in code.items() if path not in paths}
    return kept | {path: source[path] for path in paths if path in source}


def read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        # A file that is too large is cut, where it is still large enough to be refused as text.
        return decoded(file.read(min(os.fstat(file.fileno()).st_size, 4 * MAX_TEXT_BYTES + 8)))


def decoded(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")


def _imported(text: str) -> set[str]:
    """Return the first part of each name that it imports. One too many does no harm."""
    names = (name for found in _IMPORT.findall(text) for name in ",".join(found).split(","))
    return {first[0] for name in names if (first := re.match(r"\w+", name.strip()))}
