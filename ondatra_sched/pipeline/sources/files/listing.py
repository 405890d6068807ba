"""Which files a scan reads, by DuckDB's glob rules. It runs for every scan of a tick, so it stays light."""

import os
import re
from collections.abc import Iterator
from fnmatch import translate

from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.project.stamps import Stamp
from ondatra_sched.runs.snapshot import Watch

Listing = list[tuple[str, Stamp]]

_SEPARATOR = r"[\\/]" if os.name == "nt" else "/"


def list_files(scan: Scan, watch: Watch) -> Listing:
    return [found for pattern in scan.patterns for found in matches(pattern, scan.function, watch)]


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def matches(pattern: str, function: str, watch: Watch) -> Listing:
    pattern = os.path.expanduser(pattern)
    paths = _expand("", re.split(_SEPARATOR, pattern), watch) if is_glob(pattern) else [pattern]
    return [(path, stamp) for path in sorted(paths) if os.path.isfile(path) and (stamp := watch.stamp(path))]


def _expand(folder: str, parts: list[str], watch: Watch) -> Iterator[str]:
    part, *rest = parts
    names = [part]
    if is_glob(part):
        names = list(filter(re.compile(translate(part)).match, watch.listing(folder) or []))
    if part == "**":
        yield from _expand(folder, rest or ["*"], watch)
        rest = parts
    for name in names:
        if rest:
            yield from _expand(folder + name + os.sep, rest, watch)
        else:
            yield folder + name
