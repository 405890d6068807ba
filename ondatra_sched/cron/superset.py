"""Widens a schedule to a plain cron that fires at each of its slots, on the clock of another zone.

A plain cron has no `L` or `#`, and never needs both the date and the weekday to match.
"""

from collections.abc import Collection, Iterable
from datetime import date, timedelta

from ondatra_sched.cron.expression import ANY_DAY, Cron, Days, Field
from ondatra_sched.cron.zone import Zone, changes_ahead, start_of

_DAY = 1440  # minutes
_WEEKS_IN_A_MONTH = 4.35
_QUARTER_HOURS = (15, 30, 45)  # every zone's offset is a multiple of the first


def is_same_on(cron: Cron, zone: Zone, clock: Zone, year: int) -> bool:
    """Return whether the cron has the same slots when it is read in `clock` as in `zone`."""
    shifts = _shifts(zone, clock, year)
    return shifts == {0} or _is_unmoved(cron, shifts)


def is_same_everywhere(cron: Cron) -> bool:
    return _is_unmoved(cron, _QUARTER_HOURS)


def meets_clock_changes(cron: Cron, zone: Zone, year: int) -> bool:
    """Return whether the zone ever skips or repeats one of the cron's times of day."""
    times = _times(cron)
    return any(wall % _DAY in times for change in changes_ahead(zone, year) for wall in change.walls)


def supersets(cron: Cron, zone: Zone, clock: Zone, year: int) -> tuple[Cron, Cron, Cron]:
    """Return the narrowest superset, and then two that take fewer entries: every day, and every hour."""
    times = _shifted_times(cron, zone, clock, year)
    months, days, weekdays = _shifted_days(cron, {time // _DAY for time in times})
    every_day = cron._replace(
        minute=_field({time % 60 for time in times}, range(60)),
        hour=_field({time // 60 % 24 for time in times}, range(24)),
        day=_every(range(1, 32)),
        month=_every(range(1, 13)),
        weekday=_every(range(7)),
    )
    if every_day.is_fixed_time and meets_clock_changes(every_day, clock, year):
        every_day = _following_the_clock(every_day)
    narrow = every_day._replace(month=_field(months, range(1, 13)))
    if len(days) < 31 and len(weekdays) < 7:
        narrow = narrow._replace(
            day=_field(days, range(1, 32)) if days else narrow.day,
            weekday=_field(weekdays, range(7)) if weekdays else narrow.weekday,
        )
    return narrow, every_day, every_day._replace(hour=_every(range(24)))


def _shifts(zone: Zone, clock: Zone, year: int) -> set[int]:
    """Return each number of minutes by which `clock` is ahead of `zone` at some time."""
    changes = (*changes_ahead(zone, year), *changes_ahead(clock, year))
    instants = (start_of(year), *(change.at for change in changes))
    return {(clock.offset(at) - zone.offset(at)) // 60 for at in instants}


def _is_unmoved(cron: Cron, shifts: Iterable[int]) -> bool:
    every_hour = cron.hour.is_full and cron.month.is_full and cron.day_rules == (ANY_DAY,)
    minutes = set(cron.minute.values)
    unmoved = all({(minute + shift) % 60 for minute in minutes} == minutes for shift in shifts)
    return every_hour and unmoved and not cron.is_fixed_time


def _times(cron: Cron) -> set[int]:
    return {hour * 60 + minute for hour in cron.hour.values for minute in cron.minute.values}


def _shifted_times(cron: Cron, zone: Zone, clock: Zone, year: int) -> set[int]:
    """Return the slots as `clock` shows them, in minutes from the start of the slot's own date."""
    times = _times(cron)
    shifted = {time + shift for shift in _shifts(zone, clock, year) for time in times}
    for change in changes_ahead(zone, year):
        if cron.is_fixed_time and change.after > change.before:  # a skipped time runs at the change
            shown = (change.at + clock.offset(change.at)) // 60
            shifted.update(shown - wall // _DAY * _DAY for wall in change.walls if wall % _DAY in times)
    return shifted


def _shifted_days(cron: Cron, carries: Collection[int]) -> tuple[set[int], set[int], set[int]]:
    """Return the months, dates and weekdays. `carries` are the days by which the two clocks differ."""
    months: set[int] = set()
    days: set[int] = set()
    weekdays: set[int] = set()
    for rule in cron.day_rules:
        dates = [found + timedelta(carry) for found in _sample_dates(cron, rule) for carry in carries]
        months.update(found.month for found in dates)
        by_date = {found.day for found in dates}
        by_weekday = {(weekday + carry) % 7 for weekday in rule.of_week or range(7) for carry in carries}
        if rule.has_date and len(by_date) < len(by_weekday) * _WEEKS_IN_A_MONTH:
            days |= by_date
        else:
            weekdays |= by_weekday
    return months, days, weekdays


def _sample_dates(cron: Cron, rule: Days) -> list[date]:
    """Return the dates that the rule may select, in a leap year and in another."""
    dates = list(cron.dates(rule))
    return [date(year, *day) for year in (2000, 2001) for day in dates if (year, day) != (2001, (2, 29))]


def _following_the_clock(cron: Cron) -> Cron:
    """Give a field the leading star without which cron stays silent in a repeated hour."""
    if 0 in cron.minute.values:
        return cron._replace(minute=cron.minute._replace(star_step=60))
    return cron._replace(hour=_field({0, *cron.hour.values}, range(24))._replace(star_step=24))


def _field(values: Collection[int], whole: range) -> Field:
    return _every(whole) if len(values) == len(whole) else Field(tuple(sorted(values)), is_full=False)


def _every(whole: range) -> Field:
    return Field(tuple(whole), is_full=True, star_step=1)
