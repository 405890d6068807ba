"""The glob rules, which are DuckDB's. Listing files and ordering models both go by them."""

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import translate

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.scan import ROW_READERS

ANY_DEPTH = "**"
# macOS, Excel and LibreOffice leave these beside a file, under its name.
_COMPANIONS = ("._", "~$", ".~lock.")


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def local_path(pattern: str) -> str:
    """Return the pattern without `file:`, and with `~` expanded."""
    path = re.sub(r"^file:(//(localhost)?)?(/(?=[A-Za-z]:)|(?=/))", "", pattern)
    return os.path.expanduser("~") + path[1:] if path.startswith("~") else path


def below(folder: str, function: str) -> str:
    """Return the pattern that a folder stands for when it is given to a reader."""
    return os.path.join(folder, ANY_DEPTH, "*." + function.removeprefix("read_"))


def steps_of(pattern: str) -> list[str]:
    """Split a pattern into a step for each folder and one for the file."""
    steps = os.path.normpath(pattern.replace("\\", "/")).split(os.sep)
    if steps.count(ANY_DEPTH) > 1:
        raise OndatraError(f"The pattern {pattern} has ** twice, which DuckDB does not allow.", "Keep one.")
    return [*steps, "*"] if steps[-1] == ANY_DEPTH else steps


def name_test(step: str, function: str) -> Callable[[str], bool]:
    """Return a test of whether a name fits one step of a pattern that `function` reads."""
    if not is_glob(step):
        return step.__eq__
    fits = re.compile(translate(step)).match
    unwanted = _COMPANIONS if function in ROW_READERS and not step.startswith(_COMPANIONS) else ()
    return lambda name: bool(fits(name)) and not name.startswith(unwanted)


def would_read(function: str, pattern: str, path: str) -> bool:
    """Tell whether a reader that is given the pattern would read the path, which need not exist yet."""
    pattern, path = local_path(pattern), os.path.abspath(local_path(path))
    if os.path.normcase(os.path.abspath(pattern)) == os.path.normcase(path):
        return True
    if not is_glob(pattern) and function in ROW_READERS:
        pattern = below(pattern, function)
    # The working folder's own name is no pattern, whatever it holds.
    start = re.sub(r"[*?[]", r"[\g<0>]", os.getcwd())
    steps = steps_of(os.path.join(start, pattern)) if pattern.count(ANY_DEPTH) < 2 else []
    return _fits(path.split(os.sep), steps, function)


def _fits(names: Sequence[str], steps: Sequence[str], function: str) -> bool:
    if not names or not steps:
        return not names and not steps
    if steps[0] == ANY_DEPTH:
        return any(_fits(names[at:], steps[1:], function) for at in range(len(names)))
    return name_test(steps[0], function)(names[0]) and _fits(names[1:], steps[1:], function)
