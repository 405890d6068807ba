"""Finds and fetches the changed rows of MySQL and MariaDB tables.

These servers show no row versions, so a block's checksum is a sum of hashes of its rows' values.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pymysql
from pymysql.cursors import SSCursor

from ondatra_sched.connections.mysql import MySQLConnection, MySQLServer, quoted
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases.database import (
    BLOCKS,
    Database,
    Field,
    Outdated,
    Path,
    Rows,
    Snapshot,
    Table,
    Wants,
    pick,
)
from ondatra_sched.sources.databases.mysql_types import INTEGERS, MySQLColumn, field_of, line_of, measures_of
from ondatra_sched.sources.databases.spool import write_spool

_KEYS = 256  # neighbouring keys share a block, so that new rows touch few
_START_AGAIN = (1213, 1412)  # a deadlock; "table definition has changed"
_ENDS_THE_SNAPSHOT = (1053, 1205, 1317, 1927)  # a shutdown, a lock's timeout, a KILL
_CLIENT_ERRORS = range(2000, 3000)
_TABLES = """SELECT table_schema, table_name, table_schema = database(), engine = 'InnoDB'
    FROM information_schema.tables WHERE lower(table_schema) IN %s"""
_COLUMNS = """SELECT column_name, data_type, column_type, numeric_precision, numeric_scale,
        column_key = 'PRI', extra LIKE 'VIRTUAL%%'
    FROM information_schema.columns WHERE table_schema = %s AND table_name = %s
        AND CAST(table_name AS BINARY) = CAST(%s AS BINARY) ORDER BY ordinal_position"""


class _Relation(NamedTuple):
    schema: str
    name: str
    is_innodb: bool


class MySQLDatabase(Database):
    endpoint: MySQLServer
    position_runs_ahead = True

    def position(self, paths: Sequence[Path]) -> str:
        """Only MariaDB has one. DDL that leaves the rows alone may not move it, so the columns count too."""
        with self.endpoint.connect() as connection:
            snapshot = _Snapshot(connection, self.endpoint.database)
            position = snapshot.rows("SHOW GLOBAL STATUS LIKE 'Innodb_lsn_current'")
            if not position or "MariaDB" not in snapshot.rows("SELECT version()")[0][0]:
                return ""
            return digest(position, [(found, snapshot.columns(found)) for found in snapshot.existing(paths)])

    @contextmanager
    def snapshot(self, paths: Sequence[Path]) -> Iterator[Snapshot]:
        with self.endpoint.connect() as connection, self._interrupted_by(lambda: self._kill(connection)):
            snapshot = _Snapshot(connection, self.endpoint.database)
            relations = snapshot.existing(paths)
            connection.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            connection.query("START TRANSACTION READ ONLY")
            # This keeps DDL away and reads no row. The snapshot is taken when the first one is read.
            for relation in relations:
                with suppress(OndatraError), snapshot.confined():  # it is reported with its table
                    snapshot.rows(f"SELECT 1 FROM {quoted(relation.schema, relation.name)} LIMIT 0")
            yield snapshot

    def _kill(self, connection: "MySQLConnection[Any]") -> None:
        with self.endpoint.connect() as other:
            other.query(f"KILL {connection.thread_id()}")  # type: ignore[no-untyped-call]


class _Snapshot(Snapshot):
    def __init__(self, connection: "MySQLConnection[Any]", database: str) -> None:
        self.connection = connection
        self._database = database

    def rows(self, query: str, values: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(query, values)
            return list(cursor.fetchall())

    def existing(self, paths: Sequence[Path]) -> list[_Relation]:
        relations = []
        for path in paths:
            with suppress(OndatraError):
                relations.append(self._find(path))
        return relations

    def columns(self, relation: _Relation) -> list[MySQLColumn]:
        rows = self.rows(_COLUMNS, (relation.schema, relation.name, relation.name))
        return [MySQLColumn._make(v.decode() if isinstance(v, bytes) else v for v in row) for row in rows]

    def table(self, path: Path, wants: Wants) -> Table:
        return _Table(self, self._find(path), wants)

    @contextmanager
    def confined(self) -> Iterator[None]:
        try:
            yield
        except pymysql.DatabaseError as error:
            code = error.args[0]
            if code in _START_AGAIN:
                raise Outdated from None
            if code in _ENDS_THE_SNAPSHOT or code in _CLIENT_ERRORS:
                raise
            raise OndatraError(f"{error.args[-1]}.") from None

    def _find(self, path: Path) -> _Relation:
        if not (path[1:] or self._database):
            raise OndatraError("the url names no database.", "Add it there, or before the table's name.")
        schemas = [(path[0] if path[1:] else self._database).lower()]
        rows = self.rows(f"{_TABLES} AND lower(table_name) = lower(%s)", (schemas, path[-1]))
        rows = rows or self.rows(_TABLES, (schemas,))  # to suggest a name
        return pick(
            path, [(s, name, is_default, _Relation(s, name, inno)) for s, name, is_default, inno in rows]
        )


class _Table(Table):
    def __init__(self, snapshot: _Snapshot, relation: _Relation, wants: Wants) -> None:
        self._snapshot = snapshot
        self._name = quoted(relation.schema, relation.name)
        columns = snapshot.columns(relation)
        self.names = [column.name for column in columns]
        self._columns = [column for column in columns if wants(column.name)]
        self._line = line_of(self._columns)
        # Only InnoDB gives two queries the same rows. A view or a virtual column may depend on the clock.
        self.is_volatile = not relation.is_innodb or any(column.is_virtual for column in self._columns)
        keys = [column for column in columns if column.is_key]
        if self.is_volatile:
            self._block = "0"
        elif keys and keys[0].type in INTEGERS:
            self._block = f"ABS(({quoted(keys[0].name)} DIV {_KEYS}) MOD {BLOCKS})"
        else:
            self._block = f"CRC32({line_of(keys) if keys else self._line}) MOD {BLOCKS}"
        self.recipe = (self._columns, self._block)

    def checksums(self) -> dict[int, object] | None:
        if self.is_volatile:
            return None
        # A sum, since XOR misses a row that is there twice. SHA-2, since a CRC misses swapped values.
        hashed = f"CAST(CONV(LEFT(SHA2({self._line}, 256), 16), 16, 10) AS UNSIGNED)"
        rows = self._snapshot.rows(
            f"SELECT {self._block}, COUNT(*), SUM({hashed}) FROM {self._name} GROUP BY 1"
        )
        if self._snapshot.rows("SHOW WARNINGS LIMIT 1"):
            self._refuse_a_cut_row()
        return {int(block): (count, int(total)) for block, count, total in rows}

    def fields(self) -> list[Field]:
        asked = [measure for column in self._columns for measure in measures_of(column)]
        found = self._snapshot.rows(f"SELECT {', '.join(asked)} FROM {self._name}")[0] if asked else ()
        answers = dict(zip(asked, found, strict=True))
        return [
            field_of(column, [answers[measure] for measure in measures_of(column)])
            for column in self._columns
        ]

    def save(self, fields: Sequence[Field], blocks: Collection[int] | None, file: str) -> Rows:
        where = "" if blocks is None else f" WHERE {self._block} IN ({', '.join(map(str, blocks))})"
        # PyMySQL spends its time on each value, so the server makes one of the whole row.
        query = f"SELECT CAST(CONCAT({self._block}, {self._line}) AS BINARY) FROM {self._name}{where}"
        with self._snapshot.connection.cursor(SSCursor) as cursor:
            cursor.execute(query)
            return write_spool(file, len(fields), _lines(cursor), is_whole=self.is_volatile)

    def _refuse_a_cut_row(self) -> None:
        if self._snapshot.rows(f"SELECT 1 FROM {self._name} WHERE {self._line} IS NULL LIMIT 1"):
            raise _too_long()


def _lines(cursor: SSCursor) -> Iterator[bytes]:
    for (line,) in iter(cursor.fetchone, None):
        if line is None:
            raise _too_long()
        yield line


def _too_long() -> OndatraError:
    """The server gives NULL for a text that passes this limit."""
    return OndatraError(
        "a row, as text, is longer than the server's max_allowed_packet.",
        "Leave its largest column out, or raise that setting.",
    )
