"""Reads the text of a `@constraint`, `@warning` or `@alert`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.directives import Check
from ondatra_sched.warehouse.syntax import between, closing, code_tokens, outside_brackets

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "<>": operator.ne,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_USAGE = {
    "unique": "unique(COLUMN, ...)",
    "not_null": "not_null(COLUMN, ...)",
    "accepted_values": "accepted_values(COLUMN, 'a', 'b')",
    "references": "references(COLUMN, SCHEMA.MODEL.COLUMN)",
    "row_count": "row_count >= 1",
}
_NAME = r'"(?:[^"]|"")+"|[^\s"\'.()]+'
_COUNT = r"(\d[\d_]{0,25})(?<!_)"
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True)
class ParsedCheck:
    check: Check
    function: str = ""  # one of _USAGE; empty for a condition
    columns: tuple[str, ...] = ()
    values: tuple[str, ...] = ()  # of accepted_values, without their quotes
    bounds: tuple[tuple[str, int], ...] = ()  # of row_count
    model: str | None = None  # of references: `schema.table`, in lower case
    target: tuple[str, ...] = ()  # of references: schema, table and column
    condition: str | None = None


def parse_check(check: Check, path: str) -> ParsedCheck:
    where = f"{path}:{check.line}"
    text = _bare(check.text, where)
    word = re.split(r"\W", text, maxsplit=1)[0].lower()
    rest = text[len(word) :].strip()
    arguments = _arguments(rest)
    if word == "row_count":
        parsed = _row_count(check, rest.removeprefix("()").strip())
    elif word in _USAGE and arguments is not None:
        parsed = _call(check, word, arguments)
    elif word in _USAGE and not rest:
        parsed = None
    else:
        _refuse_unfit_condition(text, word if arguments is not None else "", where)
        return ParsedCheck(check, condition=text)
    if parsed is None:
        raise OndatraError(f"{where}: cannot read the check {text}.", f"Write it as {_USAGE[word]}.")
    return parsed


def _bare(text: str, where: str) -> str:
    """Remove a comment or `;` from the end. What is left cannot break out of the query around it."""
    found = code_tokens(text)
    comments = (token.start for token in found if re.match(rb"#\s", text.encode()[token.start :]))
    found = code_tokens(between(text, 0, next(comments, len(text.encode()))))
    while found and found[-1].text == ";":
        found.pop()
    bare = between(text, 0, found[-1].end) if found else ""
    # An open quote takes in the bracket that follows it, and the tokenizer stops at a stray character.
    enclosed = code_tokens(f"({bare}\n)")
    depths = list(accumulate(_DEPTH.get(token.text, 0) for token in enclosed))
    if not bare or depths[-1] or 0 in depths[:-1] or any(token.text == ";" for token in enclosed):
        raise OndatraError(
            f"{where}: cannot read the check {text}.",
            "Write one check on one line, and close its quotes and brackets.",
        )
    return bare


def _arguments(text: str) -> list[str] | None:
    """Return the items of `(a, b)` or `[a, b]`, or None if `text` is anything else."""
    found = code_tokens(text)
    if not text.startswith(("(", "[")) or closing(found, 0) != len(found) - 1:
        return None
    commas = [found[index] for index in outside_brackets(found, 1) if found[index].text == ","]
    return [
        between(text, left.end, right.start).strip()
        for left, right in pairwise([found[0], *commas, found[-1]])
    ]


def _call(check: Check, function: str, arguments: list[str]) -> ParsedCheck | None:
    names, rest = (arguments, []) if function in ("unique", "not_null") else (arguments[:1], arguments[1:])
    if not all(re.fullmatch(_NAME, name) for name in names):
        return None
    columns = tuple(map(_unquoted, names))
    if function == "accepted_values":
        values = (_arguments(rest[0]) or rest) if len(rest) == 1 else rest
        values = [value for value in values if value.upper() != "NULL"]
        if not values or not all(re.fullmatch(r"""'([^']|'')*'|"([^"]|"")*"|[^'"()]+""", v) for v in values):
            return None
        return ParsedCheck(check, function, columns, values=tuple(map(_unquoted, values)))
    if function == "references":
        if len(rest) != 1 or not re.fullmatch(rf"(?:(?:{_NAME})\.){{1,2}}(?:{_NAME})", rest[0]):
            return None
        target = ("main", *map(_unquoted, re.findall(_NAME, rest[0])))[-3:]
        return ParsedCheck(check, function, columns, model=".".join(target[:2]).lower(), target=target)
    return ParsedCheck(check, function, columns)


def _row_count(check: Check, text: str) -> ParsedCheck | None:
    if found := re.fullmatch(rf"({'|'.join(COMPARISONS)})\s*{_COUNT}", text):
        bounds = [(found[1], found[2])]
    elif found := re.fullmatch(rf"between\s+{_COUNT}\s+and\s+{_COUNT}", text, re.IGNORECASE):
        bounds = [(">=", found[1]), ("<=", found[2])]
    else:
        return None
    return ParsedCheck(check, "row_count", bounds=tuple((by, int(n.replace("_", ""))) for by, n in bounds))


def _refuse_unfit_condition(text: str, function: str, where: str) -> None:
    """Raise for COLUMNS() or a misspelt check. `function` is given if the condition is one call of it."""
    if ("COLUMNS", "(") in pairwise(token.word for token in code_tokens(text)):
        # DuckDB would expand it around our NOT, and find only the rows that fail in every column.
        raise OndatraError(f"{where}: a check cannot use COLUMNS().", "Name the columns, joined by AND.")
    if function:
        from difflib import get_close_matches

        if close := get_close_matches(function, _USAGE, n=1, cutoff=0.8):
            raise OndatraError(
                f"{where}: unknown check {function}.",
                f"Did you mean {close[0]}? If {function} is a macro, put the condition in brackets.",
            )


def _unquoted(text: str) -> str:
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote) if quote in "'\"" else text
