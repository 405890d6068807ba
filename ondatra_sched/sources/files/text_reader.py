"""What CSV and JSON share: values are read as text, and cast under guards that refuse to change them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.files import content
from ondatra_sched.sources.files.evidence import Evidence, Menu
from ondatra_sched.sources.files.pieces import Piece
from ondatra_sched.sources.files.reader import FILE_INDEX, Reader
from ondatra_sched.sources.files.readings import COMMA_DOUBT, EMPTY, POINT_DOUBT, TEXT, Reading
from ondatra_sched.sources.files.versions import File
from ondatra_sched.sql.quoting import identifier, literal, literals
from ondatra_sched.warehouse.session import QueryError, Row

MOST_COLUMNS = 5000
_SAMPLED_PIECES = 8
_BYTES_PER_SAMPLED_VALUE = 5000  # a wrong first choice costs in proportion to the bytes
_FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 200, 20_000
_is_number = re.compile(r"[-+]?[.,]?\d([\d.,:/ T-]*\d)?", re.ASCII).fullmatch


class Leaf(NamedTuple):
    """A place where text is to be typed: a column, or a field inside one."""

    name: str
    sql: str  # over `raw`
    menu: Menu
    is_list: bool = False


class TextReader(Reader):
    padded = False  # whether spaces around a value mean nothing
    _proven: list[Piece] | None = None

    def read_forms(self, changed: list[Piece]) -> None:
        """Gives each file its `form`."""
        raise NotImplementedError

    def arrange(self) -> dict[str, Leaf]:
        """Finds the columns that the forms add up to."""
        raise NotImplementedError

    def raw(self, pieces: list[Piece], *, sampling: bool = False) -> str:
        """A query for the values as text, the partitions and FILE_INDEX."""
        raise NotImplementedError

    def outputs(self) -> dict[str, str]:
        """SQL for each column by its name, made with `typed`."""
        raise NotImplementedError

    def mend(self, error: QueryError, pieces: list[Piece]) -> bool:
        """Like `reconsider`, for an error of DuckDB's reader."""
        raise NotImplementedError

    def condition(self) -> str:
        return "true"

    def study(self, changed: list[Piece], known_schema: str | None) -> None:
        self.find_partitions()
        self.read_forms(changed)
        self.leaves = self.arrange()
        menus = {key: leaf.menu for key, leaf in self.leaves.items()}
        self.evidence = Evidence(self.session, self.files, menus, self.padded)
        self.adds_filename = self.lacks_filename(self.outputs())
        self._sample(changed)
        if changed != self.whole and digest(self.schema()) != known_schema:
            self._sample(self.whole)
        self._settle_doubts()

    def schema(self) -> object:
        # Text of one form says nothing for another: all the files have to be tried on that.
        readings = {key: self.chosen(key) for key in self.leaves}
        casts = [
            (key, one.parsed("v"), one.type == "VARCHAR" and one.pattern) for key, one in readings.items()
        ]
        return [list(self.outputs()), casts, self.partitions]

    def chosen(self, key: str) -> Reading:
        return self.evidence.reading(key)

    def typed(self, key: str, text: str, parsed: str | None = None) -> str:
        reading = self.evidence.reading(key)
        if reading is TEXT:
            return text
        parsed = parsed or reading.parsed(text)
        value = parsed if self.chosen(key) is reading else text
        misfit = literal(f"column {self.leaves[key].name} has a value that is not {reading.type}")
        fits = reading.test(text, parsed, padded=self.padded)
        return f"CASE WHEN {fits} THEN {value} ELSE error({misfit}) END"

    def parsed_name(self, key: str) -> str:
        """A column of `raw` that is cast once, for its guard and for its value."""
        return f"{self.leaves[key].sql}_parsed"

    def rows(self, pieces: list[Piece], *, indexed: bool = False) -> str:
        outputs = self.outputs()
        spelling = {name.lower(): name for name in outputs}
        if name := self.filename_column() or (self.adds_filename and "filename"):
            outputs[name] = f"[{literals(file.path for file in self.files)}][{FILE_INDEX} + 1]"
        for partition in self.partitions:
            outputs[spelling.get(partition.name.lower(), partition.name)] = identifier(partition.name)
        if FILE_INDEX in spelling:
            raise OndatraError(
                f"{self.files[0].path} has a column {FILE_INDEX}, a name that is reserved.", "Rename it."
            )
        if indexed:
            outputs[FILE_INDEX] = FILE_INDEX
        casts = "".join(
            f", {self.evidence.reading(key).parsed(leaf.sql)} AS {self.parsed_name(key)}"
            for key, leaf in self.leaves.items()
            if leaf.sql.isidentifier() and self.evidence.reading(key) is not TEXT
        )
        columns = ", ".join(f"{_fenced(value)} AS {identifier(name)}" for name, value in outputs.items())
        return f"(SELECT {columns} FROM (SELECT *{casts} FROM ({self.raw(pieces)})) WHERE {self.condition()})"

    def reconsider(self, error: QueryError, pieces: list[Piece]) -> bool:
        # Any error may come of a type that the sample chose, even one in binding the user's query.
        if self.mend(error, pieces):
            return True
        if pieces is self._proven:
            return False
        before = self.copies.written, self._ranks()
        self._prove(pieces, list(self.leaves))
        self._proven = pieces
        self._settle_doubts()
        return (self.copies.written, self._ranks()) != before

    def path_of(self, piece: Piece, heading: bytes = b"") -> str:
        """The file itself, or a copy of just the lines to read."""
        if piece.key in self.copies.paths:
            return self.copies.paths[piece.key]
        if not piece.start and not piece.file.is_growing:
            return piece.file.path
        return self.copies.write(piece, _lines(piece, heading))

    def piece_at(self, path: str, pieces: list[Piece]) -> Piece | None:
        return next((one for one in pieces if self.copies.paths.get(one.key, one.file.path) == path), None)

    def query(self, select: str, pieces: list[Piece], rest: str = "", *, sampling: bool = False) -> list[Row]:
        while True:
            try:
                return self.session.rows(
                    f"SELECT {select} FROM ({self.raw(pieces, sampling=sampling)}) {rest}"
                )
            except QueryError as error:
                if not self.mend(error, pieces):
                    raise

    def _ranks(self) -> list[int]:
        return [self.evidence.rank(key) for key in self.leaves]

    def _sample(self, pieces: list[Piece]) -> None:
        pieces = [piece for piece in pieces if piece.size]
        if not pieces or not self.leaves:
            return
        wanted = sum(piece.size for piece in pieces) // _BYTES_PER_SAMPLED_VALUE // len(self.leaves)
        limit = min(max(wanted, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
        select = ", ".join([FILE_INDEX, *(leaf.sql for leaf in self.leaves.values())])
        by_file = defaultdict(list)
        # The last files are the last to leave a glob, and their evidence with them.
        for index, *values in self.query(select, pieces[-_SAMPLED_PIECES:], f"LIMIT {limit}", sampling=True):
            by_file[index].append(values)
        columns = {index: list(zip(*rows, strict=True)) for index, rows in by_file.items()}
        for place, (key, leaf) in enumerate(self.leaves.items()):
            samples = [(self.files[index], _texts(found[place], leaf)) for index, found in columns.items()]
            self._learn(key, samples, self.evidence.reading(key))

    def _prove(self, pieces: list[Piece], keys: list[str]) -> None:
        """Reads every value of some columns, until their readings fit."""
        while keys := [key for key in keys if self.evidence.reading(key) is not TEXT]:
            misfits = [self._misfit(key) for key in keys]
            extremes = ", ".join(
                f"[min({sql}), max({sql}), arg_max({sql}, strlen({sql}))]" for sql in misfits
            )
            found = self.query(f"{FILE_INDEX}, {extremes}", pieces, "GROUP BY 1")
            unproven = []
            for place, key in enumerate(keys, 1):
                samples = [(self.files[row[0]], row[place]) for row in found if row[place][0] is not None]
                rank = self.evidence.rank(key)
                for file, _ in samples:
                    self.evidence.rule_out(file, key, rank)
                if samples:
                    self._learn(key, samples, self.leaves[key].menu[rank])
                    unproven.append(key)
            keys = unproven

    def _misfit(self, key: str) -> str:
        leaf, reading = self.leaves[key], self.evidence.reading(key)
        text = "v" if leaf.is_list else leaf.sql
        fits = reading.test(text, reading.parsed(text), padded=self.padded)
        if leaf.is_list:
            return f"list_filter({leaf.sql}, lambda v: NOT {fits})[1]"
        return f"CASE WHEN NOT {fits} THEN {text} END"

    def _learn(self, key: str, samples: list[tuple[File, set[str]]], before: Reading) -> None:
        """Points out the value that made a column text, or a few words among numbers, such as n/a."""
        self.evidence.learn(key, samples)
        leaf, now = self.leaves[key], self.evidence.reading(key)
        if now.type != "VARCHAR" or now.doubt or now is EMPTY or len(leaf.menu) == 1:
            return
        files = {value: file for file, found in samples for value in self.evidence.filled(found)}
        if before.type != "VARCHAR":
            value = next((one for one in sorted(files) if not self.evidence.fit(before, {one})), min(files))
        else:
            words = [one for one in files if not _is_number(one)] if self.padded else []
            if not 0 < 2 * len(words) <= len(files):
                return
            value = min(words)
        self.notes[key] = f"column {leaf.name} is text: {files[value].path} has {value[:40]!r} in it"

    def _doubtful(self) -> list[str]:
        readings = {key: self.chosen(key) for key in self.leaves}
        harmless = ("",) if any(one.has_decimal_comma for one in readings.values()) else ("", POINT_DOUBT)
        return [key for key, reading in readings.items() if reading.doubt not in harmless]

    def _settle_doubts(self) -> None:
        """A value anywhere in the files may settle a doubt, so all are read before it is reported."""
        proven: list[str] = []
        while doubtful := self._doubtful():
            if doubtful[0] in proven:
                raise self._ambiguity(doubtful[0])
            self._prove(self.whole, doubtful)
            proven += doubtful

    def _ambiguity(self, key: str) -> OndatraError:
        leaf, doubt = self.leaves[key], self.evidence.reading(key).doubt
        values = leaf.sql if leaf.is_list else f"[{leaf.sql}]"
        telling = f"list_filter({values}, lambda v: regexp_matches(v, '[0-9][-/.,][0-9]'))[1]"
        index, value = self.query(
            f"{FILE_INDEX}, {telling} AS found", self.whole, "WHERE found <> '' LIMIT 1"
        )[0]
        path = self.files[index].path
        where = content.place(path, content.line_with(path, value))
        message = f"{where}: {value!r} in column {leaf.name} {doubt}."
        if doubt in (COMMA_DOUBT, POINT_DOUBT):
            fix = "decimal_separator = ',' (1,500 is one and a half) or decimal_separator = '.' (it is 1500)"
        else:
            day, _, clock = value.strip().partition(" ")
            mark, year = re.sub(r"\d", "", day)[0], "%Y" if day[-4:].isdigit() else "%y"
            rest = ":%M:%S" if clock.count(":") > 1 else ":%M"
            ending = "" if not clock else f" %I{rest} %p" if clock.endswith("M") else f" %H{rest}"
            option = "timestampformat" if clock else "dateformat"
            fix = f"{option} = '{mark.join(('%d', '%m', year))}{ending}', in the order that the file has"
        hint = f"Say which, in {self.scan.function}: {fix}."
        if self.scan.function == "read_csv":
            hint += f" To keep it as text: types = {{{literal(leaf.name)}: 'VARCHAR'}}."
        return OndatraError(message, hint)


def _fenced(value: str) -> str:
    """DuckDB moves no filter below a call of error(). Types must not depend on the rows that one drops."""
    is_guard = value.endswith("') END")
    return value if is_guard else f"CASE WHEN {FILE_INDEX} >= 0 THEN {value} ELSE error('') END"


def _texts(values: tuple[object, ...], leaf: Leaf) -> set[str]:
    flat = (one for value in values if isinstance(value, list) for one in value) if leaf.is_list else values
    return {value for value in flat if isinstance(value, str)}


def _lines(piece: Piece, heading: bytes) -> Iterator[bytes]:
    yield heading
    with content.opened(piece.file.path) as file:
        file.seek(max(piece.start - 1, 0))
        if piece.start and file.read(1) != b"\n":
            file.readline()  # the end of the last old line, which had none
        yield from content.blocks(file, piece.file.size - file.tell())


def unique_names(names: list[str]) -> list[str]:
    """A name that is taken, in any letter case, gets a number, as in DuckDB."""
    unique: dict[str, str] = {}
    repeats: dict[str, int] = defaultdict(int)
    for name in names:
        free = name
        while free.lower() in unique:
            repeats[name.lower()] += 1
            free = f"{name}_{repeats[name.lower()]}"
        unique[free.lower()] = free
    return list(unique.values())


def refuse_width(path: str, width: int) -> None:
    if width > MOST_COLUMNS:
        raise OndatraError(
            f"{path} has {width:,} columns, over the limit of {MOST_COLUMNS:,}.",
            "Check that it holds one record on each line.",
        )
