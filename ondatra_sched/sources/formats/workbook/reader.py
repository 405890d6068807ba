"""Reads a sheet of each workbook as if it were saved as CSV, so that both follow one set of rules."""

import os
from dataclasses import replace
from functools import cached_property

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.sources.files.copies import Piece
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sources.formats.candidates import BOOLEAN
from ondatra_sched.sources.formats.csv.reader import CsvReader
from ondatra_sched.sources.formats.options import HIVE, Options
from ondatra_sched.sources.formats.text_file import TextFile
from ondatra_sched.sources.formats.workbook.sheet import Sheet
from ondatra_sched.sql.quoting import literals

_OPTIONS = [
    *("sheet", "range", "header", "all_varchar", "ignore_errors", "stop_at_empty", "empty_as_varchar"),
    *("skip", "names", "normalize_names", "types", "nullstr", "filename", "union_by_name", *HIVE),
    *("dateformat", "timestampformat", "decimal_separator", "thousands"),
]
_DIALECT = {"delim": "','", "quote": "'\"'", "escape": "'\"'"}


class WorkbookReader(CsvReader):
    booleans = replace(BOOLEAN, pattern="(?i:true|false)")  # a workbook has its own, so F and no are text

    @classmethod
    def accepts(cls, options: Options) -> bool:
        for name in options.sql.keys() - _OPTIONS:
            raise OndatraError(f"read_xlsx has no option {name}.", nearest_hint(name, _OPTIONS, "options"))
        return True

    @classmethod
    def is_by_line(cls, options: Options, path: str) -> bool:
        return False

    def inspect(self, changed: list[Piece], known_schema: str | None) -> None:
        self._sheet_options = self.options
        for_csv = {name: value for name, value in self.options.sql.items() if name != "ignore_errors"}
        if "range" in for_csv:  # its first row is no title
            for_csv.setdefault("skip", "0")
        if "nullstr" in for_csv:  # an empty cell stays NULL
            nulls = self.options.get("nullstr")
            for_csv["nullstr"] = f"[{literals(['', *([nulls] if isinstance(nulls, str) else nulls)])}]"
        self.options = Options(self.session, self.scan.function, (for_csv | _DIALECT).items())
        super().inspect(changed, known_schema)

    def text(self, file: File) -> TextFile:
        if file.index not in self._texts:
            sheet = Sheet(file.path, self._sheet_options)
            path = self.copies.write(Piece(file), sheet.as_csv())
            self._texts[file.index] = TextFile(
                f"{file.path}, sheet {sheet.name}", path, os.path.getsize(path)
            )
            if sheet.width < 2 and len(sheet.names) > 1 and "sheet" not in self.options:
                others = ", ".join(sheet.names[1:])
                self.notes[""] = f"sheet {sheet.name} of {file.path} was read; `sheet` can choose {others}"
        return self._texts[file.index]

    @cached_property
    def _texts(self) -> dict[int, TextFile]:
        return {}
