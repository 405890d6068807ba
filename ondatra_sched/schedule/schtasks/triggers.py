"""Translates a cron to Task Scheduler's calendar triggers."""

from datetime import datetime, timedelta
from typing import NamedTuple

from ondatra_sched.cron.expression import LAST_SEVEN, MONTH_NAMES, WEEKDAY_NAMES, Cron, Days, days_of_week
from ondatra_sched.schedule.backend import cannot_hold
from ondatra_sched.schedule.schtasks.times import Series, cover

MAX_TRIGGERS = 48
_SCHEDULER = "Task Scheduler"


class ScheduleBy(NamedTuple):
    element: str
    of_month: tuple[int | str, ...] = ()
    weeks: tuple[str, ...] = ()
    of_week: tuple[str, ...] = ()
    months: tuple[str, ...] = ()


class Trigger(NamedTuple):
    start: str  # with no offset, which would pin it to UTC
    days: ScheduleBy
    interval: str = ""
    duration: str = ""


def triggers(cron: Cron, now: datetime) -> list[Trigger]:
    """Return the triggers, which start from the local wall time `now`."""
    schedules = [_schedule_by(cron, rule) for rule in cron.day_rules]
    times = cover(cron.minute.values, cron.hour.values)
    count = len(schedules) * len(times)
    if count > MAX_TRIGGERS:
        raise cannot_hold(
            cron,
            _SCHEDULER,
            f"it takes {count} triggers, and the limit is {MAX_TRIGGERS}",
            "Space the minutes and hours evenly, as in */5 8-18.",
        )
    return [_trigger(series, days, now) for days in schedules for series in times]


def _schedule_by(cron: Cron, rule: Days) -> ScheduleBy:
    months = tuple(MONTH_NAMES[month - 1] for month in cron.month.values)
    weekdays = tuple(WEEKDAY_NAMES[day] for day in rule.of_week or ())
    if cron.month.is_full and not rule.has_date:
        return ScheduleBy("ScheduleByWeek", of_week=weekdays) if weekdays else ScheduleBy("ScheduleByDay")
    if weekdays:
        return ScheduleBy("ScheduleByMonthDayOfWeek", weeks=weeks_of(rule), of_week=weekdays, months=months)
    days = ("Last",) if rule.from_end else rule.of_month or tuple(range(1, 32))
    return ScheduleBy("ScheduleByMonth", of_month=days, months=months)


def weeks_of(rule: Days) -> tuple[str, ...]:
    """Return the weeks of the month that the rule's dates make up, or none if they are not whole weeks."""
    if rule.from_end:
        return ("Last",) if rule.from_end == LAST_SEVEN and not rule.of_month else ()
    if not rule.of_month:
        return ("1", "2", "3", "4", "Last")
    weeks = [week for week in range(1, 5) if set(days_of_week(week)) <= set(rule.of_month)]
    return tuple(map(str, weeks)) if len(rule.of_month) == 7 * len(weeks) else ()


def _trigger(series: Series, days: ScheduleBy, now: datetime) -> Trigger:
    start = datetime(now.year, now.month, now.day) + timedelta(minutes=series.first)
    span = series.step * (series.length - 1)
    if start + timedelta(minutes=span) <= now:
        start += timedelta(days=1)  # so that today's run cannot be taken for a missed one
    if series.length == 1:
        return Trigger(start.isoformat(), days)
    # It ends between two runs, since accounts differ on whether one fires at the very end.
    duration = span * 60 + (30 if series.step == 1 else 60)
    return Trigger(start.isoformat(), days, _period(series.step * 60), _period(duration))


def _period(seconds: int) -> str:
    """In the shortest form, which is how Windows gives it back."""
    if seconds == 86400:
        return "P1D"
    parts = zip((seconds // 3600, seconds // 60 % 60, seconds % 60), "HMS", strict=True)
    return "PT" + "".join(f"{number}{letter}" for number, letter in parts if number)
