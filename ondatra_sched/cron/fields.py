"""Reads one field of a cron expression."""

import re
from typing import NamedTuple

from ondatra_sched.cron.expression import LAST_WEEK, MONTH_NAMES, WEEKDAY_NAMES, Field, as_list

_TERM = re.compile(r"(?:(?P<star>\*)|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d{1,9}))?", re.ASCII)
_NTH_WEEKDAY = re.compile(r"(?P<weekday>\d+|[A-Z]{3,})(?:L|#(?P<week>\d{1,9}))", re.IGNORECASE)
_QUARTZ_DAY = re.compile(r"LW|L-\d+|\d+W", re.IGNORECASE)


class Unit(NamedTuple):
    name: str
    lowest: int
    highest: int
    words: tuple[str, ...] = ()


MINUTE = Unit("minute", 0, 59)
HOUR = Unit("hour", 0, 23)
DAY = Unit("day of the month", 1, 31)
MONTH = Unit("month", 1, 12, MONTH_NAMES)
WEEKDAY = Unit("weekday", 0, 7, WEEKDAY_NAMES)
UNITS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)


class FieldError(Exception):
    """Refuses a field. `rewrite` is what was probably meant; `step` is one too long for the field."""

    def __init__(self, reason: str, fix: str = "", rewrite: str = "", step: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fix = fix
        self.rewrite = rewrite
        self.step = step


def parse_field(text: str, unit: Unit) -> Field:
    terms = text.split(",")
    values: set[int] = set()
    nth: set[tuple[int, int]] = set()
    has_last = False
    for index, term in enumerate(terms):
        try:
            if unit is DAY and term.upper() == "L":
                has_last = True
            elif unit is WEEKDAY and (found := _NTH_WEEKDAY.fullmatch(term)):
                nth.add(_parse_nth(found))
            else:
                values.update(_parse_term(term, unit))
        except FieldError as error:
            if error.rewrite:
                error.rewrite = ",".join([*terms[:index], error.rewrite, *terms[index + 1 :]])
            raise
    if unit is WEEKDAY:
        values = {value % 7 for value in values}
    star_step = int(terms[0].partition("/")[2] or 1) if text.startswith("*") else 0
    nth = {(week, weekday) for week, weekday in nth if weekday not in values}
    return Field(tuple(sorted(values)), len(values) == _size(unit), star_step, has_last, tuple(sorted(nth)))


def _parse_nth(found: re.Match[str]) -> tuple[int, int]:
    if found["week"] and not 1 <= int(found["week"]) <= 5:
        raise FieldError(f"{found[0]!r} names a week that no month has", "Use #1 to #5, or 5L for the last.")
    return int(found["week"] or LAST_WEEK), _parse_value(found["weekday"], WEEKDAY) % 7


def _size(unit: Unit) -> int:
    return 7 if unit is WEEKDAY else unit.highest - unit.lowest + 1


def _parse_term(term: str, unit: Unit) -> range:
    if unit is DAY and _QUARTZ_DAY.fullmatch(term):
        raise FieldError(
            f"{term!r} is Quartz's; cron has no nearest working day, and does not count back from the last",
            "Use L for the last day, or a weekday such as 5L for the last Friday.",
        )
    if unit is WEEKDAY and term.upper() == "L":
        raise FieldError("a bare 'L' is Quartz's word for Saturday; the last Friday is 5L", rewrite="SAT")
    if term == "?":
        raise FieldError("'?' is Quartz's; cron writes *", rewrite="*")
    found = _TERM.fullmatch(term)
    if not found:
        raise FieldError(
            f"{term!r} is not a {unit.name}", "A field is *, a number, a range (1-5), a step (*/5) or a list."
        )
    step = int(found["step"] or 1)
    if step == 0:
        raise FieldError(f"{term!r} has a step of 0", "A step is 1 or more.")
    if step > _size(unit):
        raise FieldError(
            f"the step in {term!r} is longer than the {unit.name} field, where counting starts afresh",
            f"Use a step of at most {_size(unit)}, or list the times.",
            step=step if term == f"*/{step}" else 0,
        )
    if found["star"]:
        return range(unit.lowest, unit.highest + 1, step)
    first = _parse_value(found["first"], unit)
    last = _parse_value(found["last"], unit) if found["last"] else unit.highest if found["step"] else first
    if unit is WEEKDAY and last == 0 and first > 0:
        last = 7  # fri-sun
    if last < first:
        wrapped = [*range(first, unit.lowest + _size(unit)), *range(unit.lowest, last + 1)][::step]
        raise FieldError(
            f"the range {term!r} runs backwards, and cron does not wrap", rewrite=as_list(wrapped)
        )
    return range(first, last + 1, step)


def _parse_value(text: str, unit: Unit) -> int:
    for index, word in enumerate(unit.words):
        if text.lower() in (word.lower(), word[:3].lower()):
            return unit.lowest + index
    if text.isdigit() and unit.lowest <= int(text) <= unit.highest:
        return int(text)
    names = f", or {unit.words[0][:3]} to {unit.words[-1][:3]}" if unit.words else ""
    raise FieldError(f"{text!r} is not a {unit.name}", f"Use {unit.lowest} to {unit.highest}{names}.")
