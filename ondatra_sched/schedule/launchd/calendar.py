"""Translates a cron to the entries of `StartCalendarInterval`."""

from itertools import product

from ondatra_sched.cron.expression import Cron, Days, Field
from ondatra_sched.schedule.backend import cannot_hold

MAX_ENTRIES = 1000

Keys = dict[str, int]  # an absent key matches anything


def calendar(cron: Cron) -> list[Keys]:
    dates, hours, minutes = _dates(cron), _each("Hour", cron.hour), _each("Minute", cron.minute)
    if dates == hours == minutes == [{}]:
        return [{"Minute": minute} for minute in range(60)]  # an empty entry is not known to work
    count = len(dates) * len(hours) * len(minutes)
    if count > MAX_ENTRIES:
        raise cannot_hold(
            cron,
            "launchd",
            f"it needs an entry for each time, {count:,} in all, and the limit is {MAX_ENTRIES:,}",
            "Make a field *, since a run with nothing to do is cheap; or use --backend crontab.",
        )
    return [date | hour | minute for date, hour, minute in product(dates, hours, minutes)]


def fires_on_extra_days(cron: Cron) -> bool:
    """Return whether launchd fires too often: it ignores Month beside Weekday, and carries a Day over."""
    return any(date.keys() >= {"Month", "Weekday"} or date.get("Day", 0) > 28 for date in _dates(cron))


def _dates(cron: Cron) -> list[Keys]:
    """Return the date keys. Day and Weekday never share an entry, since accounts of its meaning differ."""
    return [date for rule in cron.day_rules for date in _dates_of(cron, rule)]


def _dates_of(cron: Cron, rule: Days) -> list[Keys]:
    months = _each("Month", cron.month)
    if rule.of_week:
        return [month | {"Weekday": weekday} for month in months for weekday in rule.of_week]
    if not rule.of_month:
        return months
    if cron.month.is_full:
        return [{"Day": day} for day in rule.of_month]
    return [{"Month": month, "Day": day} for month, day in cron.dates(rule)]


def _each(key: str, field: Field) -> list[Keys]:
    return [{}] if field.is_full else [{key: value} for value in field.values]
