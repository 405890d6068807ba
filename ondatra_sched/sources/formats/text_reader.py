"""Reads values as text, and casts them under guards that refuse to change them."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files.content import opened
from ondatra_sched.sources.files.copies import Piece
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sources.formats.candidates import EMPTY, Candidate
from ondatra_sched.sources.formats.doubts import ambiguity, in_doubt
from ondatra_sched.sources.formats.inference import Candidates, TypeInference
from ondatra_sched.sources.formats.options import Options
from ondatra_sched.sources.formats.reader import FILE_INDEX, FileColumn, Reader
from ondatra_sched.sources.formats.text_file import UTF8, TextFile, can_start_at_any_line, text_file
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.session import QueryError, Row

_SAMPLED_PIECES = 8
_BYTES_PER_SAMPLED_VALUE = 5000  # a wrong first choice costs in proportion to the bytes
_FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 200, 20_000
_is_number = re.compile(r"[-+]?[.,]?\d([\d.,:/ T-]*\d)?", re.ASCII).fullmatch


class Leaf(NamedTuple):
    """Describes a column, or a field inside one, whose text is to be given a type."""

    name: str
    sql: str  # over `raw`
    candidates: Candidates
    is_list: bool = False


class TextReader(Reader):
    padded = False  # whether spaces around a value mean nothing
    _proven: list[Piece] | None = None

    @classmethod
    def is_by_line(cls, options: Options, path: str) -> bool:
        file = text_file(path, 0, options)
        return can_start_at_any_line(file.compression, file.codec)

    def read_schemas(self, changed: list[Piece]) -> None:
        """Give each file its `schema`."""
        raise NotImplementedError

    def arrange(self) -> dict[str, Leaf]:
        """Find the columns that the files' schemas add up to."""
        raise NotImplementedError

    def raw(self, pieces: list[Piece], *, sampling: bool = False) -> str:
        """Return a query for the values as text, the partitions and FILE_INDEX."""
        raise NotImplementedError

    def outputs(self) -> dict[str, str]:
        """Return SQL for each column by its name, made with `typed`."""
        raise NotImplementedError

    def repair(self, error: QueryError, pieces: list[Piece]) -> bool:
        """Do as `reconsider` does, for an error of DuckDB's reader."""
        raise NotImplementedError

    def condition(self) -> str:
        return "true"

    def inspect(self, changed: list[Piece], known_schema: str | None) -> None:
        self.find_partitions()
        self.read_schemas(changed)
        self.leaves = self.arrange()
        candidates = {key: leaf.candidates for key, leaf in self.leaves.items()}
        self.inference = TypeInference(self.session, self.files, candidates, self.padded)
        self._filename = self.find_filename(self.outputs())
        self._sample(changed)
        if changed != self.whole and digest(self.schema()) != known_schema:
            self._sample(self.whole)
        self._resolve_doubts()

    def schema(self) -> object:
        # Text of one pattern says nothing for another: all the files have to be tried on that.
        candidates = {key: self.chosen(key) for key in self.leaves}
        casts = [
            (key, one.parsed("v"), one.type == "VARCHAR" and one.pattern) for key, one in candidates.items()
        ]
        return [list(self.outputs()), casts, self.partitions]

    def columns(self) -> list[FileColumn]:
        filled = {
            leaf.name: one for key, leaf in self.leaves.items() if (one := self.chosen(key)) is not EMPTY
        }
        return [
            one._replace(convention=filled[one.name].convention) if one.name in filled else one
            for one in super().columns()
        ]

    def fields(self) -> list[FileColumn]:
        outputs = self.outputs()
        inner = {leaf.name: self.chosen(key) for key, leaf in self.leaves.items() if leaf.name not in outputs}
        return [FileColumn(name, one.type, one.convention) for name, one in inner.items() if one is not EMPTY]

    def stand_in(self, changed: list[Piece]) -> list[FileColumn]:
        if not self.hints.earlier or any(self.inference.rank(key) for key in self.leaves):
            return []
        if any(self.query("1", [piece], "LIMIT 1") for piece in (*changed, *self.whole) if piece.size):
            return []
        if not self.leaves:
            return list(self.hints.earlier)
        earlier = {column.name.lower(): column for column in self.hints.earlier}
        untyped = {leaf.name for leaf in self.leaves.values() if len(leaf.candidates) > 1}
        return [earlier.get(one.name.lower(), one) if one.name in untyped else one for one in self.columns()]

    def chosen(self, key: str) -> Candidate:
        return self.inference.candidate(key)

    def typed(self, key: str, text: str, parsed: str | None = None) -> str:
        candidate = self.inference.candidate(key)
        if not self._needs_guard(key):
            return text
        parsed = parsed or candidate.parsed(text)
        value = parsed if self.chosen(key) is candidate else text
        misfit = literal(f"column {self.leaves[key].name} has a value that is not {candidate.type}")
        fits = candidate.test(text, parsed, padded=self.padded)
        return f"CASE WHEN {fits} THEN {value} ELSE error({misfit}) END"

    def parsed_name(self, key: str) -> str:
        """Name the column that holds a cast, which is done once for the guard and the value."""
        return f"{self.leaves[key].sql}_parsed"

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        outputs = self.outputs()
        spelling = {name.lower(): name for name in outputs}
        if self._filename:
            outputs[self._filename] = self.filename(FILE_INDEX)
        for partition in self.partitions:
            outputs[spelling.get(partition.name.lower(), partition.name)] = identifier(partition.name)
        if FILE_INDEX in spelling:
            raise OndatraError(
                f"{self.files[0].path} has a column {FILE_INDEX}, a name that is reserved.", "Rename it."
            )
        if indexed:
            outputs[FILE_INDEX] = FILE_INDEX
        casts = "".join(
            f", {self.inference.candidate(key).parsed(leaf.sql)} AS {self.parsed_name(key)}"
            for key, leaf in self.leaves.items()
            if leaf.sql.isidentifier() and self._needs_guard(key)
        )
        columns = ", ".join(f"{_fenced(value)} AS {identifier(name)}" for name, value in outputs.items())
        return f"(SELECT {columns} FROM (SELECT *{casts} FROM ({self.raw(pieces)})) WHERE {self.condition()})"

    def reconsider(self, error: QueryError, pieces: list[Piece]) -> bool:
        # Any error may come of a type that the sample chose, even one in binding the user's query.
        if self.repair(error, pieces):
            return True
        if pieces is self._proven:
            return False
        before = self.copies.written, self._ranks()
        self._prove(pieces, list(self.leaves))
        self._proven = pieces
        self._resolve_doubts()
        return (self.copies.written, self._ranks()) != before

    def text(self, file: File) -> TextFile:
        text = text_file(file.path, file.size, self.options)
        if text.codec != "utf-16":
            return text
        with opened(file.path, text.compression) as raw:
            opening = raw.read(2)
        # Python's codec of that name wants a BOM. Without one, an ASCII character shows the byte order.
        return replace(text, codec="utf-16-be" if opening[:1] in b"\0\xfe" else "utf-16-le")

    def needs_copy(self, piece: Piece) -> bool:
        return bool(piece.start) or piece.file.is_growing or self.text(piece.file).codec != UTF8

    def path_of(self, piece: Piece, heading: bytes = b"") -> str:
        """Return the path of the file itself, or of a plain UTF-8 copy of just the lines to read."""
        if self.needs_copy(piece) and piece.key not in self.copies.paths:
            self.copies.write(piece, chain([heading], self.text(piece.file).as_utf8(piece.start)))
        return self.copies.paths.get(piece.key, piece.file.path)

    def piece_at(self, path: str, pieces: list[Piece]) -> Piece | None:
        return next((one for one in pieces if self.copies.paths.get(one.key, one.file.path) == path), None)

    def query(self, select: str, pieces: list[Piece], rest: str = "", *, sampling: bool = False) -> list[Row]:
        while True:
            try:
                return self.session.rows(
                    f"SELECT {select} FROM ({self.raw(pieces, sampling=sampling)}) {rest}"
                )
            except QueryError as error:
                if not self.repair(error, pieces):
                    raise

    def _needs_guard(self, key: str) -> bool:
        """Tell whether values must be tested. A column's last candidate takes them as they come."""
        return self.inference.rank(key) < len(self.leaves[key].candidates) - 1

    def _ranks(self) -> list[int]:
        return [self.inference.rank(key) for key in self.leaves]

    def _sample(self, pieces: list[Piece]) -> None:
        pieces = [piece for piece in pieces if piece.size]
        if not pieces or not self.leaves:
            return
        wanted = sum(piece.size for piece in pieces) // _BYTES_PER_SAMPLED_VALUE // len(self.leaves)
        limit = min(max(wanted, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
        select = ", ".join([FILE_INDEX, *(leaf.sql for leaf in self.leaves.values())])
        by_file = defaultdict(list)
        # The last files are the last to leave a glob, and what they ruled out with them.
        for index, *values in self.query(select, pieces[-_SAMPLED_PIECES:], f"LIMIT {limit}", sampling=True):
            by_file[index].append(values)
        columns = {index: list(zip(*rows, strict=True)) for index, rows in by_file.items()}
        for place, (key, leaf) in enumerate(self.leaves.items()):
            samples = [(self.files[index], _texts(found[place], leaf)) for index, found in columns.items()]
            self._learn(key, samples, self.inference.candidate(key))

    def _prove(self, pieces: list[Piece], keys: list[str]) -> None:
        """Read every value of some columns, until their candidates fit."""
        while keys := [key for key in keys if self._needs_guard(key)]:
            rejected = [self._misfit(key) for key in keys]
            extremes = ", ".join(
                f"[min({sql}), max({sql}), arg_max({sql}, strlen({sql}))]" for sql in rejected
            )
            found = self.query(f"{FILE_INDEX}, {extremes}", pieces, "GROUP BY 1")
            unproven = []
            for place, key in enumerate(keys, 1):
                samples = [(self.files[row[0]], row[place]) for row in found if row[place][0] is not None]
                rank = self.inference.rank(key)
                for file, _ in samples:
                    self.inference.rule_out(file, key, rank)
                if samples:
                    self._learn(key, samples, self.leaves[key].candidates[rank])
                    unproven.append(key)
            keys = unproven

    def _misfit(self, key: str) -> str:
        leaf, candidate = self.leaves[key], self.inference.candidate(key)
        text = "v" if leaf.is_list else leaf.sql
        fits = candidate.test(text, candidate.parsed(text), padded=self.padded)
        if leaf.is_list:
            return f"list_filter({leaf.sql}, lambda v: NOT {fits})[1]"
        return f"CASE WHEN NOT {fits} THEN {text} END"

    def _learn(self, key: str, samples: list[tuple[File, set[str]]], before: Candidate) -> None:
        """Learn from values, and note the one that made the column text, such as n/a among numbers."""
        self.inference.learn(key, samples)
        leaf, now = self.leaves[key], self.inference.candidate(key)
        if now.type != "VARCHAR" or now.doubt or now is EMPTY or len(leaf.candidates) == 1:
            return
        files = {value: file for file, found in samples for value in found}
        if before.type != "VARCHAR":
            value = next((one for one in sorted(files) if not self.inference.fit(before, {one})), min(files))
        else:
            words = [one for one in files if not _is_number(one.strip())] if self.padded else []
            if not 0 < 2 * len(words) <= len(files):
                return
            value = min(words)
        self.notes[key] = f"column {leaf.name} is text: {files[value].path} has {value[:40]!r} in it"

    def expects_decimal_comma(self) -> bool:
        return False

    def _doubtful(self) -> list[str]:
        columns = {key: self.inference.candidate(key) for key in self.leaves}
        return in_doubt(columns, expects_comma=self.expects_decimal_comma())

    def _resolve_doubts(self) -> None:
        """Read every value before a doubt is reported, since any of them may resolve it."""
        for keys in (self._doubtful(), list(self.leaves)):
            if self._doubtful():
                self._prove(self.whole, keys)
        for key in self._doubtful()[:1]:
            leaf = self.leaves[key]
            values = leaf.sql if leaf.is_list else f"[{leaf.sql}]"
            telling = f"list_filter({values}, lambda v: regexp_matches(v, '[0-9][-/.,][0-9]'))[1] AS found"
            index, value = self.query(f"{FILE_INDEX}, {telling}", self.whole, "WHERE found <> '' LIMIT 1")[0]
            raise ambiguity(
                self.text(self.files[index]), leaf.name, value, self.chosen(key), self.scan.function
            )


def _fenced(value: str) -> str:
    """Keep filters above the guards, as a call of error() does: a type must not depend on a filter."""
    is_guard = value.endswith("') END")
    return value if is_guard else f"CASE WHEN {FILE_INDEX} >= 0 THEN {value} ELSE error('') END"


def _texts(values: tuple[object, ...], leaf: Leaf) -> set[str]:
    flat = (one for value in values if isinstance(value, list) for one in value) if leaf.is_list else values
    return {value for value in flat if isinstance(value, str)}
