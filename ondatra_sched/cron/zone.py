"""Gives a time zone's offsets and clock changes. Instants are seconds since the epoch."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

_PROBE_SECONDS = 6 * 86400  # no zone changes its clock and back again sooner


class ClockChange(NamedTuple):
    at: int
    before: int  # offsets from UTC, in seconds
    after: int


class Zone(NamedTuple):
    name: str
    rules: tzinfo | None  # None for the rules of this process's C library

    def moment(self, instant: float) -> datetime:
        return datetime.fromtimestamp(instant, UTC).astimezone(self.rules)

    def offset(self, instant: float) -> int:
        offset = self.moment(instant).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    def changes(self, after: int, until: int) -> Iterator[ClockChange]:
        offset = self.offset(after)
        while after < until:
            probe = min(after + _PROBE_SECONDS, until)
            if self.offset(probe) != offset:
                while probe - after > 1:
                    middle = (after + probe) // 2
                    after, probe = (middle, probe) if self.offset(middle) == offset else (after, middle)
                yield ClockChange(probe, offset, self.offset(probe))
                offset = self.offset(probe)
            after = probe
