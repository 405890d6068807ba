"""Lengths of time as people write them: `90s`, `1h30m`, `2 days`."""

import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = (
    r"\s*(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
)

DURATION_HINT = 'Write "90s", "30m", "1h30m" or "2d".'


def seconds_in(text: str) -> float | None:
    """None if it is no duration."""
    if not re.fullmatch(f"(?:{_SPAN})+", text.lower()):
        return None
    return sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_SPAN, text.lower()))
