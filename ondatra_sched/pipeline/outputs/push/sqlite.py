"""Pushes to a SQLite file, where the rows, the columns and the record all change in one transaction."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Self

from ondatra_sched.connections.sqlite import SQLiteFile
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.outputs.push.column_types import TEXT, ZONED, refusing
from ondatra_sched.pipeline.outputs.push.target import BATCH_ROWS, STAGE, HeldTable, Rows, Target
from ondatra_sched.sql.quoting import identifier, identifiers, literal
from ondatra_sched.sql.types import is_decimal
from ondatra_sched.warehouse.script import stream
from ondatra_sched.warehouse.session import Column, Row, Session

_STORED = {"INTEGER": "BIGINT", ZONED: "TIMESTAMP", "INTERVAL": TEXT, "UUID": TEXT, "JSON": TEXT}
_DECLARED = {"BIGINT": "INTEGER", "DOUBLE": "REAL", TEXT: "TEXT"}
_AS_TEXT = ("DATE", "TIME", "TIMESTAMP")
# In the order of SQLite's own rules for a column's affinity.
_HELD = {
    "INT": "BIGINT",
    "CHAR|CLOB|TEXT|^$": TEXT,
    "BLOB": "BLOB",
    "REAL|FLOA|DOUB|NUMERIC|DECIMAL": "DOUBLE",
    "BOOL": "BOOLEAN",
    "TIMESTAMP|DATETIME": "TIMESTAMP",
    "DATE": "DATE",
    "TIME": "TIME",
}
_MARK = "_ondatra_pushed_"
_CLAUSES = re.compile(
    r"\b(CHECK|REFERENCES|UNIQUE|COLLATE|DEFAULT|AS|AUTOINCREMENT|STRICT|WITHOUT|CONFLICT)\b", re.IGNORECASE
)


class SQLiteTarget(Target):
    @classmethod
    @contextmanager
    def opened(
        cls, endpoint: SQLiteFile, session: Session, folder: str, schema: str, name: str, *, write: bool
    ) -> Iterator[Self]:
        if schema.lower() not in ("", "main"):
            raise OndatraError("SQLite has no schemas.", f"Write {endpoint.name}.{name}.")
        if write and not os.path.exists(endpoint.path):
            with suppress(OSError):  # opening the file then says what is wrong
                os.makedirs(os.path.dirname(endpoint.path), exist_ok=True)
            with endpoint.connect(write=True) as connection:
                connection.execute(
                    "PRAGMA journal_mode = WAL"
                )  # readers and a push do not wait for each other
        with endpoint.transaction(write=write) as connection:
            target = cls(connection, session, folder, "main", name)
            if write:
                target.execute(
                    f"CREATE TABLE IF NOT EXISTS {target.records} "
                    "(table_name TEXT COLLATE NOCASE PRIMARY KEY, state TEXT)"
                )
            yield target

    def stored_type(self, portable_type: str) -> str:
        if is_decimal(portable_type):
            return "BIGINT" if portable_type.endswith(",0)") else "DOUBLE"
        return _STORED.get(portable_type, portable_type)

    def declared_type(self, stored_type: str) -> str:
        return _DECLARED.get(stored_type, stored_type)

    def stored_value(self, value: str, column: Column) -> str:
        if column.type != "DOUBLE":
            return value
        plain = f"CASE WHEN {value} = 0 THEN 0 ELSE {value} END"  # there is no -0.0
        return refusing(plain, f"isnan({value})", column.name, "NaN")  # it would become NULL

    def held(self, name: str = "") -> HeldTable | None:
        objects = self._objects(name or self.name)
        if not objects:
            return None
        if not any(kind == "table" for kind, _, _ in objects):
            raise OndatraError("it is there already, and is not a table.", "Push to another name.")
        columns = self.query(f"SELECT name, type, pk FROM pragma_table_info({literal(name or self.name)})")
        key = [column[0] for column in sorted(columns, key=lambda column: column[2]) if column[2]]
        is_marked = any(found == self._mark for _, found, _ in objects)
        return HeldTable([Column(column[0], _held_type(column[1])) for column in columns], key, is_marked)

    def _objects(self, name: str) -> list[Row]:
        """Return the kind, name and SQL of a table and of its indexes and triggers."""
        where = f"WHERE tbl_name = {literal(name)} COLLATE NOCASE AND sql IS NOT NULL"
        return self.query(f"SELECT type, name, sql FROM sqlite_master {where}")

    @property
    def _mark(self) -> str:
        return _MARK + digest(self.name.lower())

    def mark(self) -> None:
        """Add an index of no rows, which goes when the table goes."""
        self.execute(f"DROP INDEX IF EXISTS {self._mark}")
        self.execute(f"CREATE INDEX {self._mark} ON {identifier(self.name)} (0 + 0) WHERE 0")

    def create(self, rows: Rows, key: Sequence[str]) -> None:
        self._create(self.table, self.definitions(rows.columns), key)
        self.load(self.table, rows)

    def _create(self, table: str, definitions: list[str], key: Sequence[str]) -> None:
        parts = definitions + [f"PRIMARY KEY ({identifiers(key)})"] * bool(key)
        self.execute(f"CREATE TABLE {table} ({', '.join(parts)})")

    def widen(self, columns: Sequence[Column]) -> None:
        held = self.held()
        self._rebuild(dict(columns), held.key if held else ())

    def set_key(self, key: Sequence[str]) -> None:
        self._rebuild({}, key)

    def _rebuild(self, types: dict[str, str], key: Sequence[str]) -> None:
        """Copy the table and put the copy in its place, which is SQLite's way to change a type or a key."""
        objects = self._objects(self.name)
        definition = next(sql for kind, _, sql in objects if kind == "table")
        if _CLAUSES.search(re.sub(r'"[^"]*"', "", definition)):
            raise OndatraError(
                "a type or its key must change, and it has constraints or defaults that SQLite would lose.",
                "Change the table to suit the model, or drop it.",
            )
        definitions = [
            f"{identifier(name)} {self.declared_type(types[name]) if name in types else declared}"
            + " NOT NULL" * is_required
            for name, declared, is_required in self.query(
                f'SELECT name, type, "notnull" FROM pragma_table_info({literal(self.name)})'
            )
        ]
        self._create("_ondatra_draft", definitions, key)
        self.execute(f"INSERT INTO _ondatra_draft SELECT * FROM {self.table}")
        self.execute(f"DROP TABLE {self.table}")
        self.execute("PRAGMA legacy_alter_table = ON")  # or the views on the dropped table stop the renaming
        self.execute(f"ALTER TABLE _ondatra_draft RENAME TO {identifier(self.name)}")
        for kind, _, sql in objects:
            if kind != "table":
                self.execute(sql)

    def load(self, table: str, rows: Rows) -> None:
        values = ", ".join(identifier(name) + "::VARCHAR" * (kind in _AS_TEXT) for name, kind in rows.columns)
        insert = (
            f"INSERT INTO {table} ({identifiers(rows.names)}) VALUES ({', '.join('?' * len(rows.names))})"
        )
        for batch in islice(stream(self.session, f"SELECT {values} FROM ({rows.query})"), 1, None):
            self.connection.executemany(insert, batch)

    def text_rows(self, columns: Sequence[Column]) -> Iterator[Sequence[Row]]:
        # A float stays a number, since SQLite's own text would round it.
        values = ", ".join(
            f"CASE typeof({name}) WHEN 'blob' THEN hex({name}) ELSE {name} END"
            for name in (identifier(column.name) for column in columns)
        )
        cursor = self.connection.execute(f"SELECT {values} FROM {self.table}")
        while batch := cursor.fetchmany(BATCH_ROWS):
            yield batch

    def row_text(self, names: Sequence[str]) -> str:
        # quote() would end a text at a NUL.
        values = (
            f"CASE typeof({name}) WHEN 'text' THEN 't' || hex({name}) ELSE quote({name}) END"
            for name in map(identifier, names)
        )
        return ", ".join(values)

    def renew_stage(self, query: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS temp.{STAGE}")
        self.execute(f"CREATE TEMP TABLE {STAGE} AS {query}")


def _held_type(declared: str) -> str:
    return next((kind for pattern, kind in _HELD.items() if re.search(pattern, declared.upper())), "")
