"""Rows above and below a CSV file's table that DuckDB would take for part of it."""

import re
from math import isclose

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.content import line_with, place
from ondatra_sched.sources.files.csv_records import Record, records
from ondatra_sched.sources.files.csv_table import Table, cells_of, holds_values, is_value
from ondatra_sched.sql.quoting import literal, literals

_is_total = re.compile(r"(?i)(grand |sub-?)?(totals?|sum):?").fullmatch
_is_missing = re.compile(r"(?i)n\.?/?[ad]\.?|nan|null|none|\\N|[-.?]*|#.+").fullmatch


def refuse_doubtful_title(path: str, table: Table) -> None:
    if table.may_be_one_column:
        raise OndatraError(
            f"{place(path, table.line_of(table.top))}: this may be a header under a title, "
            f"or a value of a single column that holds {table.dialect.delim!r}.",
            f"Give read_csv skip = {table.skip} if it is the header, or delim = ',' if it is a value.",
        )


def refuse_preamble(path: str, table: Table) -> None:
    """Export details, or a row of group names, above what looks like the real header."""
    top = table.top
    for at, row in enumerate(table.rows[table.skip + 1 :], table.skip + 1):
        if any(cell == "" for cell in row.cells) or row.filled <= top.filled + (top.cells[0] == ""):
            continue
        below = table.rows[at + 1 :]
        if not any(map(is_value, row.cells)) and any(holds_values(n, below) for n in range(row.filled)):
            raise OndatraError(
                f"{place(path, table.line_of(row))}: this looks like the header, "
                "but other rows stand above it.",
                f"Give read_csv skip = {at} to pass over them, or skip = 0 if the first row is the header.",
            )
        return


def refuse_units(path: str, table: Table) -> None:
    """Under the header, a row with no values and with words above the columns that hold them."""
    if len(table.below) < 3 or any(map(is_value, table.below[0].cells)):
        return
    first, *body = table.below
    words = {cell for at, cell in enumerate(first.cells) if not _is_missing(cell) and holds_values(at, body)}
    if len(words) > 1 or (words and _has_gaps(first, body)):
        skip = table.rows.index(first) + 1
        raise OndatraError(
            f"{place(path, table.line_of(first))}: {first.text.strip()[:60]!r} looks like units "
            "or a second header, not a row.",
            f"Remove the line, or give read_csv skip = {skip}, header = false, "
            f"names = [{literals(table.top.cells)}]. If it is a row, give it header = true.",
        )


def refuse_footer(path: str, table: Table, last_line: str) -> None:
    """A spreadsheet pads a footer with delimiters, so it has the width of a row."""
    last = next(records([last_line], table.dialect))
    body = [row for row in table.below if row.cells != last.cells]
    if not body or not last.filled or len(last.cells) != len(table.top.cells):
        return
    at, label = next((at, cell) for at, cell in enumerate(last.cells) if cell)
    breaks_column, has_gaps = holds_values(at, body) and not is_value(label), _has_gaps(last, body)
    if last.filled == 1:
        is_footer = at == 0 and " " in label and breaks_column and has_gaps
    else:
        is_apart = bool(_is_total(label)) and label not in cells_of(at, body)
        is_footer = is_apart and (breaks_column or has_gaps or _adds_up(last, body, body != table.below))
    if is_footer:
        where = place(path, line_with(path, last_line, whole=True) or line_with(path, last_line))
        name = literal(table.top.cells[at])
        raise OndatraError(
            f"{where}: {last_line[:60]!r} looks like a footer or a total, not a row.",
            f"Remove the line. If it is a row, give read_csv types = {{{name}: 'VARCHAR'}}.",
        )


def _has_gaps(row: Record, body: list[Record]) -> bool:
    return any(not cell and len(cells_of(at, body)) == len(body) for at, cell in enumerate(row.cells))


def _adds_up(last: Record, body: list[Record], is_whole: bool) -> bool:
    """Whether it has the sum of a column; or more than that, if `body` is only the top of the file."""
    for at, cell in enumerate(last.cells):
        try:
            total, *parts = (float(one.replace(",", ".")) for one in (cell, *cells_of(at, body)))
        except ValueError:
            continue
        if len(parts) > 1 and (isclose(total, sum(parts)) if is_whole else total > sum(parts)):
            return True
    return False
