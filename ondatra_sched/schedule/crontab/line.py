"""Writes one crontab line that Vixie cron, cronie and BusyBox read alike."""

import shlex
from collections.abc import Sequence

from ondatra_sched.cron.expression import Cron, Field, as_list
from ondatra_sched.errors import WRONG_USAGE, OndatraError

MAX_COMMAND_BYTES = 990


def fields(cron: Cron) -> str:
    """Write the fields as numbers, with Sunday as 0. A leading star stays where cron's rules turn on it."""
    if needs_both_days(cron):
        day, weekday = _starred(cron.day, 1, 31), _starred(cron.weekday, 0, 6)
    else:
        days = [rule.of_month for rule in cron.day_rules if rule.of_month]
        weekdays = [rule.of_week for rule in cron.day_rules if rule.of_week]
        day, weekday = (as_list(found[0]) if found else "*" for found in (days, weekdays))
    month = "*" if cron.month.is_full else as_list(cron.month.values)
    return f"{_starred(cron.minute, 0, 59)} {_starred(cron.hour, 0, 23)} {day} {month} {weekday}"


def needs_both_days(cron: Cron) -> bool:
    return all(cron.day_rules[0])


def command(argv: Sequence[str]) -> str:
    """Quote the command and discard its output, since the runner keeps its own log."""
    text = " ".join(map(_word, argv)) + " >/dev/null 2>&1"
    if len(text.encode()) > MAX_COMMAND_BYTES:
        raise OndatraError(
            f"The command takes {len(text.encode())} bytes, and cron's limit is {MAX_COMMAND_BYTES}.",
            "Move the project to a shorter path.",
            WRONG_USAGE,
        )
    return text


def _starred(field: Field, lowest: int, highest: int) -> str:
    if not field.star_step:
        return as_list(field.values)
    star = "*" if field.star_step == 1 else f"*/{field.star_step}"
    rest = [value for value in field.values if value not in range(lowest, highest + 1, field.star_step)]
    return f"{star},{as_list(rest)}" if rest else star


def _word(text: str) -> str:
    """Quote one word. Outside quotes, `\\%` is right whether cron or the shell takes the backslash off.

    Debian's cron halves a doubled backslash, so quotes come between any two.
    """
    parts = (shlex.quote(part).replace("\\", "\\''") for part in text.split("%"))
    return "\\%".join(parts)
