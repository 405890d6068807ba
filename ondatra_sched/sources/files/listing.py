"""Lists the files that a scan reads. It runs for every scan of a tick, so it stays light."""

import os
from collections.abc import Iterator

from ondatra_sched.project.stamps import Stamp
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files.patterns import ANY_DEPTH, below, is_glob, local_path, name_test, steps_of
from ondatra_sched.sources.scan import ROW_READERS, Scan

Listing = list[tuple[str, Stamp]]


def list_files(scan: Scan, watch: Watch) -> Listing:
    return [found for pattern in scan.patterns for found in matches(pattern, scan.function, watch)]


def matches(pattern: str, function: str, watch: Watch) -> Listing:
    path = local_path(pattern)
    # A name that only looks like a pattern, such as `sales[1].csv`, is taken as it stands.
    found = (is_glob(path) and _glob(path, function, watch)) or _stamped([path], watch)
    if not found and function in ROW_READERS and os.path.isdir(path):
        return _glob(below(path, function), function, watch)
    return found


def _glob(pattern: str, function: str, watch: Watch) -> Listing:
    def entries(folders: list[str], step: str) -> list[str]:
        if not is_glob(step):
            return [folder + step for folder in folders]
        fits = name_test(step, function)
        return [folder + name for folder in folders for name in watch.listing(folder) or [] if fits(name)]

    *steps, last = steps_of(pattern)
    folders = [""]
    # DuckDB writes slashes on Windows too, unless an absolute path begins with a backslash.
    slash = os.sep if pattern.startswith(os.sep) or pattern[1:3] == f":{os.sep}" else "/"
    for step in steps:
        if step == ANY_DEPTH:
            folders = [inner for folder in folders for inner in _tree(folder, slash, watch)]
        else:
            folders = [
                path + slash for path in entries(folders, step) if not is_glob(step) or os.path.isdir(path)
            ]
    paths = entries(sorted(folders, key=lambda folder: folder[:-1]), last)
    return _stamped(
        [path for path in paths if not (pattern.endswith(ANY_DEPTH) and os.path.islink(path))], watch
    )


def _tree(folder: str, slash: str, watch: Watch) -> Iterator[str]:
    """Yield a folder and all the folders below it. Links are not followed."""
    yield folder
    for name in watch.listing(folder) or []:
        if os.path.isdir(folder + name) and not os.path.islink(folder + name):
            yield from _tree(folder + name + slash, slash, watch)


def _stamped(paths: list[str], watch: Watch) -> Listing:
    # Only files and absences: a folder's stamp changes with the run's own files, and a pipe would block.
    wanted = (path for path in paths if os.path.isfile(path) or not os.path.exists(path))
    return [(path, stamp) for path in wanted if (stamp := watch.stamp(path))]
