"""JSON and JSON Lines. Every record is looked at for its keys, so that none is dropped for being rare."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial, reduce

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files import content, readings
from ondatra_sched.sources.files.evidence import Menu, other_times, own_times
from ondatra_sched.sources.files.json_shape import (
    ANY_KEY,
    BOOLEAN,
    JSON,
    NULL,
    NUMBER,
    STRING,
    Shape,
    keys_in,
    merge,
    shape_of,
)
from ondatra_sched.sources.files.json_text import EXACT_TEXT, ROUNDS, STRUCTURE, may_add_to
from ondatra_sched.sources.files.options import HIVE
from ondatra_sched.sources.files.pieces import Piece
from ondatra_sched.sources.files.reader import FILE_INDEX, call, index_of, struct
from ondatra_sched.sources.files.readings import EMPTY, TEXT, UUID
from ondatra_sched.sources.files.text_reader import Leaf, TextReader, refuse_width, unique_names
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import QueryError

_PASSED_ON = ("compression", "format", "ignore_errors", "maximum_object_size")
_FOR_RECORDS = ("dateformat", "timestampformat")
OPTIONS = {
    *(*_PASSED_ON, *_FOR_RECORDS, *HIVE),
    *("auto_detect", "columns", "filename", "maximum_sample_files", "sample_size", "union_by_name"),
}
_DEEPEST = 40
_LARGE_BYTES = 8 << 20
_FIRST_RECORDS = 2_000
_EARLY_RECORDS = 100_000

_Structure = tuple[int, str, bool]  # a file's index, a json_structure, and whether a number in it would round


class JsonReader(TextReader):
    """A form is the file's shape, and whether it has a number that DuckDB's parser would round."""

    def read_forms(self, changed: list[Piece]) -> None:
        if "columns" in self.options or not changed:
            return
        forms = {file.index: json.loads(file.form) if start else [NULL, False] for file, start in changed}
        shapes: dict[str, Shape] = {}
        for index, structure, rounds in self._profile(changed):
            if structure not in shapes:
                shapes[structure] = self._shape(structure, self.files[index].path)
            forms[index] = [merge(forms[index][0], shapes[structure], top=True), forms[index][1] or rounds]
            if isinstance(shape := forms[index][0], dict):
                refuse_width(self.files[index].path, len(shape))
        for index, form in forms.items():
            self.files[index].form = json.dumps(form)

    def arrange(self) -> dict[str, Leaf]:
        self._own_types: dict[str, str] = self.options.get("columns", {})
        shape: Shape = dict.fromkeys(self._own_types, JSON) or NULL
        self._rounding = set()
        for form in () if self._own_types else dict.fromkeys(file.form for file in self.files):
            own_shape, rounds = json.loads(form)
            shape = merge(shape, own_shape, top=True)
            self._rounding |= {form} if rounds else set()
        if shape == NULL and not any(file.size for file in self.files):
            raise OndatraError(f"{self.files[0].path} is empty.", "Export it again.")
        if shape == JSON and not (self._own_types or "ignore_errors" in self.options):
            self._refuse_stray_value()
        self._has_records = isinstance(shape, dict) and bool(shape)
        self._fields: dict[str, Shape] = (
            shape if self._has_records else {"json": JSON if shape in (NULL, {}) else shape}
        )
        self._names = unique_names([key or "_" for key in self._fields])
        return {
            key: leaf
            for at, (field, shape) in enumerate(self._fields.items())
            for key, leaf in self._leaves(shape, [field], f"_{at}", is_list=False)
        }

    def schema(self) -> object:
        return [super().schema(), [_raw_type(shape) for shape in self._fields.values()]]

    def outputs(self) -> dict[str, str]:
        return {
            name: self._value(shape, [field], f"_{at}")
            for at, (name, (field, shape)) in enumerate(zip(self._names, self._fields.items(), strict=True))
        }

    def raw(self, pieces: list[Piece], *, sampling: bool = False) -> str:
        return " UNION ALL ".join(self._select(group) for group in _by_format(pieces))

    def mend(self, error: QueryError, pieces: list[Piece]) -> bool:
        found = re.search(
            r'in file "(.*?)", (?:at byte \d+ )?in (line|record/value) (\d+): (.*)', error.message
        )
        if not found or not (piece := self.piece_at(found[1], pieces)):
            return False
        # For text that does not parse, DuckDB's count is one too high.
        number = int(found[3]) - ("Malformed" in error.message)
        where = f"{piece.file.path}, record {number}"
        if found[2] == "line":
            where = content.place(piece.file.path, _line_of_record(piece, number))
        cause = "not valid JSON: " if "Malformed" in error.message else ""
        raise OndatraError(
            f"{where}: {cause}{found[4].strip()[:200]}", "Correct it, or fetch the file again."
        )

    def _call(self, function: str, pieces: list[Piece], options: dict[str, str]) -> str:
        options = {"format": "'newline_delimited'" if pieces[0].start else "'auto'"} | options
        options |= self.partition_options() | self.options.among(_PASSED_ON)
        return call(function, map(self.path_of, pieces), options)

    def _profile(self, pieces: list[Piece]) -> list[_Structure]:
        """Each structure that a file has, in an order that brings in its keys as they first appear."""
        small = [piece for piece in pieces if piece.size < _LARGE_BYTES]
        found = [one for group in _by_format(small) for one in self._structures(group, in_order=True)]
        return found + [
            one for piece in pieces if piece.size >= _LARGE_BYTES for one in self._of_large(piece)
        ]

    def _of_large(self, piece: Piece) -> list[_Structure]:
        """Most records are like the first. Numbering them takes one thread, so it stops when it can."""

        def merged(structures: list[_Structure]) -> Shape:
            shapes = (self._shape(structure, piece.file.path) for _, structure, _ in structures)
            return reduce(partial(merge, top=True), shapes, NULL)

        first = self._structures([piece], in_order=True, limit=_FIRST_RECORDS)
        unlike = may_add_to(merged(first))
        others = self._structures([piece], unlike, in_order=False)
        wanted = keys_in(merged(first + others))
        if keys_in(merged(first)) == wanted:
            return first + others
        early = self._structures([piece], unlike, in_order=True, limit=_EARLY_RECORDS)
        if keys_in(merged(first + early)) == wanted:
            return first + early + others
        return first + self._structures([piece], unlike, in_order=True)

    def _structures(
        self, pieces: list[Piece], condition: str = "json IS NOT NULL", *, in_order: bool, limit: int = 0
    ) -> list[_Structure]:
        source = self._call("read_json_objects", pieces, {}) + (" WITH ORDINALITY" if in_order else "")
        if limit:
            source = f"(SELECT *, file_index FROM {source} LIMIT {limit})"
        try:
            return self.session.rows(
                f"SELECT {index_of(pieces)}, {STRUCTURE}, bool_or({ROUNDS}) FROM {source} "
                f"WHERE {condition} GROUP BY 1, 2 ORDER BY 1, {'min(ordinality)' if in_order else 2}"
            )
        except QueryError as error:
            self.mend(error, pieces)
            raise

    def _refuse_stray_value(self) -> None:
        """One among records would leave the table a single column of JSON."""
        firsts = self.session.rows(
            "SELECT json_type(json) = 'OBJECT', first((file_index, json::VARCHAR) ORDER BY ordinality) "
            f"FROM {self._call('read_json_objects', self.whole, {})} WITH ORDINALITY "
            "WHERE json_type(json) <> 'NULL' GROUP BY 1 ORDER BY 1"
        )
        if len(firsts) > 1:
            index, text = firsts[0][1]
            path = self.files[index].path
            raise OndatraError(
                f"{content.place(path, content.line_with(path, text, whole=True))}: "
                f"{text[:60]!r} is not a record, as other values are.",
                "Remove it, or give read_json records = false for a single column of JSON.",
            )

    def _shape(self, structure: str, path: str) -> Shape:
        depth = 0
        for bracket in re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*"', "", structure)):
            depth += 1 if bracket in "[{" else -1
            if depth > _DEEPEST:
                message = f"{path} is nested more than {_DEEPEST} levels deep."
                raise OndatraError(message, "Give read_json a maximum_depth, below which values stay JSON.")
        return shape_of(json.loads(structure), top=True)

    def _select(self, pieces: list[Piece]) -> str:
        types = [self._own_types.get(field) or _raw_type(shape) for field, shape in self._fields.items()]
        rounds = any(piece.file.form in self._rounding for piece in pieces)
        rest = [
            *(identifier(column.name) for column in self.partitions),
            f"{index_of(pieces)} AS {FILE_INDEX}",
        ]
        is_plain = self._names == list(self._fields) and "file_index" not in map(str.lower, self._names)
        if self._has_records and is_plain and not rounds:
            options = {"records": "true", "columns": struct(zip(self._names, types, strict=True))}
            source = self._call("read_json", pieces, options | self.options.among(_FOR_RECORDS))
            values = [identifier(name) for name in self._names]
        else:
            pointers = ("/" + field.replace("~", "~0").replace("/", "~1") for field in self._fields)
            parts = f"json_extract({EXACT_TEXT}, [{literals(pointers if self._has_records else ['$'])}])"
            objects = self._call("read_json_objects", pieces, {})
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
        elif shape in (NUMBER, STRING):
            yield (
                json.dumps(path),
                Leaf(".".join(filter(None, path)).replace(".[]", "[]"), sql, self._menus[shape], is_list),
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
    def _menus(self) -> dict[str, Menu]:
        return {
            NUMBER: [EMPTY, *readings.numbers(), TEXT],
            # As for DuckDB, a string with slashes or points is no date: it may be a version or a path.
            STRING: [EMPTY, *own_times(self.options), *other_times(self.options, "-"), UUID, TEXT],
        }


def _by_format(pieces: list[Piece]) -> list[list[Piece]]:
    groups = defaultdict(list)
    for piece in pieces:
        groups[bool(piece.start)].append(piece)
    return list(groups.values())


def _raw_type(shape: Shape) -> str:
    if shape == {}:
        return "MAP(VARCHAR, JSON)"
    if isinstance(shape, list):
        return f"{_raw_type(shape[0])}[]"
    if isinstance(shape, dict) and ANY_KEY in shape:
        return f"MAP(VARCHAR, {_raw_type(shape[ANY_KEY])})"
    if isinstance(shape, dict):
        return f"STRUCT({', '.join(f'{identifier(key)} {_raw_type(field)}' for key, field in shape.items())})"
    return {BOOLEAN: "BOOLEAN", JSON: "JSON"}.get(shape, "VARCHAR")


def _line_of_record(piece: Piece, record: int) -> int | None:
    """DuckDB does not count blank lines."""
    path = piece.file.path
    with content.opened(path, unzip=content.is_gzip(path)) as file:
        file.seek(piece.start)
        for line, text in enumerate(file, content.lines_before(path, piece.start) + 1):
            record -= bool(text.strip())
            if record <= 0:
                return line
    return None
