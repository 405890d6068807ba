"""Pushes to MySQL and MariaDB, where every change of a table's columns or key commits by itself."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from typing import Self

from pymysql.constants import CLIENT
from pymysql.cursors import SSCursor

from ondatra_sched.connections.endpoint import LOCK_SECONDS
from ondatra_sched.connections.mysql import MySQLServer
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.outputs.push.column_types import TEXT, ZONED, refusing
from ondatra_sched.pipeline.outputs.push.target import BATCH_ROWS, RECORDS, STAGE, HeldTable, Rows, Target
from ondatra_sched.sql.quoting import identifier, identifiers, literal
from ondatra_sched.warehouse.script import stream
from ondatra_sched.warehouse.session import Column, Row, Session

_STORED = {ZONED: "TIMESTAMP", "INTERVAL": TEXT, "UUID": TEXT, "JSON": TEXT}
_DECLARED = {
    TEXT: "LONGTEXT CHARACTER SET utf8mb4",
    "BLOB": "LONGBLOB",
    "TIME": "TIME(6)",
    "TIMESTAMP": "DATETIME(6)",
}
_HELD = {
    r"tinyint\(1\)": "BOOLEAN",
    r"(tiny|small|medium)int(\(\d+\))?": "SMALLINT",
    r"int(\(\d+\))?( unsigned)?": "INTEGER",
    r"bigint(\(\d+\))?( unsigned)?": "BIGINT",
    r"float.*|double\(.*": "FLOAT",
    r"double": "DOUBLE",
    r"varchar.*|\w*text": TEXT,
    r"varbinary.*|\w*blob": "BLOB",
    r"date": "DATE",
    r"time\(6\)": "TIME",
    r"(datetime|timestamp)\(6\)": "TIMESTAMP",
    r"(datetime|timestamp)(\(\d\))?": "TIMESTAMP_S",
}
_MARK = "[pushed by ondatra-sched]"
_KEY_CHARACTERS = 700  # for all the texts of a key, which InnoDB limits to 3,072 bytes
_STATEMENT_CHARACTERS = 250_000


class MySQLTarget(Target):
    @classmethod
    @contextmanager
    def opened(
        cls, endpoint: MySQLServer, session: Session, folder: str, schema: str, name: str, *, write: bool
    ) -> Iterator[Self]:
        if not (schema or endpoint.database):
            raise OndatraError("no database is named.", "Name one in the url, or before the table's name.")
        with endpoint.connect(client_flag=CLIENT.FOUND_ROWS) as connection:
            target = cls(connection, session, folder, schema or endpoint.database, name)
            # With autocommit off, a new transaction begins after each statement that commits by itself.
            target.execute(
                "SET autocommit = 0, "
                "sql_mode = concat(@@sql_mode, ',ANSI_QUOTES,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO')"
            )
            if write:
                target._prepare()
            yield target
            connection.commit()

    def _prepare(self) -> None:
        if self.query(f"SELECT get_lock('{digest(RECORDS, self.table)}', {LOCK_SECONDS})") != [(1,)]:
            raise OndatraError("another push to it is under way.", "The next run tries again.")
        if not self.held(RECORDS):
            where = f"WHERE schema_name = {literal(self.schema)}"
            if not self.query(f"SELECT 1 FROM information_schema.schemata {where}"):
                self.execute(f"CREATE DATABASE {identifier(self.schema)}")
            self.execute(
                f"CREATE TABLE {self.records} (table_name VARCHAR(64) PRIMARY KEY, state LONGTEXT) "
                f"ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {self._exact_collation}"
            )

    @cached_property
    def _exact_collation(self) -> str:
        """Return the collation that tells apart case, accents and trailing spaces."""
        return "utf8mb4_nopad_bin" if "MariaDB" in self.connection.get_server_info() else "utf8mb4_0900_bin"

    def stored_type(self, portable_type: str) -> str:
        return _STORED.get(portable_type, portable_type)

    def declared_type(self, stored_type: str) -> str:
        return _DECLARED.get(stored_type, stored_type)

    def stored_value(self, value: str, column: Column) -> str:
        if column.type != "DOUBLE":
            return value
        plain = f"CASE WHEN {value} = 0 THEN 0 ELSE {value} END"  # there is no -0.0
        return refusing(plain, f"NOT isfinite({value})", column.name, "NaN or infinity")

    def held(self, name: str = "") -> HeldTable | None:
        where = self._where(name or self.name)
        found = self.query(f"SELECT engine, table_comment FROM information_schema.tables {where}")
        if not found:
            return None
        if found[0][0] != "InnoDB":
            raise OndatraError(
                "it is there already, and is not an InnoDB table, so it has no transactions.",
                "Push to another name.",
            )
        columns = self.query(
            f"SELECT column_name, column_type FROM information_schema.columns {where} "
            "ORDER BY ordinal_position"
        )
        key = self.query(
            f"SELECT column_name FROM information_schema.statistics {where} AND index_name = 'PRIMARY' "
            "ORDER BY seq_in_index"
        )
        typed = [Column(column, _held_type(declared)) for column, declared in columns]
        return HeldTable(typed, [column for (column,) in key], _MARK in found[0][1])

    def _where(self, name: str) -> str:
        return f"WHERE table_schema = {literal(self.schema)} AND table_name = {literal(name)}"

    def mark(self) -> None:
        ((comment,),) = self.query(
            f"SELECT table_comment FROM information_schema.tables {self._where(self.name)}"
        )
        if _MARK not in comment:
            self.execute(f"ALTER TABLE {self.table} COMMENT = {literal(f'{comment} {_MARK}'.strip())}")

    def create(self, rows: Rows, key: Sequence[str]) -> None:
        draft = identifier(self.schema, f"_ondatra_draft_{digest(self.name)}")
        parts = self._keyed_definitions(rows.columns, key) + [f"PRIMARY KEY ({identifiers(key)})"] * bool(key)
        self.execute(f"DROP TABLE IF EXISTS {draft}")
        self.execute(f"CREATE TABLE {draft} ({', '.join(parts)}) ENGINE = InnoDB COMMENT = '{_MARK}'")
        # InnoDB stores rows in the order of the key.
        self.load(
            draft, rows._replace(query=f"FROM ({rows.query}) ORDER BY {identifiers(key)}") if key else rows
        )
        self.execute(f"RENAME TABLE {draft} TO {self.table}")

    def _keyed_definitions(self, columns: Sequence[Column], key: Sequence[str]) -> list[str]:
        """Return column definitions, in which the texts and blobs of the key have a length."""
        size = _KEY_CHARACTERS // max(len(key), 1)
        sized = {
            TEXT: f"VARCHAR({size}) CHARACTER SET utf8mb4 COLLATE {self._exact_collation}",
            "BLOB": f"VARBINARY({size})",
        }
        return self.definitions(
            [Column(name, sized.get(kind, kind) if name in key else kind) for name, kind in columns]
        )

    def widen(self, columns: Sequence[Column]) -> None:
        held = self.held()
        changes = self._keyed_definitions(columns, held.key if held else ())
        self.execute(f"ALTER TABLE {self.table} {', '.join(f'MODIFY {change}' for change in changes)}")

    def set_key(self, key: Sequence[str]) -> None:
        held = self.held()
        assert held
        # MODIFY also takes NOT NULL from the columns of the old key.
        columns = [column for column in held.columns if column.name in (key or held.key)]
        changes = [f"MODIFY {change}" for change in self._keyed_definitions(columns, key)]
        changes.append(f"ADD PRIMARY KEY ({identifiers(key)})" if key else "DROP PRIMARY KEY")
        self.execute(f"ALTER TABLE {self.table} {', '.join(changes)}")

    def load(self, table: str, rows: Rows) -> None:
        """Insert rows that DuckDB has spelt as SQL. LOAD DATA LOCAL would turn errors into warnings."""
        values = ", ".join(f"coalesce({_as_literal(column)}, 'NULL')" for column in rows.columns)
        batches = stream(self.session, f"SELECT '(' || concat_ws(',', {values}) || ')' FROM ({rows.query})")
        start = f"INSERT INTO {table} ({identifiers(rows.names)}) VALUES "
        waiting: list[str] = []
        size = 0
        for (row,) in chain.from_iterable(islice(batches, 1, None)):
            waiting.append(row)
            size += len(row)
            if size > _STATEMENT_CHARACTERS:
                self.execute(start + ",".join(waiting))
                waiting, size = [], 0
        if waiting:
            self.execute(start + ",".join(waiting))

    def text_rows(self, columns: Sequence[Column]) -> Iterator[Sequence[Row]]:
        values = ", ".join(
            f"hex({identifier(name)})" if kind == "BLOB" else f"CAST({identifier(name)} AS CHAR)"
            for name, kind in columns
        )
        with self.connection.cursor(SSCursor) as cursor:
            cursor.execute(f"SELECT {values} FROM {self.table}")
            while batch := cursor.fetchmany(BATCH_ROWS):
                yield batch

    def row_text(self, names: Sequence[str]) -> str:
        values = ", ".join(f"coalesce(hex(CAST({identifier(name)} AS BINARY)), '-')" for name in names)
        return f"sha2(concat_ws(',', {values}), 256)"

    def delete(self, condition: str) -> int:
        # Only in this form does MariaDB turn a subquery into a join.
        return self.execute(f"DELETE {self.table} FROM {self.table} WHERE {condition}")

    def update(self, names: Sequence[str], same_key: str) -> int:
        values = ", ".join(f"held.{name} = {STAGE}.{name}" for name in map(identifier, names))
        return self.execute(f"UPDATE {STAGE} STRAIGHT_JOIN {self.table} AS held ON {same_key} SET {values}")

    def renew_stage(self, query: str) -> None:
        self.connection.select_db(self.schema)
        self.execute(f"DROP TEMPORARY TABLE IF EXISTS {STAGE}")
        self.execute(f"CREATE TEMPORARY TABLE {STAGE} AS {query}")


def _held_type(declared: str) -> str:
    if found := re.fullmatch(r"decimal\((\d+),(\d+)\)", declared):
        return f"DECIMAL({found[1]},{found[2]})" if int(found[1]) <= 38 else ""
    return next((kind for pattern, kind in _HELD.items() if re.fullmatch(pattern, declared)), "")


def _as_literal(column: Column) -> str:
    value = identifier(column.name)
    if column.type == "BLOB":
        return f"'X''' || hex({value}) || ''''"
    if column.type == "BOOLEAN":
        return f"CAST({value} AS VARCHAR)"
    return f"'''' || replace(CAST({value} AS VARCHAR), '''', '''''') || ''''"
