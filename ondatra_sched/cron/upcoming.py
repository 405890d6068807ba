"""Finds the instants at which cron would fire, clock changes included. Only this imports croniter.

A "wall" time is what the clock shows, as seconds since the epoch read as if in UTC.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

from croniter import croniter

from ondatra_sched.cron.expression import Cron
from ondatra_sched.cron.zone import Zone

_LONGEST_REPEAT = 3 * 3600  # cron takes a larger jump for a correction of the clock
_YEARS_TO_SEARCH = 50  # 29 February on a given weekday can be 40 years away


def upcoming(cron: Cron, after: float, zone: Zone) -> Iterator[int]:
    """Yield the instants later than `after`, without end."""
    next_wall = _wall_finder(cron)
    cursor = int(after)
    offset = zone.offset(cursor)
    while True:
        slot = next_wall(cursor + offset) - offset
        change = next((found for found in zone.changes(cursor, slot) if found.after != offset), None)
        if change is None:
            if not (cron.is_fixed_time and _is_second_pass(slot, zone)):
                yield slot
            cursor = slot
            continue
        cursor, offset = change.at - 1, change.after
        if cron.is_fixed_time and slot < change.at + change.after - change.before:
            yield change.at  # the clock jumped over it
            cursor = change.at


def _is_second_pass(slot: int, zone: Zone) -> bool:
    changes = zone.changes(slot - _LONGEST_REPEAT, slot)
    return any(slot < change.at + change.before - change.after for change in changes)


def _wall_finder(cron: Cron) -> Callable[[int], int]:
    """Return a finder of the next wall time. croniter gets bare lists, since it misreads ranges and stars."""

    def listed(values: Iterable[int] | None) -> str:
        return ",".join(map(str, values)) if values else "*"

    finders = []
    for rule in cron.day_rules:
        days = sorted({day for _, day in cron.dates(rule)}) if rule.has_date else None
        fields = (cron.minute.values, cron.hour.values, days, cron.month.values, rule.of_week)
        text = " ".join(map(listed, fields))
        finders.append(croniter(text, day_or=False, max_years_between_matches=_YEARS_TO_SEARCH))
    counts_from_end = any(rule.from_end for rule in cron.day_rules)

    def next_wall(wall: int) -> int:
        while True:
            start = datetime.fromtimestamp(wall, UTC)
            wall = min(int(finder.get_next(float, start)) for finder in finders)
            if not counts_from_end or cron.matches(datetime.fromtimestamp(wall, UTC)):
                return wall
            wall += 86399 - wall % 86400  # that day is too far from the end of its month

    return next_wall
