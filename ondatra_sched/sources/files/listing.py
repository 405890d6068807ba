"""Which files a scan reads, by DuckDB's glob rules. It runs for every scan of a tick, so it stays light."""

import os
import re
from collections.abc import Iterator
from fnmatch import translate

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import Stamp
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.scan import ROW_READERS, Scan

Listing = list[tuple[str, Stamp]]


def list_files(scan: Scan, watch: Watch) -> Listing:
    return [found for pattern in scan.patterns for found in matches(pattern, scan.function, watch)]


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def matches(pattern: str, function: str, watch: Watch) -> Listing:
    path = re.sub(r"^file:(//(localhost)?)?/(?:(?=[A-Za-z]:)|(?P<root>))", _root, pattern)
    if path.startswith("~"):
        path = os.path.expanduser("~") + path[1:]
    # A name that only looks like a pattern, such as `sales[1].csv`, is taken as it stands.
    found = (is_glob(path) and _glob(path, watch)) or _stamped([path], watch)
    if not found and function in ROW_READERS and os.path.isdir(path):
        return _glob(os.path.join(path, "**", "*." + function.removeprefix("read_")), watch)
    return found


def _root(url: re.Match[str]) -> str:
    return "" if url["root"] is None else "/"


def _glob(pattern: str, watch: Watch) -> Listing:
    parts = os.path.normpath(pattern.replace("\\", "/")).split(os.sep)
    if parts.count("**") > 1:
        raise OndatraError(f"The pattern {pattern} has ** twice, which DuckDB does not allow.", "Keep one.")
    *steps, last = [*parts, "*"] if parts[-1] == "**" else parts
    folders = [""]
    for step in steps:
        if step == "**":
            folders = [below for folder in folders for below in _tree(folder, watch)]
        else:
            paths = (path for folder in folders for path in _entries(folder, step, watch))
            folders = [path + os.sep for path in paths if not is_glob(step) or os.path.isdir(path)]
    folders.sort(key=lambda folder: folder[:-1])
    paths = (path for folder in folders for path in _entries(folder, last, watch))
    return _stamped([path for path in paths if parts[-1] != "**" or not os.path.islink(path)], watch)


def _entries(folder: str, step: str, watch: Watch) -> list[str]:
    if not is_glob(step):
        return [folder + step]
    return [folder + name for name in filter(re.compile(translate(step)).match, watch.listing(folder) or [])]


def _tree(folder: str, watch: Watch) -> Iterator[str]:
    """A folder and all below it. Links are not followed."""
    yield folder
    for name in watch.listing(folder) or []:
        if os.path.isdir(folder + name) and not os.path.islink(folder + name):
            yield from _tree(folder + name + os.sep, watch)


def _stamped(paths: list[str], watch: Watch) -> Listing:
    # Only files and absences: a folder's stamp changes with the run's own files, and a pipe would block.
    wanted = (path for path in paths if os.path.isfile(path) or not os.path.exists(path))
    return [(path, stamp) for path in wanted if (stamp := watch.stamp(path))]
