"""Writes a query's rows to a file, atomically."""

import re

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import Replacing
from ondatra_sched.project.export_formats import format_of as format_of
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.sql.types import FLOATS
from ondatra_sched.warehouse.fingerprint import is_plain
from ondatra_sched.warehouse.session import Column, Session

_COPY_OPTIONS = {
    ".csv": "FORMAT csv, HEADER",
    ".parquet": "FORMAT parquet",
    ".json": "FORMAT json, ARRAY true",
    ".jsonl": "FORMAT json",
    ".ndjson": "FORMAT json",
}

# Both in the syntax that Python and DuckDB share.
_FORMULA = r"^([\t\r]|\s*[=+@-])"
_NUMBER = r"[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# In the name of a type, where it is not quoted and not the name of a field.
_HUGE_INTEGER = r"""("[^"]*"|'[^']*')|\bU?HUGEINT(?=[,)[]|$)"""
_FLOAT = re.compile(rf"\b({'|'.join(FLOATS)})\b")  # in the name of a type, at any depth
_STRING_OR_WORD = r'("(?:[^"\\]|\\.)*")|(NaN|-?Infinity)'


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def as_json(column: Column) -> str:
    """Return SQL for a value as JSON. NaN and Infinity are quoted, though DuckDB would write them bare."""
    bare = f"to_json({identifier(column.name)})"
    if not _FLOAT.search(column.type):
        return bare
    # JSON holds no raw chr(1). A pair of them encloses each bare word, and encloses nothing after a string.
    marked = f"regexp_replace({bare}, '{_STRING_OR_WORD}', '\\1' || chr(1) || '\\2' || chr(1), 'g')"
    quoted = f"replace(replace({marked}, chr(1) || chr(1), ''), chr(1), '\"')::JSON"
    return f"CASE WHEN regexp_matches({bare}, 'NaN|Infinity') THEN {quoted} ELSE {bare} END"


def export(session: Session, query: str, path: str, shown: str = "") -> int:
    """Write the rows to a local file, which errors call `shown`, and return their number."""
    suffix, source, shown = format_of(path), f"FROM ({query}\n)", shown or path
    try:
        with Replacing(path) as draft:
            if suffix == ".xlsx":
                from ondatra_sched.warehouse.workbook import write_workbook

                return write_workbook(session, source, draft, shown)
            spell = {".csv": _cell, ".parquet": _unrounded}.get(suffix, _member)
            query = f"SELECT {', '.join(map(spell, session.columns(source)))} {source}"
            return int(session.value(f"COPY ({query}) TO {literal(draft)} ({_COPY_OPTIONS[suffix]})"))
    except OSError as error:
        raise OndatraError(
            f"Cannot write {shown}: {error.strerror}.",
            "Check the folder, and close programs that hold the file.",
        ) from error


def _cell(column: Column) -> str:
    value = identifier(column.name)
    if not (is_plain(column.type) or column.type in FLOATS or column.type == "INTERVAL"):
        text = f"CAST({value} AS VARCHAR)"
        is_formula = f"regexp_matches({text}, '{_FORMULA}') AND NOT regexp_full_match({text}, '{_NUMBER}')"
        value = f"CASE WHEN {is_formula} THEN '''' || {text} ELSE {text} END"
    return f"{value} AS {identifier(as_text_cell(column.name))}"


def _member(column: Column) -> str:
    name = identifier(column.name)
    return f"{as_json(column)} AS {name}" if _FLOAT.search(column.type) else name


def _unrounded(column: Column) -> str:
    """Cast a HUGEINT, which any sum of integers is, since DuckDB would save it as a DOUBLE."""
    name = identifier(column.name)
    kind = re.sub(_HUGE_INTEGER, lambda found: found[1] or "DECIMAL(38,0)", column.type)
    return name if kind == column.type else f"CAST({name} AS {kind}) AS {name}"
