"""Waits for files that are still being written."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import SECOND_NS, Stamp, stamp
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files.content import bytes_at, still_writing
from ondatra_sched.sources.files.listing import Listing, list_files
from ondatra_sched.sources.scan import ROW_READERS, Scan

QUIET_NS = SECOND_NS
LONGEST_WAIT_NS = 2 * SECOND_NS
_POLL_SECONDS = 0.05
_OPENING_BYTES = 4096


@dataclass
class Sighting:
    """Records how a file looked when it was last seen."""

    stamp: Stamp | None
    seen_ns: int
    has_changed: bool = False
    only_grows: bool = True
    opening: bytes = b""

    def is_quiet(self, may_be_torn: bool = False) -> bool:
        if self.stamp is None:
            return False
        # A time in the future says nothing about the last write. Nor may a past one, from a slow clock.
        past = [
            changed_ns for changed_ns in self.stamp[1:3] if changed_ns <= self.seen_ns and not may_be_torn
        ]
        return time.time_ns() - (*past, self.seen_ns)[0] >= QUIET_NS

    def look_again(self, path: str) -> None:
        before, now = self.stamp, stamp(path)
        if now != before:
            opening = bytes_at(path, 0, _OPENING_BYTES) if now else b""
            grew = bool(before and now and now[0] >= before[0] and now[3] == before[3])
            self.only_grows &= grew and opening.startswith(self.opening)
            self.stamp, self.seen_ns, self.has_changed, self.opening = now, time.time_ns(), True, opening


@dataclass
class _Waits:
    """The models of a run share this, so that their waits do not add up."""

    left_ns: int = LONGEST_WAIT_NS
    seen: dict[str, Sighting] = field(default_factory=dict)
    first_seen_ns: dict[tuple[str, Stamp], int] = field(default_factory=dict)


_WAITS: WeakKeyDictionary[Watch, _Waits] = WeakKeyDictionary()


def wait_for_writers(
    listing: Listing, unended: Collection[str], watch: Watch, all_scans: Callable[[], Iterable[Scan]]
) -> tuple[dict[str, Stamp], set[str]]:
    """Return the stamps of the files that had to be waited for, and the paths of those that still grow.

    The `unended` files stop in mid-line, so they are watched for a second whatever their age.
    That second then counts for the files of `all_scans` too.
    """
    waits = _WAITS.setdefault(watch, _Waits())
    if unended and not waits.first_seen_ns:
        for scan in all_scans():
            with suppress(OndatraError):  # the model that has the scan reports it
                files = list_files(scan, watch) if scan.function in ROW_READERS else []
                waits.first_seen_ns |= dict.fromkeys(files, time.time_ns())
    now_ns = time.time_ns()
    sightings = {file[0]: Sighting(file[1], waits.first_seen_ns.get(file, now_ns)) for file in listing}
    young = {
        path: waits.seen.setdefault(path, sighting)
        for path, sighting in sightings.items()
        if not sighting.is_quiet(path in unended)
    }
    started_ns = time.monotonic_ns()
    while True:
        for path, sighting in young.items():
            sighting.look_again(path)
        restless = {
            path
            for path, sighting in young.items()
            if not sighting.is_quiet(sighting.has_changed or path in unended)
        }
        waited_ns = time.monotonic_ns() - started_ns
        # Once the run's time is spent, only a file that has shown no sign of change gets its second.
        gives_up = waited_ns >= waits.left_ns and all(young[path].has_changed for path in restless)
        if not restless or gives_up or waited_ns >= LONGEST_WAIT_NS:
            break
        time.sleep(_POLL_SECONDS)
    waits.left_ns -= waited_ns
    if any(sighting.has_changed for sighting in young.values()):
        watch.expire()
    for path in sorted(restless):
        if not young[path].only_grows:
            raise still_writing(path)
    return {path: sighting.stamp for path, sighting in young.items() if sighting.stamp}, restless
