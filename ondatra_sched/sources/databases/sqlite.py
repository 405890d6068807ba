"""Finds and fetches the changed rows of SQLite tables. A block's checksum is a hash of its rows' values."""

import marshal
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from ondatra_sched.connections.sqlite import SQLiteFile
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases.database import (
    BLOCKS,
    Field,
    Path,
    Rows,
    Snapshot,
    Table,
    Wants,
    pick,
)
from ondatra_sched.sources.databases.file_database import FileDatabase
from ondatra_sched.sources.databases.spool import ESCAPES, NULL, UNESCAPED, write_spool
from ondatra_sched.sql.quoting import identifier

_BATCH_ROWS = 256
_ESCAPING = str.maketrans(ESCAPES)
_CLOCK = ("date", "time", "julianday", "unixepoch", "strftime", "current_", "random")  # how such names start
# By a word in the declared type, as SQLite's own affinities are. It counts where the values leave a choice.
_DECLARED = {"INT": "integer", "BOOL": "integer", "BLOB": "blob"} | dict.fromkeys(
    ("REAL", "FLOA", "DOUB", "NUM", "DEC"), "real"
)


class SQLiteDatabase(FileDatabase):
    endpoint: SQLiteFile

    @contextmanager
    def snapshot(self, paths: Sequence[Path]) -> Iterator[Snapshot]:
        with self.endpoint.transaction(write=False) as connection, self._interrupted_by(connection.interrupt):
            yield _Snapshot(connection)


class _Snapshot(Snapshot):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def table(self, path: Path, wants: Wants) -> Table:
        rows = self._connection.execute(
            "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
        )
        name, kind = pick(path, [("main", row[0], True, row) for row in rows])
        return _Table(self._connection, name, kind == "view", wants)

    @contextmanager
    def confined(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if not self._connection.in_transaction:
                raise
            raise OndatraError(f"{str(error).partition(' with text ')[0]}.") from None


class _Table(Table):
    def __init__(self, connection: sqlite3.Connection, name: str, is_view: bool, wants: Wants) -> None:
        self._connection = connection
        self._name = identifier(name)
        columns = connection.execute("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1", [name])
        declared = dict(columns.fetchall())
        self.names = list(declared)
        self._declared = {name: kind.upper() for name, kind in declared.items() if wants(name)}
        self._values = "".join(f", t.{identifier(name)}" for name in self._declared)
        self.is_volatile = is_view and self._calls_the_clock()
        self._block = "0" if is_view or not self._has_rowid() else f"(_rowid_ >> 8) & {BLOCKS - 1}"
        self.recipe = self._declared

    def checksums(self) -> dict[int, object] | None:
        if self._block == "0":
            return None
        hashes: dict[int, Any] = defaultdict(sha256)
        cursor = self._connection.execute(
            f"SELECT {self._block}{self._values} FROM {self._name} AS t ORDER BY _rowid_"
        )
        for block, rows in groupby(cursor, itemgetter(0)):
            while batch := list(islice(rows, _BATCH_ROWS)):
                hashes[block].update(marshal.dumps(batch, 2))  # later formats depend on reference counts
        return {block: found.digest() for block, found in hashes.items()}

    def fields(self) -> list[Field]:
        """Any column may hold any kind of value, so the values decide."""
        measures = ", ".join(
            f"group_concat(DISTINCT CASE WHEN typeof({value}) = 'integer' AND {value} + 0.0 <> {value} "
            f"THEN 'long' ELSE typeof({value}) END)"
            for value in map(identifier, self._declared)
        )
        found = (
            self._connection.execute(f"SELECT {measures} FROM {self._name}").fetchone() if measures else ()
        )
        return [
            _field(name, declared, set((kinds or "null").split(",")) - {"null"})
            for (name, declared), kinds in zip(self._declared.items(), found, strict=True)
        ]

    def save(self, fields: Sequence[Field], blocks: Collection[int] | None, file: str) -> Rows:
        where = "" if blocks is None else f" WHERE {self._block} IN ({', '.join(map(str, blocks))})"
        cursor = self._connection.execute(f"SELECT {self._block}{self._values} FROM {self._name} AS t{where}")
        spellings: list[Callable[[object], str]] = [
            str,
            *(_hex if field.type == "BLOB" else _text for field in fields),
        ]

        def lines() -> Iterator[bytes]:
            while rows := cursor.fetchmany(_BATCH_ROWS):
                columns = [
                    map(spell, values)
                    for spell, values in zip(spellings, zip(*rows, strict=True), strict=True)
                ]
                yield from [("\t".join(row) + "\n").encode() for row in zip(*columns, strict=True)]

        return write_spool(file, len(fields), lines(), is_whole=self._block == "0")

    def _has_rowid(self) -> bool:
        try:
            self._connection.execute(f"SELECT _rowid_ FROM {self._name} LIMIT 0")
        except sqlite3.OperationalError:
            return False
        return "_rowid_" not in map(str.lower, self.names)

    def _calls_the_clock(self) -> bool:
        called = []

        def record(action: int, _: str | None, name: str | None, *__: object) -> int:
            if action == sqlite3.SQLITE_FUNCTION and name:
                called.append(name.lower())
            return sqlite3.SQLITE_OK

        self._connection.set_authorizer(record)
        try:
            self._connection.execute(f"SELECT * FROM {self._name} LIMIT 0")
        finally:
            self._connection.set_authorizer(None)
        return any(name.startswith(_CLOCK) for name in called)


def _field(name: str, declared: str, kinds: set[str]) -> Field:
    """Returns the field for a column with these kinds of value. A `long` is too large for a DOUBLE."""
    usual = next((kind for word, kind in _DECLARED.items() if word in declared), "text")
    kinds = kinds or {usual}
    if "blob" in kinds:
        return Field(name, "BLOB", convert="unhex({})")
    if kinds <= {"integer", "long"} and (usual != "real" or "long" in kinds):
        return Field(name, "BIGINT")
    if kinds <= {"integer", "real"}:
        return Field(name, "DOUBLE")
    why = "no one type of number holds all its values" if kinds != {"text"} else ""
    return Field(name, "VARCHAR", convert=UNESCAPED, why_text=why)


def _text(value: object) -> str:
    if type(value) is str:
        return value if value.isprintable() and "\\" not in value else value.translate(_ESCAPING)
    return NULL if value is None else repr(value)


def _hex(value: object) -> str:
    if value is None:
        return NULL
    return (value if isinstance(value, bytes) else str(value).encode()).hex()
