"""Reads one field of a cron expression."""

import re
from typing import NamedTuple

from ondatra_sched.cron.expression import MONTH_NAMES, WEEKDAY_NAMES, Field, as_list

_TERM = re.compile(r"(?:(?P<star>\*)|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d{1,9}))?", re.ASCII)
_QUARTZ_DAY = re.compile(r"LW?|L-\d+|\d+W|(\d|[A-Z]{3})(L|#\d)", re.IGNORECASE)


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
    for index, term in enumerate(terms):
        try:
            values.update(_parse_term(term, unit))
        except FieldError as error:
            if error.rewrite:
                error.rewrite = ",".join([*terms[:index], error.rewrite, *terms[index + 1 :]])
            raise
    if unit is WEEKDAY:
        values = {value % 7 for value in values}
    star_step = int(terms[0].partition("/")[2] or 1) if text.startswith("*") else 0
    return Field(tuple(sorted(values)), len(values) == _size(unit), star_step)


def _size(unit: Unit) -> int:
    return 7 if unit is WEEKDAY else unit.highest - unit.lowest + 1


def _parse_term(term: str, unit: Unit) -> range:
    if unit in (DAY, WEEKDAY) and _QUARTZ_DAY.fullmatch(term):
        raise FieldError(
            f"{term!r} is Quartz's; cron has no last day, nearest working day or nth weekday",
            "Run on the 1st for the month just ended, or name the days, as in 28-31.",
        )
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
