"""Finds the shapes of the records in JSON files."""

import json
import re
from collections.abc import Iterator
from functools import partial, reduce
from typing import TYPE_CHECKING

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.copies import Piece
from ondatra_sched.sources.formats.json.shape import NULL, Shape, keys_in, merge, shape_of
from ondatra_sched.sources.formats.json.text import HAS_LONG_NUMBER, ROUNDS, STRUCTURE, may_add_to
from ondatra_sched.sources.formats.reader import index_of
from ondatra_sched.warehouse.session import QueryError

if TYPE_CHECKING:
    from ondatra_sched.sources.formats.json.reader import JsonReader

_DEEPEST = 40
_LARGE_BYTES = 8 << 20
_FIRST_RECORDS = 2_000
_EARLY_RECORDS = 100_000

_Found = tuple[int, Shape, bool]  # a file's index, a record's shape, and whether a number in it would round


class Profiler:
    def __init__(self, reader: "JsonReader") -> None:
        self._reader = reader
        self._shapes: dict[tuple[str, bool], Shape] = {}

    def shapes(self, pieces: list[Piece]) -> Iterator[_Found]:
        """Yield each shape that a file has, in an order that brings in its keys as they first appear."""
        for group in self._reader.groups([piece for piece in pieces if piece.size < _LARGE_BYTES]):
            yield from self._find(group, in_order=True)
        for piece in pieces:
            yield from self._of_large(piece) if piece.size >= _LARGE_BYTES else ()

    def _of_large(self, piece: Piece) -> list[_Found]:
        """Look closely only at records unlike the first. Numbering them takes one thread, so it is rare."""

        def merged(found: list[_Found]) -> Shape:
            return reduce(partial(merge, top=True), (shape for _, shape, _ in found), NULL)

        first = self._find([piece], in_order=True, limit=_FIRST_RECORDS)
        unlike = may_add_to(merged(first))
        others = self._find([piece], unlike, in_order=False)
        wanted = keys_in(merged(first + others))
        if keys_in(merged(first)) == wanted:
            return first + others
        early = self._find([piece], unlike, in_order=True, limit=_EARLY_RECORDS)
        if keys_in(merged(first + early)) == wanted:
            return first + early + others
        return first + self._find([piece], unlike, in_order=True)

    def _find(
        self, pieces: list[Piece], condition: str = "json IS NOT NULL", *, in_order: bool, limit: int = 0
    ) -> list[_Found]:
        source = self._reader.call("read_json_objects", pieces, {}) + (" WITH ORDINALITY" if in_order else "")
        if limit:
            source = f"(SELECT *, file_index FROM {source} LIMIT {limit})"
        try:
            found = self._reader.session.rows(
                f"SELECT {index_of(pieces)}, {STRUCTURE}, bool_or({HAS_LONG_NUMBER}), bool_or({ROUNDS}) "
                f"FROM {source} WHERE {condition} "
                f"GROUP BY 1, 2 ORDER BY 1, {'min(ordinality)' if in_order else 2}"
            )
        except QueryError as error:
            self._reader.repair(error, pieces)
            raise
        return [(index, self._shape(index, one, is_long), rounds) for index, one, is_long, rounds in found]

    def _shape(self, index: int, structure: str, is_long: bool) -> Shape:
        if (structure, is_long) not in self._shapes:
            depth = 0
            for bracket in re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*"', "", structure)):
                depth += 1 if bracket in "[{" else -1
                if depth > _DEEPEST:
                    raise OndatraError(
                        f"{self._reader.files[index].path} is nested more than {_DEEPEST} levels deep.",
                        "Give read_json a maximum_depth, below which values stay JSON.",
                    )
            self._shapes[structure, is_long] = shape_of(json.loads(structure), is_long, top=True)
        return self._shapes[structure, is_long]


def refuse_stray_value(reader: "JsonReader") -> None:
    """Refuse a value that is no record among records: it would leave the table a single column of JSON."""
    firsts = reader.session.rows(
        "SELECT json_type(json) = 'OBJECT', first((file_index, json::VARCHAR) ORDER BY ordinality) "
        f"FROM {reader.call('read_json_objects', reader.whole, {})} WITH ORDINALITY "
        "WHERE json_type(json) <> 'NULL' GROUP BY 1 ORDER BY 1"
    )
    if len(firsts) > 1:
        index, text = firsts[0][1]
        file = reader.text(reader.files[index])
        raise OndatraError(
            f"{file.place(file.line_with(text, whole=True))}: "
            f"{text[:60]!r} is not a record, as other values are.",
            "Remove it, or give read_json records = false for a single column of JSON.",
        )
