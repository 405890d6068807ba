"""Refuses rows above and below a CSV file's table that DuckDB would take for part of it."""

import re
from math import isclose

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.formats.csv.records import Record, records
from ondatra_sched.sources.formats.csv.table import Table, cells_of, holds_values, is_value, words_over
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sources.formats.text_file import TextFile
from ondatra_sched.sql.quoting import literal, literals

_is_total = re.compile(r"(?i)(grand |sub-?)?(totals?|sum):?").fullmatch


def refuse_margins(file: TextFile, table: Table, has_header: bool, options: Options) -> None:
    def refuse(line: int | None, what: str, fix: str) -> OndatraError:
        return OndatraError(f"{file.place(line)}: {what}.", f"Give {options.function} {fix}.")

    if table.top is table.rows[-1] and "\n" in table.top.cells[-1] and table.top.text.rstrip()[-1] != '"':
        raise refuse(
            table.line_of(table.top), "a quoted value is not closed", "quote = '' if quotes are text"
        )
    if table.may_be_title:
        is_padded = len(table.rows[table.skip - 1].cells) == len(table.top.cells)
        other = "skip = 0" if is_padded or table.dialect.delim == "," else "delim = ','"
        fix = f"skip = {table.skip} if it is the header, or {other} if it is a row"
        raise refuse(table.line_of(table.top), "this may be a header under a title, or a row", fix)
    if options.among(("ignore_errors", "null_padding", "columns", "range")):
        return
    if not options.among(("skip", "header")):
        if row := _lower_header(table):
            fix = f"skip = {table.rows.index(row)} to pass over them, or skip = 0 if the first is the header"
            raise refuse(table.line_of(row), "this looks like the header, but other rows stand above it", fix)
        if has_header and not options.among(("types", "all_varchar", "nullstr")) and (row := _units(table)):
            fix = f"skip = {table.rows.index(row) + 1}, header = false, names = [{literals(table.top.cells)}]"
            what = f"{row.text.strip()[:60]!r} looks like units or a second header, not a row"
            raise refuse(table.line_of(row), what, f"{fix} to pass over it, or header = true if it is a row")
    if not options.among(("types", "all_varchar", "comment")):
        last = next((line for line in reversed(file.last_lines()) if line.strip(' \t,;|"')), "")
        if (name := _footer_column(table, next(records([last], table.dialect)))) is not None:
            other = "a range that leaves it out" if options.function == "read_xlsx" else "remove it"
            fix = f"types = {{{literal(name)}: 'VARCHAR'}} if it is a row, or else {other}"
            what = f"{last[:60]!r} looks like a footer or a total, not a row"
            raise refuse(file.line_with(last, whole=True), what, fix)


def _lower_header(table: Table) -> Record | None:
    """Return what looks like the real header, under export details or a row of group names."""
    fewest = table.top.filled + (table.top.cells[0] == "")
    for at, row in enumerate(table.rows[table.skip + 1 :], table.skip + 1):
        if all(row.cells) and row.filled > fewest:
            is_header = not any(map(is_value, row.cells)) and words_over(row, table.rows[at + 1 :])
            return row if is_header else None
    return None


def _units(table: Table) -> Record | None:
    """Return the row under the header if it has no values, and words above the columns that hold them."""
    if len(table.below) < 3 or any(map(is_value, table.below[0].cells)):
        return None
    first, *body = table.below
    words = words_over(first, body)
    return first if len(words) > 1 or (words and _has_gaps(first, body)) else None


def _footer_column(table: Table, last: Record) -> str | None:
    """Return the column of a footer's label. A spreadsheet pads a footer, so it has the width of a row."""
    body = [row for row in table.below if row.cells != last.cells]
    if not body or not last.filled or len(last.cells) != len(table.top.cells):
        return None
    at, label = next((at, cell) for at, cell in enumerate(last.cells) if cell)
    breaks_column, has_gaps = holds_values(at, body) and not is_value(label), _has_gaps(last, body)
    if last.filled == 1:
        is_footer = at == 0 and " " in label and breaks_column and has_gaps
    else:
        is_apart = bool(_is_total(label)) and label not in cells_of(at, body)
        is_footer = is_apart and (breaks_column or has_gaps or _adds_up(last, body, body != table.below))
    return table.top.cells[at] if is_footer else None


def _has_gaps(row: Record, body: list[Record]) -> bool:
    return any(not cell and len(cells_of(at, body)) == len(body) for at, cell in enumerate(row.cells))


def _adds_up(last: Record, body: list[Record], is_whole: bool) -> bool:
    """Tell whether a row has the sum of a column; or more, if `body` is only the top of the file."""
    for at, cell in enumerate(last.cells):
        try:
            total, *parts = (float(one.replace(",", ".")) for one in (cell, *cells_of(at, body)))
        except ValueError:
            continue
        if len(parts) > 1 and (isclose(total, sum(parts)) if is_whole else total > sum(parts)):
            return True
    return False
