"""Gives SQL that finds, in the text of a record (the column `json`), what DuckDB's parser would lose."""

import json
import re

from ondatra_sched.sources.formats.candidates import Notation
from ondatra_sched.sources.formats.json.shape import ANY_KEY, BOOLEAN, FRACTION, NUMBER, STRING, WHOLE, Shape
from ondatra_sched.sql.quoting import literal

_SCALARS = {
    WHOLE: r"-?\d{1,15}\b",
    FRACTION: r"-?\d(?:[\d.]{0,13}\d)?\b",
    NUMBER: r"-?\d(?:\d*|[\d.]{0,13}\d)\b",
    STRING: r'"(?:[^"\\]|\\.)*"',
    BOOLEAN: "true|false",
}
_LONGEST_PATTERN = 8000  # a longer one outgrows the memory of DuckDB's fast matcher

_DOUBLE = Notation().double()
_IS_TOO_LONG = (
    "(strlen(token) > 15 AND NOT starts_with(token, '\"') AND contains(token, '.') "
    f"AND NOT {_DOUBLE.test('token', _DOUBLE.parsed('token'), padded=False)})"
)
_FRACTIONS = "regexp_extract_all(json, '-?[0-9]+[.][-+0-9eE]+')"
_TOKENS = r"""regexp_extract_all(json, '"(?:[^"\\]|\\.)*"|[-0-9][-+0-9.eE]*|[^"0-9-]+')"""

# To json_structure an empty object is a conflict of types, which would hide the keys that others have.
STRUCTURE = (
    f"json_structure(CASE WHEN contains(json, '{{}}') THEN array_to_string(list_transform({_TOKENS}, "
    "lambda token: CASE WHEN starts_with(token, '\"') THEN token ELSE replace(token, '{}', '{\"\":null}') END"
    "), '') ELSE json::VARCHAR END)::VARCHAR"
)

# Whether the record may have a number that needs a guard.
HAS_LONG_NUMBER = r"regexp_matches(json, '(^|[:,[])\s*(-?([0-9.]{16}|[0-9.]+[eE])|-?(?i:nan|inf))')"

# Whether the record may have a number that a DOUBLE cannot hold. None has if DuckDB prints it back the same.
ROUNDS = (
    "CASE WHEN NOT regexp_matches(json, '[0-9.]{16}') THEN false "
    "WHEN replace(json_extract(json, '$'), ' ', '') = replace(json, ' ', '') THEN false "
    f"ELSE len(list_filter({_FRACTIONS}, lambda token: {_IS_TOO_LONG})) > 0 END"
)

# The record with such numbers in quotes, so that they reach their guards with every digit.
EXACT_TEXT = (
    f"CASE WHEN {ROUNDS} THEN array_to_string(list_transform({_TOKENS}, lambda token: "
    f"CASE WHEN {_IS_TOO_LONG} THEN '\"' || token || '\"' ELSE token END), '') ELSE json::VARCHAR END"
)


def may_add_to(shape: Shape) -> str:
    """Return a cheap test that is false only for a record that neither adds to the shape nor ROUNDS."""
    pattern = _pattern(shape)
    return f"NOT regexp_full_match(json, {literal(pattern if len(pattern) <= _LONGEST_PATTERN else 'null')})"


def _pattern(shape: Shape) -> str:
    """Return a pattern for a shape. Commas between fields need no care: DuckDB has parsed the text."""
    if isinstance(shape, list):
        return rf"(?:null|\[(?:[\s,]|{_pattern(shape[0])})*\])"
    if isinstance(shape, dict) and ANY_KEY not in shape:
        fields = "".join(
            rf"|{re.escape(json.dumps(key, ensure_ascii=False))}: ?{_pattern(field)}"
            for key, field in shape.items()
        )
        return rf"(?:null|\{{(?:[\s,]{fields})*\}})"
    return f"(?:null|{_SCALARS[shape]})" if isinstance(shape, str) and shape in _SCALARS else "null"
