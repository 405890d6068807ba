"""Pushes to PostgreSQL, where the rows, the columns and the record all change in one transaction."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from ondatra_sched.connections.postgres import PostgresServer
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.outputs.push.column_types import TEXT, ZONED, in_utc
from ondatra_sched.pipeline.outputs.push.postgres_views import views_set_aside
from ondatra_sched.pipeline.outputs.push.target import BATCH_ROWS, RECORDS, STAGE, HeldTable, Rows, Target
from ondatra_sched.sql.quoting import identifier, identifiers, literal
from ondatra_sched.warehouse.session import Column, Row, Session

_DECLARED = {"DOUBLE": "double precision", "BLOB": "bytea", TEXT: "text"}
_HELD = {
    **{name.lower(): name for name in ("BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "DATE", "INTERVAL")},
    **{name.lower(): name for name in ("UUID", "JSON", ZONED)},
    **{declared: stored for stored, declared in _DECLARED.items()},
    "real": "FLOAT",
    "numeric": "DOUBLE",  # with no size, it holds any float
    "character varying": TEXT,
    "time without time zone": "TIME",
    "timestamp without time zone": "TIMESTAMP",
}
_LONGEST_NAME = 63  # in bytes; the server would cut a longer one short
_CHUNK_BYTES = 1 << 17


class PostgresTarget(Target):
    @classmethod
    @contextmanager
    def opened(
        cls, endpoint: PostgresServer, session: Session, folder: str, schema: str, name: str, *, write: bool
    ) -> Iterator[Self]:
        with endpoint.transaction(write=write) as connection:
            schema = schema or connection.execute("SELECT current_schema()").fetchall()[0][0] or "public"
            _check_names([schema, name])
            target = cls(connection, session, folder, schema, name)
            if write:
                target._prepare()
            yield target

    def _prepare(self) -> None:
        self.execute(f"SELECT pg_advisory_xact_lock({int(digest(RECORDS, self.table)[:15], 16)})")
        if not self.held(RECORDS):
            # IF NOT EXISTS would need the right to create schemas.
            if not self.query(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(self.schema)}"):
                self.execute(f"CREATE SCHEMA {identifier(self.schema)}")
            # A regclass names this very table, and a dump restores it by name.
            self.execute(
                f"CREATE TABLE {self.records} (table_name text PRIMARY KEY, state text, relation regclass)"
            )

    def stored_type(self, portable_type: str) -> str:
        return portable_type

    def declared_type(self, stored_type: str) -> str:
        return _DECLARED.get(stored_type, stored_type)

    def held(self, name: str = "") -> HeldTable | None:
        found = self.query(
            "SELECT c.oid, relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            f"WHERE nspname = {literal(self.schema)} AND relname = {literal(name or self.name)}"
        )
        if not found:
            return None
        oid, kind = found[0]
        if kind not in ("r", "p"):
            raise OndatraError("it is there already, and is not a table.", "Push to another name.")
        columns = self.query(
            "SELECT attname, format_type(atttypid, atttypmod), array_position(conkey, attnum) "
            "FROM pg_attribute LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p' "
            f"WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        key = [column[0] for column in sorted((c for c in columns if c[2]), key=lambda column: column[2])]
        marks = f"SELECT 1 FROM {self.records} WHERE relation = {oid} AND table_name = {literal(self.name)}"
        is_marked = bool(not name and self.held(RECORDS) and self.query(marks))
        return HeldTable([Column(column[0], _held_type(column[1])) for column in columns], key, is_marked)

    def mark(self) -> None:
        where = f"WHERE table_name = {literal(self.name)}"
        self.execute(f"UPDATE {self.records} SET relation = {literal(self.table)}::regclass {where}")

    def definitions(self, columns: Sequence[Column]) -> list[str]:
        _check_names([column.name for column in columns])
        return super().definitions(columns)

    def create(self, rows: Rows, key: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE {self.table} ({', '.join(self.definitions(rows.columns))})")
        self.load(self.table, rows)
        if key:  # an index is built faster than it is kept up
            self.set_key(key)

    def widen(self, columns: Sequence[Column]) -> None:
        held = self.held()
        flags = {name for name, kind in (held.columns if held else ()) if kind == "BOOLEAN"}
        changes = []
        for name, kind in columns:
            value = identifier(name) + "::integer" * (name in flags and kind != TEXT)
            declared = self.declared_type(kind)
            changes.append(f"ALTER COLUMN {identifier(name)} TYPE {declared} USING {value}::{declared}")
        with views_set_aside(self, [column.name for column in columns]):
            self.execute(f"ALTER TABLE {self.table} {', '.join(changes)}")

    def set_key(self, key: Sequence[str]) -> None:
        if key:
            self.execute(f"ALTER TABLE {self.table} ADD PRIMARY KEY ({identifiers(key)})")
            return
        held = self.held()
        ((constraint,),) = self.query(
            f"SELECT conname FROM pg_constraint WHERE conrelid = {literal(self.table)}::regclass "
            "AND contype = 'p'"
        )
        self.execute(f"ALTER TABLE {self.table} DROP CONSTRAINT {identifier(constraint)}")
        for name in held.key if held else ():
            self.execute(f"ALTER TABLE {self.table} ALTER COLUMN {identifier(name)} DROP NOT NULL")

    def load(self, table: str, rows: Rows) -> None:
        path = os.path.join(self.folder, "rows.csv")
        values = ", ".join(f"{_as_input(column)} AS {identifier(column.name)}" for column in rows.columns)
        # A line that is only \. would end the data.
        quoting = ", FORCE_QUOTE *" if len(rows.columns) == 1 else ""
        self.session.run(
            f"COPY (SELECT {values} FROM ({rows.query})) TO {literal(path)} "
            f"(FORMAT csv, HEADER false{quoting})"
        )
        statement = f"COPY {table} ({identifiers(rows.names)}) FROM STDIN (FORMAT csv)"
        with open(path, "rb") as file, self.connection.cursor().copy(statement) as copy:
            while chunk := file.read(_CHUNK_BYTES):
                copy.write(chunk)
        os.unlink(path)

    def text_rows(self, columns: Sequence[Column]) -> Iterator[Sequence[Row]]:
        with self.connection.cursor("_ondatra_rows") as cursor:
            cursor.execute(f"SELECT {', '.join(map(_as_output, columns))} FROM {self.table}")
            while batch := cursor.fetchmany(BATCH_ROWS):
                yield batch

    def row_text(self, names: Sequence[str]) -> str:
        return f'(ROW({identifiers(names)})::text COLLATE "C")'

    def renew_stage(self, query: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS pg_temp.{STAGE}")
        self.execute(f"CREATE TEMP TABLE {STAGE} ON COMMIT DROP AS {query}")

    def stage(self, rows: Rows) -> None:
        super().stage(rows)
        self.execute(f"ANALYZE {STAGE}")  # or the planner may scan the table and not use its key


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if len(name.encode()) > _LONGEST_NAME:
            raise OndatraError(
                f"the name {name} is longer than PostgreSQL's {_LONGEST_NAME} bytes.",
                "Give it a shorter one.",
            )


def _held_type(declared: str) -> str:
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", declared):
        return f"DECIMAL({found[1]},{found[2]})" if int(found[2]) <= int(found[1]) <= 38 else ""
    if re.match(r"timestamp\([0-5]\)", declared):
        return "TIMESTAMP_S"
    return _HELD.get(re.sub(r"(?<=varying)\(\d+\)|\(6\)", "", declared), "")


def _as_input(column: Column) -> str:
    """Return DuckDB's SQL for a value in the form that PostgreSQL reads."""
    value = identifier(column.name)
    if column.type == "BLOB":
        return f"'\\x' || hex({value})"
    if column.type not in ("DATE", "TIMESTAMP", ZONED):
        return value
    value = in_utc(value) if column.type == ZONED else value  # the transaction's zone is UTC
    text = f"CAST({value} AS VARCHAR)"
    is_ancient = f"{value} < '0001-01-01' AND isfinite({value})"
    return f"CASE WHEN {is_ancient} THEN replace({text}, ' (BC)', '') || ' BC' ELSE {text} END"


def _as_output(column: Column) -> str:
    """Return PostgreSQL's SQL for a value in the form that DuckDB reads."""
    value = identifier(column.name)
    if column.type == "BLOB":
        return f"encode({value}, 'hex')"
    if column.type == "INTERVAL":
        return f"replace({value}::text, '+', '')"
    if column.type in ("DATE", "TIMESTAMP", ZONED):
        moved = f"regexp_replace({value}::text, '^(\\S+)(.*) BC$', '\\1 (BC)\\2')"
        return f"CASE WHEN {value} < '0001-01-01' THEN {moved} ELSE {value}::text END"
    return f"{value}::text"
