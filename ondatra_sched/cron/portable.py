"""Writes a cron's five fields so that Vixie cron, cronie, BusyBox and Kubernetes read them alike."""

from ondatra_sched.cron.expression import Cron, Field, as_list


def portable_fields(cron: Cron) -> str:
    """Write the fields as numbers, with Sunday as 0. A leading star stays where cron's rules turn on it."""
    if all(rule.is_plain for rule in cron.day_rules):
        days = sorted({day for rule in cron.day_rules for day in rule.of_month or ()})
        weekdays = sorted({weekday for rule in cron.day_rules for weekday in rule.of_week or ()})
        day, weekday = as_list(days) or "*", as_list(weekdays) or "*"
    else:  # both must match, which only Vixie cron and cronie can be told
        day, weekday = _starred(cron.day, 1, 31), _starred(cron.weekday, 0, 6)
    month = "*" if cron.month.is_full else as_list(cron.month.values)
    return f"{_starred(cron.minute, 0, 59)} {_starred(cron.hour, 0, 23)} {day} {month} {weekday}"


def _starred(field: Field, lowest: int, highest: int) -> str:
    if not field.star_step:
        return as_list(field.values)
    star = "*" if field.star_step == 1 else f"*/{field.star_step}"
    rest = [value for value in field.values if value not in range(lowest, highest + 1, field.star_step)]
    return f"{star},{as_list(rest)}" if rest else star
