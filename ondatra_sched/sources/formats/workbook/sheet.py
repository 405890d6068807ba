"""Writes one sheet of a workbook as CSV, through calamine."""

import csv
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from datetime import timedelta
from itertools import dropwhile, islice, takewhile
from operator import not_
from typing import Any
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.content import bytes_at
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sources.formats.workbook import package
from ondatra_sched.sources.formats.workbook.package import NO_VALUE, column_letters, column_number

_BATCH_ROWS = 10_000
_CORNER = r"\$?([A-Z]{0,3})\$?([1-9]\d{0,6}|)"
_OF_PARSING = (KeyError, SyntaxError, ValueError, RuntimeError)
_DAMAGE = (CalamineError, BadZipFile, zlib.error, EOFError, OSError, *_OF_PARSING)


class Sheet:
    def __init__(self, path: str, options: Options) -> None:
        self._path, self._options = path, options
        self._rows, self._columns = _area(options.get("range", ":"))
        self._mark = options.decimal_mark
        is_zip = bytes_at(path, 0, 2) == b"PK"
        try:
            with open(path, "rb") as file, ZipFile(path) if is_zip else nullcontext() as parts:
                if parts:
                    package.check_package(path, parts)
                with CalamineWorkbook.from_filelike(file) as book:
                    self.names = _worksheets(book)
                    self.name = self._choose(self.names)
                    self._faults = package.faulty_cells(path, parts, self.name) if parts else {}
                    self._sheet = book.get_sheet_by_name(self.name, load_merged_cells=False)
        except PasswordError:
            raise package.encrypted(path) from None
        except BaseException as error:  # a panic of calamine is no Exception, and cannot be imported
            if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
                raise
            if "EncryptedPackage".encode("utf-16-le") in bytes_at(path, 0, 64 << 20):
                raise package.encrypted(path) from None
            message = f"{path} is damaged, or is not a workbook: {str(error)[:200]}."
            raise OndatraError(message, "Save it again. If it is text, read it with read_csv.") from None

    @property
    def width(self) -> int:
        return self._sheet.width

    def as_csv(self) -> Iterator[bytes]:
        """Yield a record for each row of the sheet from the first on, so that both have the same number."""
        yield b"\r\n" * self._rows.start
        rows: Iterator[list[Any]] = self._texts()
        if self._options.flag("stop_at_empty"):
            rows = takewhile(bool, dropwhile(not_, rows))
        while batch := list(islice(rows, _BATCH_ROWS)):
            text = io.StringIO()
            csv.writer(text, lineterminator="\r\n").writerows(batch)
            yield text.getvalue().encode()

    def _choose(self, names: list[str]) -> str:
        wanted = self._options.get("sheet")
        for name in names:
            if wanted is None or name.lower() == wanted.lower():
                return name
        what = f"no sheet {wanted}" if wanted is not None else "no sheet of cells"
        raise OndatraError(f"{self._path} has {what}.", f"Its sheets are: {', '.join(names)}.")

    def _texts(self) -> Iterator[list[Any]]:
        rows, columns = self._rows, self._columns
        faults: dict[int, dict[int, str]] = {}
        for (row, column), fault in sorted(self._faults.items()):
            if row in rows and column in columns:
                faults.setdefault(row, {})[column] = self._faulty(row, column, fault)
        # calamine leaves out the empty columns on the left, but not the empty rows at the top.
        left = (self._sheet.start or (0, 0))[1]
        first = columns.start if re.match(r"\$?[A-Za-z]", self._options.get("range", "")) else left
        padding, wanted = [""] * (left - first), slice(max(first - left, 0), max(columns.stop - left, 0))
        cells: Iterable[list[Any]] = self._sheet.iter_rows(preserve_errors=True)
        for at, row_cells in enumerate(islice(cells, rows.start, rows.stop), rows.start):
            texts = [
                cell if type(cell) is str else self._text(cell, at, column)
                for column, cell in enumerate(padding + row_cells[wanted], first)
            ]
            for column, text in faults.get(at, {}).items():
                if 0 <= column - first < len(texts):
                    texts[column - first] = text
            yield texts if texts.count("") < len(texts) else []

    def _text(self, cell: Any, row: int, column: int) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self._mark)
        if isinstance(cell, CellError):
            return self._faulty(row, column, cell.value)
        if isinstance(cell, timedelta):
            hours, rest = divmod(abs(cell), timedelta(hours=1))
            return f"{'-' if cell < timedelta() else ''}{hours:02}{str(rest)[1:]}"
        return str(cell).lower() if isinstance(cell, bool) else str(cell)

    def _faulty(self, row: int, column: int, fault: str) -> str:
        """Return the text of a cell that has no value, if an option says what to do with it."""
        nulls = self._options.get("nullstr", [])
        if self._options.flag("ignore_errors") or fault in ([nulls] if isinstance(nulls, str) else nulls):
            return ""
        if self._options.flag("all_varchar") and fault != NO_VALUE:
            return fault
        fix = "Open the workbook and save it" if fault == NO_VALUE else "Correct the cell"
        raise OndatraError(
            f"{self._path}, sheet {self.name}, cell {column_letters(column)}{row + 1}: it holds {fault}.",
            f"{fix}, or give read_xlsx ignore_errors = true to read such cells as NULL.",
        )


def _worksheets(book: CalamineWorkbook) -> list[str]:
    """Return the names of the sheets of cells, with the hidden ones last."""
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    return [one.name for one in sorted(sheets, key=lambda one: one.visible != SheetVisibleEnum.Visible)]


def _area(text: str) -> tuple[range, range]:
    found = re.fullmatch(f"{_CORNER}:{_CORNER}", text.upper() if ":" in text else f"{text}:{text}".upper())
    if found and text:
        left, top, right, bottom = found.groups()
        rows = range(int(top or 1) - 1, int(bottom or sys.maxsize))
        columns = range(column_number(left or "A"), column_number(right or "ZZZ") + 1)
        if rows and columns:
            return rows, columns
    raise OndatraError(f"The range {text!r} is not one of cells.", "Write it as 'B3:F20', or as 'B3:F'.")
