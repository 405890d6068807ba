"""Holds a cron expression as five sets."""

from calendar import monthrange
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
LAST_WEEK = 0  # stands beside the weeks 1 to 5 of a month
LAST_SEVEN = tuple(range(1, 8))


class Field(NamedTuple):
    values: tuple[int, ...]  # ascending; Sunday is 0
    is_full: bool
    star_step: int = 0  # 1 if it was typed with a leading `*`, n for `*/n`. Cron's rules turn on that star.
    has_last: bool = False  # `L`, the last day of the month
    nth: tuple[tuple[int, int], ...] = ()  # (week, weekday), for `2#2` and `5L`


class Days(NamedTuple):
    """Selects the dates on which every part holds. None stands for any."""

    of_month: tuple[int, ...] | None = None
    of_week: tuple[int, ...] | None = None
    from_end: tuple[int, ...] | None = None  # 1 is the last day of the month

    @property
    def has_date(self) -> bool:
        return self.of_month is not None or self.from_end is not None

    @property
    def is_plain(self) -> bool:
        """Return whether it is one list of dates or one of weekdays, which every scheduler can say."""
        return self.from_end is None and not (self.of_month and self.of_week)

    def allows(self, day: int, month_length: int) -> bool:
        """Return whether the day of the month suits, whatever its weekday."""
        return (self.of_month is None or day in self.of_month) and (
            self.from_end is None or month_length + 1 - day in self.from_end
        )


ANY_DAY = Days()


def days_of_week(week: int) -> tuple[int, ...]:
    """Return the days of the month in its first to fifth week."""
    return tuple(range(7 * week - 6, min(7 * week, 31) + 1))


class Cron(NamedTuple):
    text: str
    minute: Field
    hour: Field
    day: Field
    month: Field
    weekday: Field

    @property
    def is_fixed_time(self) -> bool:
        """Return whether the job runs once on a day when the clock changes. Any other follows the clock."""
        return not (self.minute.star_step or self.hour.star_step)

    @property
    def day_rules(self) -> tuple[Days, ...]:
        """Return rules of which any one selects a date. Cron ORs the day fields, unless one has a star."""
        days = [Days(of_month=self.day.values)] + [Days(from_end=(1,))] * self.day.has_last
        weekdays = [Days(of_week=self.weekday.values)]
        for week, pairs in groupby(self.weekday.nth, itemgetter(0)):
            part = Days(from_end=LAST_SEVEN) if week == LAST_WEEK else Days(days_of_week(week))
            weekdays.append(part._replace(of_week=tuple(weekday for _, weekday in pairs)))
        days = [ANY_DAY] if self.day.is_full else days
        weekdays = [ANY_DAY] if self.weekday.is_full else weekdays
        if self.day.star_step or self.weekday.star_step:
            rules = [Days(*map(_common, day, weekday)) for day in days for weekday in weekdays]
        else:
            rules = [ANY_DAY] if ANY_DAY in (*days, *weekdays) else [*days, *weekdays]
        return tuple(rule for rule in rules if rule.of_week != () and any(self.dates(rule)))

    def matches(self, wall: datetime) -> bool:
        length, weekday = monthrange(wall.year, wall.month)[1], wall.isoweekday() % 7
        return (
            wall.minute in self.minute.values
            and wall.hour in self.hour.values
            and wall.month in self.month.values
            and any(
                rule.allows(wall.day, length) and (rule.of_week is None or weekday in rule.of_week)
                for rule in self.day_rules
            )
        )

    def dates(self, rule: Days) -> Iterator[tuple[int, int]]:
        """Yield each (month, day) that the rule selects in some year."""
        for day in range(1, 32) if rule.of_month is None else rule.of_month:
            for month in self.month.values:
                lengths = (28, 29) if month == 2 else (LONGEST_MONTHS[month - 1],)
                if any(day <= length and rule.allows(day, length) for length in lengths):
                    yield month, day


def _common(one: tuple[int, ...] | None, other: tuple[int, ...] | None) -> tuple[int, ...] | None:
    if one is None or other is None:
        return other if one is None else one
    return tuple(value for value in one if value in other)


def runs_of(values: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and last of each stretch of consecutive numbers."""
    runs: list[tuple[int, int]] = []
    for value in values:
        if runs and runs[-1][1] == value - 1:
            runs[-1] = (runs[-1][0], value)
        else:
            runs.append((value, value))
    return runs


def as_list(values: Iterable[int]) -> str:
    """Write the values in the form `1-5,9`, which every cron reads alike."""
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs_of(values))
