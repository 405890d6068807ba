"""Writes a query's rows as an Excel workbook of one sheet."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.types import FLOATS
from ondatra_sched.warehouse.result_format import is_number
from ondatra_sched.warehouse.script import stream
from ondatra_sched.warehouse.session import Column, Row, Session

MOST_ROWS = 1_048_575  # below the header
MOST_COLUMNS = 16_384
LONGEST_TEXT = 32_767  # in UTF-16 units
_EXACT_DIGITS = 15
_WIDEST_COLUMN = 60
_OTHER_FORMAT = "Write a .csv or .parquet file instead"


class _Cells(NamedTuple):
    """SQL for a column's cells. A cell holds `value`, or `text` where Excel could not hold the value."""

    value: str
    text: str
    number_format: str = "General"


def write_workbook(session: Session, query: str, path: str, shown: str) -> int:
    """Write the rows to `path`, which errors call `shown`, and return their number."""
    columns = session.columns(query)
    if len(columns) > MOST_COLUMNS:
        raise OndatraError(
            f"Cannot write {shown}: a sheet holds at most {MOST_COLUMNS:,} columns.", f"{_OTHER_FORMAT}."
        )
    # The rows are counted first, since writing a million of them takes a minute.
    table, count = session.scratch(f"FROM ({query}) LIMIT {MOST_ROWS + 1}")
    if count > MOST_ROWS:
        raise OndatraError(
            f"Cannot write {shown}: a sheet holds at most {MOST_ROWS:,} rows below its header.",
            f"{_OTHER_FORMAT}, or select fewer rows.",
        )
    cells = [_cells(column) for column in columns]
    widths = ", ".join(f"coalesce(max(length({cell.text})), 0)" for cell in cells)
    lengths = session.rows(f"SELECT {widths} FROM {table}")[0]
    pairs = ", ".join(
        f"{cell.value}, CASE WHEN ({cell.value}) IS NULL THEN {cell.text} END" for cell in cells
    )
    rows = chain.from_iterable(islice(stream(session, f"SELECT {pairs} FROM {table}"), 1, None))
    try:
        with (
            TemporaryDirectory() as spool,
            Workbook(path, {"constant_memory": True, "tmpdir": spool, "use_zip64": True}) as book,
        ):
            sheet = _Sheet(book, [column.name for column in columns], shown)
            sheet.write_header(cells, lengths, count)
            sheet.write_rows(rows)
    except FileCreateError as error:
        raise error.args[0] from None
    session.run(f"DROP TABLE {table}")
    return count


def _cells(column: Column) -> _Cells:
    name = identifier(column.name)
    text = f"CAST({name} AS VARCHAR)"
    if column.type == "BOOLEAN":
        return _Cells(name, text)
    if column.type in FLOATS:
        # Through its text, so that the FLOAT 0.1 does not become 0.10000000149.
        return _Cells(f"CASE WHEN isfinite({name}) THEN {text}::DOUBLE END", text)
    if is_number(column):
        is_exact = f"length(trim(replace({text}, '.', ''), '-0')) <= {_EXACT_DIGITS}"
        scale = int(found[1]) if (found := re.search(r"(\d+)\)", column.type)) else 0
        places = "." + "0" * min(scale, 30) if scale else ""
        return _Cells(f"CASE WHEN {is_exact} THEN {text}::DOUBLE END", text, f"0{places}")
    if column.type == "TIME":
        return _Cells(f"epoch({name}) / 86400", text, "hh:mm:ss")
    if column.type == "DATE" or re.fullmatch(r"TIMESTAMP[A-Z_ ]*", column.type):
        # Excel counts days from 1900, and wrongly takes that year for a leap year.
        moment = f"TRY_CAST({name} AS TIMESTAMP)"
        is_held = f"{moment} BETWEEN '1900-03-01' AND '9999-12-31 23:59:59'"
        days = f"CASE WHEN {is_held} THEN epoch({moment}) / 86400 + 25569 END"
        return _Cells(days, text, "yyyy-mm-dd" if column.type == "DATE" else "yyyy-mm-dd hh:mm:ss")
    return _Cells("NULL", text)


class _Sheet:
    def __init__(self, book: Any, names: Sequence[str], shown: str) -> None:
        self._book = book
        self._sheet = book.add_worksheet()
        self._names = names
        self._shown = shown

    def write_header(self, cells: Sequence[_Cells], lengths: Sequence[int], rows: int) -> None:
        """Write the names, and give each column its width and the format that its cells inherit."""
        for index, (name, cell, length) in enumerate(zip(self._names, cells, lengths, strict=True)):
            width = min(max(length, len(name) + 2) + 2, _WIDEST_COLUMN)  # the header has a filter button
            style = self._book.add_format({"num_format": cell.number_format})
            self._sheet.set_column(index, index, width, style)
        self._sheet.set_row(0, None, self._book.add_format({"bold": True}))
        for index, name in enumerate(self._names):
            self._write_text(0, index, name)
        self._sheet.freeze_panes(1, 0)
        self._sheet.autofilter(0, 0, rows, len(cells) - 1)

    def write_rows(self, rows: Iterable[Row]) -> None:
        for number, row in enumerate(rows, 1):
            for index, (value, text) in enumerate(zip(row[::2], row[1::2], strict=True)):
                if text is not None:
                    self._write_text(number, index, text)
                elif isinstance(value, bool):
                    self._sheet.write_boolean(number, index, value)
                elif value is not None:
                    self._sheet.write_number(number, index, value)

    def _write_text(self, row: int, column: int, text: str) -> None:
        if len(text) > LONGEST_TEXT // 2 and len(text.encode("utf-16-le")) // 2 > LONGEST_TEXT:
            self._refuse(row, column)
        if not (text.startswith("<r>") and text.endswith("</r>")):
            self._sheet.write_string(row, column, text)
        elif self._sheet.write_rich_string(row, column, text[0], text[1], text[2:]):
            # XlsxWriter would copy such a string into the file as XML; in parts it is escaped.
            self._refuse(row, column)

    def _refuse(self, row: int, column: int) -> None:
        raise OndatraError(
            f"Cannot write {self._shown}: row {row:,} has a text in {self._names[column][:80]} "
            f"that is longer than the {LONGEST_TEXT:,} characters of a cell.",
            f"{_OTHER_FORMAT}, or shorten it with left().",
        )
