"""Translates a cron to `OnCalendar=` lines.

Values are plain lists, because systemd's own steps skip runs at the turn of a month.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from ondatra_sched.cron.expression import WEEKDAY_NAMES, Cron, Field
from ondatra_sched.cron.zone import ClockChange, Zone

YEARS_DATED = 10


def changes_ahead(zone: Zone, year: int) -> list[ClockChange]:
    """Return the clock changes from the start of `year` to the end of the tenth year after it."""
    start, end = (int(datetime(y, 1, 1, tzinfo=UTC).timestamp()) for y in (year, year + YEARS_DATED + 1))
    return list(zone.changes(start, end))


def calendar(
    cron: Cron, zone: Zone, now: float, changes: Sequence[ClockChange]
) -> tuple[list[str], list[str]]:
    """Return the recurring lines, and dated ones for what those miss at clock changes. systemd ORs them."""
    offsets = {zone.offset(now), *(offset for change in changes for offset in change[1:])}
    if changes and _is_same_in_utc(cron, offsets):
        return [f"{line} UTC" for line in _recurring(cron)], []
    missed = (slot for change in changes for slot in _missed(cron, change))
    return list(_recurring(cron)), list(_dated(missed))


def _recurring(cron: Cron) -> Iterator[str]:
    for rule in cron.day_rules:
        weekdays = ",".join(
            WEEKDAY_NAMES[day][:3] for day in sorted(rule.of_week or (), key=lambda d: d or 7)
        )
        date = f"*-{_field(cron.month)}-{_listed(rule.of_month) if rule.of_month else '*'}"
        yield f"{weekdays} {date} {_field(cron.hour)}:{_field(cron.minute)}:00".lstrip()


def _is_same_in_utc(cron: Cron, offsets: set[int]) -> bool:
    """Return whether UTC gives the same slots. It has no repeated hour, in which systemd stays silent."""
    every_hour = cron.hour.is_full and cron.month.is_full and cron.day_rules == ((None, None),)
    seconds = {minute * 60 for minute in cron.minute.values}
    unmoved = all({(second + offset) % 3600 for second in seconds} == seconds for offset in offsets)
    return every_hour and unmoved and not cron.is_fixed_time


def _missed(cron: Cron, change: ClockChange) -> list[int]:
    """Return cron's runs in the second pass of a repeated hour, or for a time that the clock jumps over."""
    jump = change.after - change.before
    if cron.is_fixed_time:
        skipped = range(change.at + change.before, change.at + change.after, 60)
        return [change.at] if any(_matches(cron, wall) for wall in skipped) else []
    second_pass = range(change.at, change.at - jump, 60)
    return [slot for slot in second_pass if _matches(cron, slot + change.after)]


def _matches(cron: Cron, wall: int) -> bool:
    return wall // 3600 % 24 in cron.hour.values and cron.matches(datetime.fromtimestamp(wall, UTC))


def _dated(slots: Iterable[int]) -> Iterator[str]:
    moments = (datetime.fromtimestamp(slot, UTC) for slot in slots)
    for hour, same_hour in groupby(moments, lambda moment: f"{moment:%Y-%m-%d %H}"):
        yield f"{hour}:{_listed(moment.minute for moment in same_hour)}:00 UTC"


def _field(field: Field) -> str:
    return "*" if field.is_full else _listed(field.values)


def _listed(values: Iterable[int]) -> str:
    return ",".join(f"{value:02}" for value in values)
