"""Describes a schedule in words, from its sets and not from its text."""

from collections.abc import Callable, Sequence

from ondatra_sched.cron.expression import (
    LAST_SEVEN,
    MONTH_NAMES,
    WEEKDAY_NAMES,
    Cron,
    Days,
    days_of_week,
    runs_of,
)

_MOST_TIMES_LISTED = 6
_WEEKS = {
    Days(from_end=LAST_SEVEN): "last",
    **{
        Days(days_of_week(n)): word
        for n, word in enumerate(("first", "second", "third", "fourth", "fifth"), 1)
    },
}


def describe(cron: Cron) -> str:
    times = _times(cron)
    days = " and ".join(filter(None, map(_days, cron.day_rules)))
    if not days and times.startswith("at ") and "every hour" not in times:
        days = "every day"
    months = "" if cron.month.is_full else "in " + _listed(cron.month.values, lambda m: MONTH_NAMES[m - 1])
    return " ".join(filter(None, (times, days))) + (f", {months}" if months else "")


def _times(cron: Cron) -> str:
    minutes, hours = cron.minute.values, cron.hour.values
    minute_gap, hour_gap = _even_gap(minutes, 60), _even_gap(hours, 24)
    if len(minutes) == 1 and hour_gap and len(hours) > 2:
        start = f" from {hours[0]:02}:{minutes[0]:02}" if hours[0] or minutes[0] else ""
        if hour_gap > 1:
            return f"every {hour_gap} hours{start}"
        return f"every hour at minute {minutes[0]}" if minutes[0] else "every hour"
    if len(minutes) * len(hours) <= _MOST_TIMES_LISTED:
        return "at " + _joined([f"{hour:02}:{minute:02}" for hour in hours for minute in minutes])
    spans = _joined(
        [f"{first:02}:{minutes[0]:02} to {last:02}:{minutes[-1]:02}" for first, last in runs_of(hours)]
    )
    if minute_gap:
        every = {1: "every minute", 60: "every hour"}.get(minute_gap, f"every {minute_gap} minutes")
        if cron.hour.is_full:
            return every + (f" from minute {minutes[0]}" if minutes[0] else "")
        if minute_gap < 60 or all(first < last for first, last in runs_of(hours)):
            return f"{every} from {spans}"
    past = "every hour" if cron.hour.is_full else f"hour{'s' * (len(hours) > 1)} {_listed(hours, str)}"
    return f"at minute{'s' * (len(minutes) > 1)} {_listed(minutes, str)} of {past}"


def _even_gap(values: Sequence[int], cycle: int) -> int:
    """Return the gap if all are equal, across the wrap too, or else 0: `*/7` is not every 7 minutes."""
    gaps = {b - a for a, b in zip(values, [*values[1:], values[0] + cycle], strict=True)}
    return gaps.pop() if len(gaps) == 1 else 0


def _days(rule: Days) -> str:
    monday_first = sorted(weekday or 7 for weekday in rule.of_week or ())

    def weekdays(last_word: str) -> str:
        return _listed(monday_first, lambda weekday: WEEKDAY_NAMES[weekday % 7], last_word)

    if rule.of_week and (week := _WEEKS.get(rule._replace(of_week=None))):
        return f"on the {week} {weekdays('and')} of the month"
    parts = []
    if rule.of_month:
        odd = rule.of_month == tuple(range(1, 32, 2))
        parts.append("odd dates" if odd else f"the {_listed(rule.of_month, _ordinal)}")
    if rule.from_end == (1,):
        parts.append("the last day of the month")
    if rule.of_week:
        parts.append("the last " * (rule.from_end == LAST_SEVEN) + weekdays("or" if parts else "and"))
    return "on " + " when it is ".join(parts) if parts else ""


def _ordinal(day: int) -> str:
    return str(day) + ("th" if 11 <= day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th"))


def _listed(values: Sequence[int], name: Callable[[int], str], last_word: str = "and") -> str:
    items: list[str] = []
    for first, last in runs_of(values):
        items += [f"{name(first)} to {name(last)}"] if last - first > 1 else map(name, range(first, last + 1))
    return _joined(items, last_word)


def _joined(items: Sequence[str], last_word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last_word} {items[-1]}" if len(items) > 1 else items[0]
