"""Gives SQL for the value that a text stands for, so that `1,200,000` is known for the held 1200000.

Each template turns the text <v> into one spelling of its value, or into NULL if it is not in that notation.
"""

import re

from ondatra_sched.sql.quoting import literal, literals
from ondatra_sched.sql.types import FLOATS, INTEGERS, MOMENTS, is_number
from ondatra_sched.warehouse.schema_evolution import TEXT_TYPES

PLAIN = ""  # as DuckDB casts a value to text; the other notations are named by a decimal mark or an order

_GROUPERS = {PLAIN: "", ".": ", '\u00a0\u202f", ",": ". '\u00a0\u202f"}
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_NAMED_DAYS = (
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
)


def notations_of(kind: str) -> list[str]:
    """Return the notations in which text may spell a value of a type, the most usual first."""
    if is_number(kind):
        return [".", ","]
    return ["dmy", "mdy", "ymd"] if kind in MOMENTS else [PLAIN]


def spelled_value(text: str, kind: str, notation: str) -> str:
    """Return SQL for the value that a text spells, as text; NULL if it spells none."""
    if kind in TEXT_TYPES:
        return text
    ways = [_template(kind, one) for one in dict.fromkeys((notation, PLAIN))]
    return f"coalesce({', '.join(ways)})".replace("<v>", f"trim({text}, ' \t')")


def identity(text: str, kind: str, notation: str) -> str:
    """Return SQL that is equal for two spellings of one value. A blank or NaN is a missing value."""
    value = f"coalesce({spelled_value(text, kind, notation)}, {text})"
    return f"CASE WHEN trim({text}, ' \t') NOT IN ('', 'NaN', 'nan') THEN {value} END"


def under_either_convention(text: str, kind: str) -> str:
    """Return SQL that is equal for a text's values under either decimal mark, or order of day and month."""
    if is_number(kind):
        number = f"TRY_CAST({text} AS DECIMAL(38, 17))"
        value = f"(CASE WHEN abs({number}) < 1000 THEN {number} * 1000 ELSE {number} END)::VARCHAR"
    else:
        moment = f"TRY_CAST({text} AS TIMESTAMP)"
        value = f"least(strftime({moment}, '%Y %m %d %T'), strftime({moment}, '%Y %d %m %T'))"
    return f"coalesce({value}, {text})"


def _template(kind: str, notation: str) -> str:
    if is_number(kind):
        return _number(kind, notation)
    if notation == PLAIN:
        kind = "TIMESTAMP" if kind in MOMENTS[:-1] else kind
        return f"TRY_CAST(<v> AS {kind})::VARCHAR"
    years = ("y", "Y")  # %Y would also take two digits
    days = [mark.join(f"%{part}" for part in notation.replace("y", y)) for y in years for mark in "/-."]
    days += [*(f"%Y{mark}%m{mark}%d" for mark in "/-."), *_NAMED_DAYS]
    return f"try_strptime(<v>, [{literals(day + clock for day in days for clock in _CLOCKS)}])::VARCHAR"


def _number(kind: str, notation: str) -> str:
    mark, groupers = notation or ".", _GROUPERS[notation]
    # A leading zero makes a code, not a number.
    whole = r"0|[1-9]\d*" + (rf"|[1-9]\d{{0,2}}([{groupers}]\d{{3}})+" if groupers else "")
    pattern = rf"[-(\x{{2212}}]?(({whole})({re.escape(mark)}\d*)?|{re.escape(mark)}\d+)([eE][-+]?\d+)?[-)]?"
    signed = r"regexp_replace(<v>, '^[(\x{2212}]([^)]*)[)]?$|^(.*)-$', '-\1\2')"
    plain = f"translate({signed}, {literal(mark + groupers)}, '.')"
    if kind in FLOATS:
        pattern, value = rf"{pattern}|[-+]?(?i:inf|infinity)", f"TRY_CAST({plain} AS DOUBLE)::VARCHAR"
    elif kind in INTEGERS:
        pattern, value = f"-?({whole})", plain
    else:
        value = rf"regexp_replace({plain}, '\.0*$|(\.\d*[1-9])0+$', '\1')"
    return f"CASE WHEN regexp_full_match(<v>, {literal(pattern)}) THEN {value} END"
