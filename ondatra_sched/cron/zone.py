"""Gives a time zone's offsets and clock changes. Instants are seconds since the epoch."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

YEARS_AHEAD = 10
_PROBE_SECONDS = 6 * 86400  # no zone changes its clock and back again sooner


class ClockChange(NamedTuple):
    at: int
    before: int  # offsets from UTC, in seconds
    after: int

    @property
    def walls(self) -> range:
        """Return the minutes of the wall clock, counted from the epoch, that are skipped or come twice."""
        return range(*sorted(((self.at + self.before) // 60, (self.at + self.after) // 60)))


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


def start_of(year: int) -> int:
    return int(datetime(year, 1, 1, tzinfo=UTC).timestamp())


@lru_cache(32)
def changes_ahead(zone: Zone, year: int) -> tuple[ClockChange, ...]:
    """Return the clock changes from the start of `year` to the end of the tenth year after it."""
    return tuple(zone.changes(start_of(year), start_of(year + YEARS_AHEAD + 1)))
