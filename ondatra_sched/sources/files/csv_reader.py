"""CSV files, read by DuckDB with nothing left for it to guess, and matched by column name."""

import csv
import io
import json
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.sources.files import content, csv_records, readings
from ondatra_sched.sources.files.csv_faults import explain, fault_in
from ondatra_sched.sources.files.csv_layout import Layout, find_layout
from ondatra_sched.sources.files.evidence import Menu, other_times, own_times
from ondatra_sched.sources.files.options import HIVE
from ondatra_sched.sources.files.pieces import Piece
from ondatra_sched.sources.files.reader import FILE_INDEX, call, index_of, struct
from ondatra_sched.sources.files.readings import BOOLEAN, EMPTY, TEXT, Reading
from ondatra_sched.sources.files.settle import still_writing
from ondatra_sched.sources.files.text_reader import Leaf, TextReader, refuse_width, unique_names
from ondatra_sched.sources.files.versions import File, Status
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import QueryError

_PASSED_ON = (
    *("allow_quoted_nulls", "buffer_size", "comment", "compression", "dateformat", "decimal_separator"),
    *("encoding", "ignore_errors", "max_line_size", "new_line", "null_padding", "nullstr", "parallel"),
    *("strict_mode", "thousands", "timestampformat"),
)
OPTIONS = {
    *_PASSED_ON,
    *HIVE,
    *("all_varchar", "auto_detect", "columns", "delim", "escape", "filename", "files_to_sniff"),
    *("force_not_null", "header", "names", "normalize_names", "quote", "sample_size", "skip", "types"),
    "union_by_name",
}


class CsvReader(TextReader):
    padded = True

    def read_forms(self, changed: list[Piece]) -> None:
        self._mended: set[tuple[int, int]] = set()
        for at, (file, start) in enumerate(changed):
            form = json.dumps(self._find_layout(file))
            if start and form != file.form:
                file.status, file.start, file.misfits = Status.REWRITTEN, 0, {}
                changed[at] = Piece(file)
            file.form = form

    def arrange(self) -> dict[str, Leaf]:
        firsts = {file.form: file for file in reversed(self.files) if file.form != "null"}
        forms = sorted(firsts, key=lambda form: firsts[form].index)
        self._layouts = {form: Layout(*json.loads(form)) for form in forms}
        if not forms and "columns" not in self.options:
            raise OndatraError(
                f"{self.files[0].path} is empty: it has not even a header.", "Export it again."
            )
        headed = {layout.has_header: firsts[form].path for form, layout in self._layouts.items()}
        if len(headed) > 1 and not self.options.among(("names", "columns")):
            raise OndatraError(
                f"{headed[False]}, line 1: this does not look like a header, and {headed[True]} has one.",
                "Add the header, or give read_csv header = true if it is one.",
            )
        self._names = {form: self._column_names(layout) for form, layout in self._layouts.items()}
        spelled: dict[str, str] = {name.lower(): name for name in self.options.get("columns", ())}
        self._named = set(spelled)
        for form, names in self._names.items():
            given = len(self.options.get("names", ()))
            last = max(
                (at for at, name in enumerate(self._layouts[form].names, 1) if name), default=len(names)
            )
            self._named |= {name.lower() for name in names[: max(last, given)]}
            for name in names:
                spelled.setdefault(name.lower(), name)
        self._slots = {key: f"_{at}" for at, key in enumerate(spelled)}
        self._types = self._own_types(list(spelled))
        return {key: Leaf(name, self._slots[key], self._menu(key)) for key, name in spelled.items()}

    def chosen(self, key: str) -> Reading:
        """Where commas part the columns, "1,2" is as likely a list as a number."""
        reading = super().chosen(key)
        is_unsure = reading.has_decimal_comma and not self.options.among(("decimal_separator", "thousands"))
        return TEXT if is_unsure and any(one.delim == "," for one in self._layouts.values()) else reading

    def outputs(self) -> dict[str, str]:
        columns = {}
        for key, leaf in self.leaves.items():
            if not self._is_padding(key):
                value = self.typed(key, leaf.sql, self.parsed_name(key))
                columns[leaf.name] = f"CAST({value} AS {self._types[key]})" if self._is_date(key) else value
        return columns

    def condition(self) -> str:
        unseen = [key for key in self.leaves if self._is_padding(key)]
        return " AND ".join(f"{self.typed(key, self._slots[key])} IS NULL" for key in unseen) or "true"

    def raw(self, pieces: list[Piece], *, sampling: bool = False) -> str:
        pieces = [piece for piece in pieces if piece.file.form in self._layouts]
        for piece in pieces:
            if self._layouts[piece.file.form].needs_mending and not piece.start:
                self._mend_copy(piece)
        # Only neighbours are read together, so that the rows keep the order of the files.
        groups = groupby(pieces, lambda one: (one.file.form, bool(one.start) or one.key in self._mended))
        selects = [self._select(list(group), is_bare, sampling) for (_, is_bare), group in groups]
        nothing = [f"NULL::{self._raw_type(key)} AS {slot}" for key, slot in self._slots.items()]
        nothing += [f"NULL::{kind} AS {identifier(name)}" for name, kind in self.partitions]
        return " UNION ALL ".join(selects) or f"SELECT {', '.join(nothing)}, 0 AS {FILE_INDEX} LIMIT 0"

    def mend(self, error: QueryError, pieces: list[Piece]) -> bool:
        fault = fault_in(error.message)
        if not fault or not (piece := self.piece_at(fault.path, pieces)):
            return False
        if fault.may_be_untidy and self._mend_copy(piece):
            return True
        if piece.file.is_growing and "unterminated" in fault.cause:
            raise still_writing(piece.file.path)  # its last line end is inside a quoted value
        raise explain(fault, piece, [leaf.name for leaf in self.leaves.values()], self._encoding)

    def _select(self, pieces: list[Piece], is_bare: bool, sampling: bool) -> str:
        """A bare piece is a copy that has one meaningless line above its records."""
        form = pieces[0].file.form
        layout, keys = self._layouts[form], [name.lower() for name in self._names[form]]
        options = {
            "auto_detect": "false",
            "columns": struct((self._slots[key], self._raw_type(key)) for key in keys),
            "header": str(is_bare or layout.has_header),
            "skip": str(0 if is_bare else layout.skip - layout.comments),
            **{name: literal(value) for name, value in layout.dialect._asdict().items()},
            **self.partition_options(),
            **self.options.among(_PASSED_ON),
        }
        if not self._types:  # only DuckDB's own casts use it
            options.pop("thousands", None)
        if is_bare:
            options.pop("compression", None)
        if sampling and not self.options.among(("buffer_size", "max_line_size")):
            options["buffer_size"] = str(csv_records.LONGEST_LINE)
        if kept := {name.lower() for name in self.options.get("force_not_null", ())} & set(keys):
            options["force_not_null"] = f"[{literals(self._slots[key] for key in sorted(kept))}]"
        values = {key: f"NULL::{self._raw_type(key)}" for key in self._slots}
        for at, key in enumerate(keys):
            is_spaced = layout.is_spaced and at and self._raw_type(key) == "VARCHAR"
            values[key] = f"nullif(ltrim({self._slots[key]}), '')" if is_spaced else self._slots[key]
        columns = [f"{value} AS {self._slots[key]}" for key, value in values.items()]
        columns += [identifier(column.name) for column in self.partitions]
        texts, is_row = [f"{values[key]}::VARCHAR" for key in keys], ["true"]
        if len(keys) > 1 and "nullstr" not in self.options:
            # A row of bare delimiters is what a spreadsheet saves for a row that was once used.
            is_row.append(f"coalesce({', '.join(texts)}) IS NOT NULL")
        if layout.has_header and layout.has_values:
            is_row.append(_is_not_header(texts, layout.names))
        paths = [self.path_of(piece, self._heading(piece)) for piece in pieces]
        return (
            f"SELECT {', '.join(columns)}, {index_of(pieces)} AS {FILE_INDEX} "
            f"FROM {call('read_csv', paths, options)} WHERE {' AND '.join(is_row)}"
        )

    def _heading(self, piece: Piece) -> bytes:
        if not piece.start:
            return b""
        ends_in_crlf = content.bytes_at(piece.file.path, piece.file.size - 2, 2) == b"\r\n"
        return b"_\r\n" if ends_in_crlf else b"_\n"

    def _mend_copy(self, piece: Piece) -> bool:
        if piece.key in self._mended or self._compression(piece.file) == "zstd":
            return False
        layout = self._layouts[piece.file.form]
        source = self.path_of(piece, self._heading(piece))
        skip = 1 if piece.start else layout.skip + layout.has_header
        unzip = self._compression(piece.file) == "gzip"
        self.copies.write(
            piece, csv_records.mended(source, layout.dialect, self._encoding, unzip=unzip, skip=skip)
        )
        self._mended.add(piece.key)
        return True

    @property
    def _encoding(self) -> str:
        return str(self.options.get("encoding", "utf-8"))

    def _compression(self, file: File) -> str:
        by_name = "gzip" if content.is_gzip(file.path) else "zstd" if content.is_compressed(file.path) else ""
        asked = str(self.options.get("compression", "auto")).lower()
        return by_name if asked.startswith(("auto", "infer")) else asked if asked in ("gzip", "zstd") else ""

    def _find_layout(self, file: File) -> Layout | None:
        compression, skip = self._compression(file), int(self.options.get("skip", 0))
        if compression == "zstd":  # which Python cannot open
            whole_lines = {
                "columns": "{line: 'VARCHAR'}",
                "delim": "chr(31)",
                "quote": "''",
                "header": "false",
            }
            whole_lines |= {"auto_detect": "false", **self.options.among(("compression", "encoding"))}
            found = self.session.rows(
                f"SELECT line FROM {call('read_csv', [file.path], whole_lines)} LIMIT {skip + 32}"
            )
            lines = [f"{line or ''}\n" for (line,) in found]
        else:
            lines = csv_records.head_lines(
                file.path, file.size, self._encoding, unzip=bool(compression), skip=skip
            )
        last_line = "" if compression else csv_records.last_line(file.path, file.size)
        layout = find_layout(file.path, lines, last_line, self.options)
        refuse_width(file.path, len(layout.names) if layout else 0)
        return layout

    def _column_names(self, layout: Layout) -> list[str]:
        if "columns" in self.options:
            return list(self.options.get("columns"))
        given, digits = self.options.get("names", []), len(str(len(layout.names) - 1))
        names = [name or f"column{at:0{digits}}" for at, name in enumerate(layout.names)]
        if self.options.flag("normalize_names"):
            line = io.StringIO()
            csv.writer(line, quoting=csv.QUOTE_ALL).writerow(names)
            asked = {"header": "true", "delim": "','", "normalize_names": "true"}
            header = call("read_csv", [self.copies.scratch([line.getvalue().encode()])], asked)
            names = [column.name for column in self.session.columns(f"FROM {header}")]
        return unique_names([*given, *names[len(given) :]])

    def _own_types(self, keys: list[str]) -> dict[str, str]:
        asked = self.options.get("columns") or self.options.get("types") or {}
        types = {name.lower(): kind for name, kind in asked.items()} if isinstance(asked, dict) else None
        for key in types or ():
            if key not in keys:
                message = f"The types given to read_csv name {key}, which {self.files[0].path} does not have."
                raise OndatraError(message, nearest_hint(key, keys, "columns"))
        return {
            key: str(kind)
            for key, kind in (zip(keys, asked, strict=False) if types is None else types.items())
        }

    def _is_date(self, key: str) -> bool:
        """The user asked for a date and gave no format, so that is still to be found."""
        is_open = not self.options.among(("dateformat", "timestampformat", "ignore_errors"))
        return is_open and self._types.get(key, "").upper() in ("DATE", "TIMESTAMP", "DATETIME")

    def _raw_type(self, key: str) -> str:
        return "VARCHAR" if self._is_date(key) else self._types.get(key, "VARCHAR")

    def _is_padding(self, key: str) -> bool:
        """A delimiter at the end of each line makes a column with no name and no values."""
        return key not in self._named and self.evidence.reading(key) is EMPTY

    def _menu(self, key: str) -> Menu:
        if self._is_date(key):
            return [EMPTY, *(one for one in other_times(self.options) if one.type != "TIME"), TEXT]
        return [TEXT] if key in self._types or self.options.flag("all_varchar") else self._full_menu

    @cached_property
    def _full_menu(self) -> Menu:
        numbers = readings.spreadsheet_numbers()
        if self.options.among(("decimal_separator", "thousands")):
            grouper = self.options.get("thousands", "")
            mark = self.options.get("decimal_separator", "," if grouper == "." else ".")
            if {mark, grouper} - {*".,' _", ""} or mark == grouper:
                message = (
                    f"{mark!r} and {grouper!r} cannot be the decimal_separator and the thousands separator."
                )
                raise OndatraError(message, "Use a point and a comma, one for each.")
            usual = "," if mark == "." else readings.GROUPERS_BESIDE_COMMA
            groupers = grouper if "thousands" in self.options else usual
            numbers = (
                *readings.numbers(mark, groupers),
                *readings.ledger_amounts(readings.Notation(mark, groupers)),
            )
        return [EMPTY, *own_times(self.options), BOOLEAN, *numbers, *other_times(self.options), TEXT]


def _is_not_header(texts: list[str], names: Sequence[str]) -> str:
    """Files that were joined, or a writer that appends, repeat the header, perhaps after a BOM."""
    named = [(text, name) for text, name in zip(texts, names, strict=False) if name]
    if len(named) < 2:
        return "true"
    row = ", ".join(f"trim({text}, chr(65279) || ' ')" for text, _ in named)
    differs = f"[{row}] IS DISTINCT FROM [{literals(name for _, name in named)}]"
    return f"CASE WHEN {named[-1][0]} = {literal(named[-1][1])} THEN {differs} ELSE true END"
