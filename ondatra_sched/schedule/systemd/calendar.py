"""Translates a cron to `OnCalendar=` lines.

Values are plain lists, because systemd's own steps skip runs at the turn of a month.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby

from ondatra_sched.cron.expression import WEEKDAY_NAMES, Cron, Field
from ondatra_sched.cron.superset import is_same_on
from ondatra_sched.cron.zone import ClockChange, Zone, changes_ahead

_UTC = Zone("UTC", UTC)


def calendar(cron: Cron, zone: Zone, year: int, *, name_zone: bool) -> tuple[list[str], list[str]]:
    """Return the recurring lines, and dated ones for what those miss at clock changes. systemd ORs them."""
    changes = changes_ahead(zone, year)
    # UTC has no repeated hour, through which systemd stays silent.
    if changes and is_same_on(cron, zone, _UTC, year):
        return [f"{line} UTC" for line in _recurring(cron)], []
    missed = (slot for change in changes for slot in _missed(cron, change))
    return [line + f" {zone.name}" * name_zone for line in _recurring(cron)], list(_dated(missed))


def _recurring(cron: Cron) -> Iterator[str]:
    for rule in cron.day_rules:
        weekdays = ",".join(
            WEEKDAY_NAMES[day][:3] for day in sorted(rule.of_week or (), key=lambda d: d or 7)
        )
        days = f"~{_listed(rule.from_end)}" if rule.from_end else f"-{_listed(rule.of_month or ()) or '*'}"
        yield f"{weekdays} *-{_field(cron.month)}{days} {_field(cron.hour)}:{_field(cron.minute)}:00".lstrip()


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
