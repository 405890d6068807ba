"""Reads JSON and JSON Lines. Every record is looked at for its keys, so no rare key is dropped."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files import content
from ondatra_sched.sources.files.copies import Piece
from ondatra_sched.sources.formats import candidates
from ondatra_sched.sources.formats.candidates import EMPTY, TEXT, UUID, Candidate
from ondatra_sched.sources.formats.inference import Candidates
from ondatra_sched.sources.formats.json.profile import Profiler, refuse_stray_value
from ondatra_sched.sources.formats.json.shape import (
    ANY_KEY,
    BOOLEAN,
    FRACTION,
    JSON,
    NULL,
    NUMBER,
    STRING,
    WHOLE,
    Shape,
    merge,
)
from ondatra_sched.sources.formats.json.text import EXACT_TEXT
from ondatra_sched.sources.formats.names import refuse_width, unique_names
from ondatra_sched.sources.formats.options import HIVE, Options
from ondatra_sched.sources.formats.reader import FILE_INDEX, call, index_of, struct
from ondatra_sched.sources.formats.text_file import TextFile
from ondatra_sched.sources.formats.text_reader import Leaf, TextReader
from ondatra_sched.sources.formats.times import other_times, own_times
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import QueryError

_PASSED_ON = ("compression", "format", "ignore_errors", "maximum_object_size")
_FOR_RECORDS = ("dateformat", "timestampformat")
_OPTIONS = {
    *(*_PASSED_ON, *_FOR_RECORDS, *HIVE),
    *(
        "auto_detect",
        "columns",
        "encoding",
        "filename",
        "maximum_sample_files",
        "sample_size",
        "union_by_name",
    ),
}
_LONGEST_RECORD = 16 << 20  # DuckDB's limit
_BY_LINE = ("auto", "newline_delimited", "nd")
# DuckDB reads these numbers itself: the profile has shown that each of them fits.
_EXACT_TYPES = {WHOLE: "BIGINT", FRACTION: "DOUBLE"}


class JsonReader(TextReader):
    """A file's schema is its shape, and whether it has a number that DuckDB's parser would round."""

    @classmethod
    def accepts(cls, options: Options) -> bool:
        return options.sql.keys() <= _OPTIONS

    @classmethod
    def is_by_line(cls, options: Options, path: str) -> bool:
        if not super().is_by_line(options, path) or options.get("format", "auto") not in _BY_LINE:
            return False
        with content.opened(path) as file:
            line = file.readline(_LONGEST_RECORD)
        try:
            return isinstance(json.loads(line), dict)
        except (ValueError, RecursionError):
            return False

    def needs_copy(self, piece: Piece) -> bool:
        if super().needs_copy(piece):
            return True
        with content.opened(piece.file.path, self.text(piece.file).compression) as file:
            opening = file.read(64)
        # After a BOM, DuckDB takes an array of records for a single value.
        return opening.startswith(BOM_UTF8) and not opening.removeprefix(BOM_UTF8).startswith(b'{"')

    def read_schemas(self, changed: list[Piece]) -> None:
        if "columns" in self.options or not changed:
            return
        schemas = {file.index: json.loads(file.schema) if start else [NULL, False] for file, start in changed}
        for index, shape, rounds in Profiler(self).shapes(changed):
            schemas[index] = [merge(schemas[index][0], shape, top=True), schemas[index][1] or rounds]
            if isinstance(merged := schemas[index][0], dict):
                refuse_width(self.files[index].path, len(merged))
        for index, schema in schemas.items():
            self.files[index].schema = json.dumps(schema)

    def arrange(self) -> dict[str, Leaf]:
        self._own_types: dict[str, str] = self.options.get("columns", {})
        shape: Shape = dict.fromkeys(self._own_types, JSON) or NULL
        self._rounding, keys = set(), {}
        for schema in () if self._own_types else dict.fromkeys(file.schema for file in self.files):
            own_shape, rounds = json.loads(schema)
            shape = merge(shape, own_shape, top=True)
            self._rounding |= {schema} if rounds else set()
            keys[schema] = own_shape if isinstance(own_shape, dict) else {}
        self.refuse_strangers(keys)
        if shape == NULL and not (self.hints.may_be_empty or any(file.size for file in self.files)):
            raise OndatraError(f"{self.files[0].path} is empty.", "Export it again.")
        if shape == JSON and not (self._own_types or "ignore_errors" in self.options):
            refuse_stray_value(self)
        self._has_records = isinstance(shape, dict) and bool(shape)
        self._fields: dict[str, Shape] = (
            shape if self._has_records else {"json": JSON if shape in (NULL, {}) else shape}
        )
        self._names = unique_names(
            [key or "_" for key in self._fields], [one.name for one in self.hints.earlier]
        )
        return {
            key: leaf
            for at, (field, shape) in enumerate(self._fields.items())
            for key, leaf in self._leaves(shape, [field], f"_{at}", is_list=False)
        }

    def schema(self) -> object:
        return [super().schema(), [_raw_type(shape, {}) for shape in self._fields.values()]]

    def outputs(self) -> dict[str, str]:
        return {
            name: self._value(shape, [field], f"_{at}")
            for at, (name, (field, shape)) in enumerate(zip(self._names, self._fields.items(), strict=True))
        }

    def raw(self, pieces: list[Piece], *, sampling: bool = False) -> str:
        return " UNION ALL ".join(self._select(group) for group in self.groups(pieces))

    def repair(self, error: QueryError, pieces: list[Piece]) -> bool:
        found = re.search(
            r'in file "(.*?)", (?:at byte \d+ )?in (line|record/value) (\d+): (.*)', error.message
        )
        if not found or not (piece := self.piece_at(found[1], pieces)):
            return False
        # For text that does not parse, DuckDB's count is one too high.
        number = int(found[3]) - ("Malformed" in error.message)
        file = self.text(piece.file)
        if re.search("(?i)utf-?(8|16|32)", found[4]):
            raise file.wrong_encoding()
        where = f"{file.name}, record {number}"
        if found[2] == "line":
            where = file.place(_line_of_record(file, piece.start, number))
        cause = "not valid JSON: " if "Malformed" in error.message else ""
        raise OndatraError(
            f"{where}: {cause}{found[4].strip()[:200]}", "Correct it, or fetch the file again."
        )

    def groups(self, pieces: list[Piece]) -> list[list[Piece]]:
        """Split pieces into the runs that one call can read."""
        is_forced = "compression" in self.options
        runs = groupby(pieces, lambda one: (bool(one.start), is_forced and self.needs_copy(one)))
        return [list(run) for _, run in runs]

    def call(self, function: str, pieces: list[Piece], options: dict[str, str]) -> str:
        options = {"format": "'newline_delimited'" if pieces[0].start else "'auto'"} | options
        options |= self.partition_options() | self.options.among(_PASSED_ON)
        if self.needs_copy(pieces[0]):
            options.pop("compression", None)
        return call(function, map(self.path_of, pieces), options)

    def _select(self, pieces: list[Piece]) -> str:
        types = [
            self._own_types.get(field) or _raw_type(shape, _EXACT_TYPES)
            for field, shape in self._fields.items()
        ]
        rounds = any(piece.file.schema in self._rounding for piece in pieces)
        rest = [
            *(identifier(column.name) for column in self.partitions),
            f"{index_of(pieces)} AS {FILE_INDEX}",
        ]
        is_plain = self._names == list(self._fields) and "file_index" not in map(str.lower, self._names)
        if self._has_records and is_plain and not rounds:
            options = {"records": "true", "columns": struct(zip(self._names, types, strict=True))}
            source = self.call("read_json", pieces, options | self.options.among(_FOR_RECORDS))
            values = [identifier(name) for name in self._names]
        else:
            pointers = ("/" + field.replace("~", "~0").replace("/", "~1") for field in self._fields)
            parts = f"json_extract({EXACT_TEXT}, [{literals(pointers if self._has_records else ['$'])}])"
            objects = self.call("read_json_objects", pieces, {})
            source = f"(SELECT *, file_index, {parts} AS _parts FROM {objects})"
            values = [
                f"from_json(_parts[{at}], {literal(json.dumps(kind))})" for at, kind in enumerate(types, 1)
            ]
        columns = [f"{value} AS _{at}" for at, value in enumerate(values)]
        return f"SELECT {', '.join(columns + rest)} FROM {source}"

    def _leaves(
        self, shape: Shape, path: list[str], sql: str, *, is_list: bool
    ) -> Iterator[tuple[str, Leaf]]:
        if isinstance(shape, list):
            yield from self._leaves(
                shape[0], [*path, "[]"], f"flatten({sql})" if is_list else sql, is_list=True
            )
        elif isinstance(shape, dict):
            for key, field in shape.items():
                owner = "x" if is_list else sql
                step = (
                    f"map_values({owner})" if key == ANY_KEY else f"struct_extract({owner}, {literal(key)})"
                )
                inner = f"list_transform({sql}, lambda x: {step})" if is_list else step
                yield from self._leaves(
                    [field] if key == ANY_KEY else field, [*path, key], inner, is_list=is_list
                )
        elif shape in self._candidates:
            yield (
                json.dumps(path),
                Leaf(
                    ".".join(filter(None, path)).replace(".[]", "[]"), sql, self._candidates[shape], is_list
                ),
            )

    def _value(self, shape: Shape, path: list[str], sql: str) -> str:
        each = f"x{len(path)}"
        if isinstance(shape, list):
            inner = self._value(shape[0], [*path, "[]"], each)
            return sql if inner == each else f"list_transform({sql}, lambda {each}: {inner})"
        if isinstance(shape, dict) and ANY_KEY in shape:
            values = self._value([shape[ANY_KEY]], [*path, ANY_KEY], f"map_values({sql})")
            return f"map(map_keys({sql}), {values})"
        if isinstance(shape, dict) and shape:
            fields = []
            for key, field in shape.items():
                value = self._value(field, [*path, key], f"struct_extract({sql}, {literal(key)})")
                fields.append(f"{identifier(key)}: {value}")
            return f"CASE WHEN {sql} IS NOT NULL THEN {{{', '.join(fields)}}} END"
        key = json.dumps(path)
        if key not in self.leaves:
            return sql
        return self.typed(key, sql, self.parsed_name(key) if len(path) == 1 else None)

    @cached_property
    def _candidates(self) -> dict[str, Candidates]:
        return {
            **{shape: [Candidate(kind)] for shape, kind in _EXACT_TYPES.items()},
            NUMBER: [EMPTY, *candidates.numbers(), TEXT],
            # As for DuckDB, a string with slashes or points is no date: it may be a version or a path.
            STRING: [
                EMPTY,
                *own_times(self.options),
                *other_times(self.options, dashes_only=True),
                UUID,
                TEXT,
            ],
        }


def _raw_type(shape: Shape, exact: dict[str, str]) -> str:
    if shape == {}:
        return "MAP(VARCHAR, JSON)"
    if isinstance(shape, list):
        return f"{_raw_type(shape[0], exact)}[]"
    if isinstance(shape, dict) and ANY_KEY in shape:
        return f"MAP(VARCHAR, {_raw_type(shape[ANY_KEY], exact)})"
    if isinstance(shape, dict):
        fields = (f"{identifier(key)} {_raw_type(field, exact)}" for key, field in shape.items())
        return f"STRUCT({', '.join(fields)})"
    return {BOOLEAN: "BOOLEAN", JSON: "JSON", **exact}.get(shape, "VARCHAR")


def _line_of_record(file: TextFile, start: int, record: int) -> int | None:
    """Return the line of a record. DuckDB does not count blank lines."""
    with file.open(start) as lines:
        for line, text in enumerate(lines, content.lines_before(file.path, start) + 1):
            record -= bool(text.strip())
            if record <= 0:
                return line
    return None
