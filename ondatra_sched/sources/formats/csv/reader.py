"""Reads CSV files by column name, through DuckDB, with nothing left for it to guess."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from ondatra_sched.errors import OndatraError, nearest_hint
from ondatra_sched.sources.files.content import bytes_at, still_writing
from ondatra_sched.sources.files.copies import Piece
from ondatra_sched.sources.files.versions import Status
from ondatra_sched.sources.formats.candidates import BOOLEAN, EMPTY, TEXT, Candidate, written_numbers
from ondatra_sched.sources.formats.csv.faults import explain, fault_in
from ondatra_sched.sources.formats.csv.headers import with_headers
from ondatra_sched.sources.formats.csv.layout import Layout, guess_layout
from ondatra_sched.sources.formats.csv.records import LONGEST_LINE, repaired
from ondatra_sched.sources.formats.inference import Candidates
from ondatra_sched.sources.formats.names import refuse_width, unique_names
from ondatra_sched.sources.formats.options import HIVE, Options
from ondatra_sched.sources.formats.reader import FILE_INDEX, FileColumn, call, index_of, struct
from ondatra_sched.sources.formats.text_file import TextFile
from ondatra_sched.sources.formats.text_reader import Leaf, TextReader
from ondatra_sched.sources.formats.times import other_times, own_times
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import QueryError

_PASSED_ON = (
    *("allow_quoted_nulls", "buffer_size", "comment", "compression", "dateformat", "decimal_separator"),
    *("ignore_errors", "max_line_size", "new_line", "null_padding", "nullstr", "parallel"),
    *("strict_mode", "thousands", "timestampformat"),
)
_OPTIONS = {
    *_PASSED_ON,
    *HIVE,
    *("all_varchar", "auto_detect", "columns", "delim", "escape", "filename", "files_to_sniff"),
    *("force_not_null", "header", "names", "normalize_names", "quote", "sample_size", "skip", "types"),
    *("union_by_name", "encoding"),
}


class CsvReader(TextReader):
    padded = True
    booleans = BOOLEAN

    @classmethod
    def accepts(cls, options: Options) -> bool:
        return options.sql.keys() <= _OPTIONS and options.flag("union_by_name") is not False

    def read_schemas(self, changed: list[Piece]) -> None:
        self._repaired: set[tuple[int, int]] = set()
        for at, (file, start) in enumerate(changed):
            was = json.loads(file.schema) if start else None
            layout = guess_layout(self.text(file), self.options, start if was and Layout(*was).quote else 0)
            refuse_width(file.path, len(layout.names) if layout else 0)
            if start and json.dumps(layout) != file.schema:
                file.status, file.start, file.rejected = Status.REWRITTEN, 0, {}
                changed[at] = Piece(file)
            file.schema = json.dumps(layout)

    def arrange(self) -> dict[str, Leaf]:
        self._layouts = with_headers(self)
        given = self.options.get("columns") or self.options.get("names", ())
        spelled: dict[str, str] = {name.lower(): name for name in self.options.get("columns", ())}
        self._named, self._names = set(spelled), dict[Layout, list[str]]()
        for layout in dict.fromkeys(self._layouts.values()):
            known = list(spelled.values()) or [column.name for column in self.hints.earlier]
            names = self._names[layout] = unique_names(self._column_names(layout), known)
            last = max((at for at, name in enumerate(layout.names, 1) if name), default=len(names))
            self._named |= {name.lower() for name in names[: max(last, len(given))]}
            spelled |= {name.lower(): name for name in names if name.lower() not in spelled}
        if not (given or "null_padding" in self.options):
            self.refuse_strangers({schema: one.labels for schema, one in self._layouts.items()})
        self._slots = {key: f"_{at}" for at, key in enumerate(spelled)}
        self._types = self._own_types(list(spelled))
        return {key: Leaf(name, self._slots[key], self._candidates(key)) for key, name in spelled.items()}

    def chosen(self, key: str) -> Candidate:
        """Keep "1,2" as text where commas part the columns, since it is as likely a list as a number."""
        candidate = super().chosen(key)
        is_told = self.options.among(("decimal_separator", "thousands"))
        if candidate.mark != "," or is_told or not self._is_parted_by(","):
            return candidate
        self.notes[key] = f"column {self.leaves[key].name} is text: for 1,5 as 1.5, give decimal_separator"
        return TEXT

    def schema(self) -> object:
        return [super().schema(), self._quoting()]

    def columns(self) -> list[FileColumn]:
        return [
            one._replace(convention=self._quoting()) if (one.type, one.convention) == ("VARCHAR", "") else one
            for one in super().columns()
        ]

    def expects_decimal_comma(self) -> bool:
        return self._is_parted_by(";")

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
        pieces = [piece for piece in pieces if piece.file.schema in self._layouts]
        for piece in pieces:
            if self._layouts[piece.file.schema].needs_repair and not piece.start:
                self._repair_copy(piece)
        # Only neighbours are read together, so that the rows keep the order of the files.
        selects = [self._select(list(group), sampling) for _, group in groupby(pieces, self._way_to_read)]
        nothing = [f"NULL::{self._raw_type(key)} AS {slot}" for key, slot in self._slots.items()]
        nothing += [f"NULL::{kind} AS {identifier(name)}" for name, kind in self.partitions]
        return " UNION ALL ".join(selects) or f"SELECT {', '.join(nothing)}, 0 AS {FILE_INDEX} LIMIT 0"

    def repair(self, error: QueryError, pieces: list[Piece]) -> bool:
        fault = fault_in(error.message)
        if not fault or not (piece := self.piece_at(fault.path, pieces)):
            return False
        if fault.may_be_untidy and self._repair_copy(piece):
            return True
        if piece.file.is_growing and "unterminated" in fault.cause:
            raise still_writing(piece.file.path)  # its last line end is inside a quoted value
        raise explain(fault, self.text(piece.file), piece.start, [leaf.name for leaf in self.leaves.values()])

    def _quoting(self) -> str:
        """Name any unusual quoting that was guessed. One new line can change it, and so all the text."""
        odd = {one.escape or "none" for one in self._names if one.escape != one.quote or not one.quote}
        return f"escape {' '.join(sorted(odd))}" if odd and "quote" not in self.options else ""

    def _is_parted_by(self, delim: str) -> bool:
        return any(layout.delim == delim for layout in self._names)

    def _way_to_read(self, piece: Piece) -> tuple[Layout, bool, bool]:
        """Return the layout, whether one dummy line stands in place of the top, and whether it is a copy."""
        is_bare = bool(piece.start) or piece.key in self._repaired
        return self._layouts[piece.file.schema], is_bare, is_bare or self.needs_copy(piece)

    def _select(self, pieces: list[Piece], sampling: bool) -> str:
        layout, is_bare, is_copy = self._way_to_read(pieces[0])
        keys = [name.lower() for name in self._names[layout]]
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
        if is_copy:
            options.pop("compression", None)
        if sampling and not self.options.among(("buffer_size", "max_line_size")):
            options["buffer_size"] = str(LONGEST_LINE)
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
        ends_in_crlf = piece.start and bytes_at(piece.file.path, piece.file.size - 2, 2) == b"\r\n"
        return b"_\r\n" if ends_in_crlf else b"_\n" if piece.start else b""

    def _repair_copy(self, piece: Piece) -> bool:
        if piece.key in self._repaired:
            return False
        layout, file = self._layouts[piece.file.schema], self.text(piece.file)
        if self.needs_copy(piece):
            file = TextFile(file.name, self.path_of(piece, self._heading(piece)), 0)
        skip = 1 if piece.start else layout.skip + bool(layout.has_header)
        self.copies.write(piece, repaired(file, layout.dialect, skip, len(layout.names)))
        self._repaired.add(piece.key)
        return True

    def _column_names(self, layout: Layout) -> list[str]:
        if "columns" in self.options:
            return list(self.options.get("columns"))
        given, digits = self.options.get("names", []), len(str(len(layout.names) - 1))
        names = [name or f"column{at:0{digits}}" for at, name in enumerate(layout.names)]
        if self.options.flag("normalize_names"):
            asked = {"header": "true", "delim": "','", "normalize_names": "true"}
            path = self.copies.scratch([f"{','.join(map(identifier, names))}\n".encode()])
            names = [name for name, _ in self.session.columns(f"FROM {call('read_csv', [path], asked)}")]
        return [*given, *names[len(given) :]]

    def _own_types(self, keys: list[str]) -> dict[str, str]:
        asked = self.options.get("columns") or self.options.get("types") or {}
        pairs = asked.items() if isinstance(asked, dict) else zip(keys, asked, strict=False)
        types = {name.lower(): str(kind) for name, kind in pairs}
        for key in sorted(types.keys() - keys):
            message = f"The option types names {key}, which {self.files[0].path} does not have."
            raise OndatraError(message, nearest_hint(key, keys, "columns"))
        return types

    def _is_date(self, key: str) -> bool:
        """Tell whether the user asked for a date and gave no format, which is then still to be found."""
        is_open = not self.options.among(("dateformat", "timestampformat", "ignore_errors"))
        return is_open and self._types.get(key, "").upper() in ("DATE", "TIMESTAMP", "DATETIME")

    def _raw_type(self, key: str) -> str:
        return "VARCHAR" if self._is_date(key) else self._types.get(key, "VARCHAR")

    def _is_padding(self, key: str) -> bool:
        """Tell whether a column has no name and no values, as when a delimiter ends each line."""
        return key not in self._named and self.inference.candidate(key) is EMPTY

    def _candidates(self, key: str) -> Candidates:
        if self._is_date(key):
            return [EMPTY, *(one for one in other_times(self.options) if one.type != "TIME"), TEXT]
        return [TEXT] if key in self._types or self.options.flag("all_varchar") else self._all_candidates

    @cached_property
    def _all_candidates(self) -> Candidates:
        numbers = written_numbers(self.options)
        return [EMPTY, *own_times(self.options), self.booleans, *numbers, *other_times(self.options), TEXT]


def _is_not_header(texts: list[str], names: Sequence[str]) -> str:
    """Return SQL that drops a repeated header, which files that were joined have, perhaps after a BOM."""
    named = [(text, name) for text, name in zip(texts, names, strict=False) if name]
    if len(named) < 2:
        return "true"
    row = ", ".join(f"trim({text}, chr(65279) || ' ')" for text, _ in named)
    differs = f"[{row}] IS DISTINCT FROM [{literals(name for _, name in named)}]"
    return f"CASE WHEN {named[-1][0]} = {literal(named[-1][1])} THEN {differs} ELSE true END"
