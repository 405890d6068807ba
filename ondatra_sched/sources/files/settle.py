"""Waits for files that are still being written."""

import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ondatra_sched.project.stamps import SECOND_NS, Stamp, stamp
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files.content import bytes_at
from ondatra_sched.sources.files.listing import Listing
from ondatra_sched.sources.source import StillWriting

QUIET_NS = SECOND_NS
LONGEST_WAIT_NS = 2 * SECOND_NS
_POLL_SECONDS = 0.05
_OPENING_BYTES = 4096


def still_writing(path: str) -> StillWriting:
    return StillWriting(f"{path} is still being written")


@dataclass
class Sighting:
    """A file as it was last seen."""

    stamp: Stamp | None
    seen_ns: int = field(default_factory=lambda: time.time_ns())
    has_changed: bool = False
    only_grows: bool = True
    opening: bytes = b""

    def is_quiet(self) -> bool:
        if self.stamp is None:
            return False
        # A time in the future says nothing about the last write.
        past = [changed_ns for changed_ns in self.stamp[1:3] if changed_ns <= self.seen_ns]
        return time.time_ns() - (*past, self.seen_ns)[0] >= QUIET_NS

    def look_again(self, path: str) -> None:
        before, now = self.stamp, stamp(path)
        if now != before:
            opening = bytes_at(path, 0, _OPENING_BYTES) if now else b""
            grew = bool(before and now and now[0] >= before[0] and now[3] == before[3])
            self.only_grows &= grew and opening.startswith(self.opening)
            self.stamp, self.seen_ns, self.has_changed, self.opening = now, time.time_ns(), True, opening


@dataclass
class _Patience:
    """Shared by the models of a run, so that their waits do not add up."""

    left_ns: int = LONGEST_WAIT_NS
    young: dict[str, Sighting] = field(default_factory=dict)


_PATIENCE: WeakKeyDictionary[Watch, _Patience] = WeakKeyDictionary()


def settle(listing: Listing, watch: Watch) -> tuple[dict[str, Stamp], set[str]]:
    """The stamps of the files that had to be waited for, and the paths of those that go on growing."""
    patience = _PATIENCE.setdefault(watch, _Patience())
    young = {
        path: patience.young.setdefault(path, sighting)
        for path, listed in listing
        if not (sighting := Sighting(listed)).is_quiet()
    }
    started_ns = time.monotonic_ns()
    while True:
        for path, sighting in young.items():
            sighting.look_again(path)
        restless = {path for path, sighting in young.items() if not sighting.is_quiet()}
        waited_ns = time.monotonic_ns() - started_ns
        # Once the run's patience is spent, only a file that has shown no sign of change gets its second.
        gives_up = waited_ns >= patience.left_ns and all(young[path].has_changed for path in restless)
        if not restless or gives_up or waited_ns >= LONGEST_WAIT_NS:
            break
        time.sleep(_POLL_SECONDS)
    patience.left_ns -= waited_ns
    if any(sighting.has_changed for sighting in young.values()):
        watch.expire()
    for path in sorted(restless):
        if not young[path].only_grows:
            raise still_writing(path)
    return {path: sighting.stamp for path, sighting in young.items() if sighting.stamp}, restless
