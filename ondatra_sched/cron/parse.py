"""Parses text to a `Cron`, or refuses it with the reason and, where there is one, the rewrite."""

import re

from ondatra_sched.cron.expression import WEEKDAY_NAMES, Cron
from ondatra_sched.cron.fields import UNITS, FieldError, parse_field
from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint

MAX_LENGTH = 500

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIVE_FIELDS = 'Give the minute, hour, day, month and weekday, in quotes: "*/5 * * * *".'


def parse_cron(text: str) -> Cron:
    text = text.strip()
    if len(text) > MAX_LENGTH:
        raise _refusal(text[:40] + "...", f"it is over the limit of {MAX_LENGTH} characters", "Use ranges.")
    if not re.fullmatch(r"[ -~\t]*", text):
        stray = re.sub(r"[ -~\t]", "", text)[0]
        raise _refusal(text, f"it holds the character U+{ord(stray):04X}", "Type it again in plain ASCII.")
    words = (_expand_nickname(text) if text.startswith("@") else text).split()
    if len(words) > 5 and "=" in words[0]:
        fix = "Leave it out. Name a zone with --timezone, or give the times in the system's zone."
        raise _refusal(text, f"{words[0]} is a setting of a crontab, not a field", fix)
    if len(words) != 5:
        raise _wrong_length(text, words)
    try:
        cron = _from_words(text, words)
    except _BadField as bad:
        raise _refusal(text, bad.error.reason, _offer(words) or _long_step_fix(bad, words)) from None
    if not cron.day_rules:
        raise _refusal(text, "that date never comes", "Choose a day that the month has.")
    return cron


class _BadField(Exception):
    def __init__(self, index: int, error: FieldError) -> None:
        self.index = index
        self.error = error


def _from_words(text: str, words: list[str]) -> Cron:
    fields = []
    for index, (word, unit) in enumerate(zip(words, UNITS, strict=True)):
        try:
            fields.append(parse_field(word, unit))
        except FieldError as error:
            raise _BadField(index, error) from None
    return Cron(text, *fields)


def _refusal(text: str, reason: str, fix: str) -> OndatraError:
    return OndatraError(f'"{text}" is not a valid cron schedule: {reason}.', fix, WRONG_USAGE)


def _expand_nickname(text: str) -> str:
    if text.lower() in NICKNAMES:
        return NICKNAMES[text.lower()]
    if text.lower() == "@reboot":
        raise _refusal(text, "it names an event, not a time", "Give a time: a schedule outlasts a reboot.")
    raise _refusal(text, "no schedule has that name", nearest_hint(text, list(NICKNAMES), "names"))


def _offer(words: list[str]) -> str:
    """Return the fix that gives the rewritten cron, if every field is valid or has a rewrite."""
    words = list(words)
    while True:
        try:
            return f'Write "{" ".join(words)}".' if _from_words("", words).day_rules else ""
        except _BadField as bad:
            if not bad.error.rewrite:
                return ""
            words[bad.index] = bad.error.rewrite


def _long_step_fix(bad: _BadField, words: list[str]) -> str:
    step = bad.error.step
    if bad.index == 0 and step and words[:2] == [f"*/{step}", "*"]:
        if step % 60 == 0 and 1440 % step == 0:
            return _offer(["0", f"*/{step // 60}", *words[2:]]) or bad.error.fix
        shorter = next(n for n in range(30, 0, -1) if 60 % n == 0 and step % n == 0)
        more_often = " ".join([f"*/{shorter}", *words[1:]])
        return f'No one cron line runs every {step} minutes. "{more_often}" runs at those times and more.'
    return bad.error.fix or "Mend each field."


def _wrong_length(text: str, words: list[str]) -> OndatraError:
    if len(words) not in (6, 7):
        return _refusal(text, f"it has {len(words)} field{'s' * (len(words) != 1)}, not five", _FIVE_FIELDS)
    if len(words) == 6 and words[4] == "?":  # EventBridge: no seconds, and the year last
        seconds, five, year = "0", words[:5], words[5]
    else:
        seconds, five, year = words[0], words[1:6], words[6] if len(words) == 7 else "*"
    if "?" in words:
        five = [word.replace("?", "*") for word in (*five[:4], _from_quartz_weekdays(five[4]))]
    fix = _offer(five)
    if not fix:
        return _refusal(text, f"it has {len(words)} fields, not five", _FIVE_FIELDS)
    if seconds.strip("0"):
        fix += " It runs at second 0, at most once a minute."
    if year != "*":
        fix += " It runs every year."
    return _refusal(text, f"it has {len(words)} fields, as in Quartz; cron has no seconds or years", fix)


def _from_quartz_weekdays(field: str) -> str:
    """Rewrite Quartz's weekdays, since Quartz counts Sunday as 1 and cron as 0."""
    field = re.sub(r"(?<![\w-])([1-7])/", r"\1-7/", field)
    field = re.sub(r"(?<![\w/#])[1-7](?=[Ll#])", lambda n: str(int(n[0]) - 1), field)
    return re.sub(r"(?<![\w/#])[1-7](?![\w#])", lambda n: WEEKDAY_NAMES[int(n[0]) - 1][:3].upper(), field)
