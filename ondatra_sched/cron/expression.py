"""Holds a cron expression as five sets."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


class Field(NamedTuple):
    values: tuple[int, ...]  # ascending; Sunday is 0
    is_full: bool
    star_step: int = 0  # 1 if it was typed with a leading `*`, n for `*/n`. Cron's rules turn on that star.


class Days(NamedTuple):
    """Selects the dates on which every part holds. None stands for any."""

    of_month: tuple[int, ...] | None
    of_week: tuple[int, ...] | None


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
        days = None if self.day.is_full else self.day.values
        weekdays = None if self.weekday.is_full else self.weekday.values
        if self.day.star_step or self.weekday.star_step:
            return (Days(days, weekdays),)
        if days is None or weekdays is None:
            return (Days(None, None),)
        if not self.dates(days):
            return (Days(None, weekdays),)
        return (Days(days, None), Days(None, weekdays))

    def matches(self, wall: datetime) -> bool:
        return (
            wall.minute in self.minute.values
            and wall.hour in self.hour.values
            and wall.month in self.month.values
            and any(
                (days is None or wall.day in days) and (weekdays is None or wall.isoweekday() % 7 in weekdays)
                for days, weekdays in self.day_rules
            )
        )

    def dates(self, days: Iterable[int]) -> list[tuple[int, int]]:
        """Return each (month, day) that exists in some year."""
        return [(m, day) for day in days for m in self.month.values if day <= LONGEST_MONTHS[m - 1]]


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
