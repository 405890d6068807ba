"""Says what a push needs of a database, and holds the SQL that all of them share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import identifier, identifiers, literal
from ondatra_sched.warehouse.session import Column, Row, Session

RECORDS = "_ondatra_pushes"
STAGE = "_ondatra_stage"
BATCH_ROWS = 2048

_FORMAT = 1


class Record(NamedTuple):
    """What a target remembers of the last push to a table. It commits with the table's rows."""

    owner: str  # the warehouse that pushes
    model: str
    version: str  # of the model; empty while the rows are not known
    columns: list[str]  # those that pushes write; the table may have others
    key: list[str]
    rows: int


class HeldTable(NamedTuple):
    """The table as the target has it now."""

    columns: list[Column]  # each with the nearest DuckDB type, or with none if no push can write it
    key: list[str]
    is_marked: bool  # a push created or adopted this very table, and not only one of its name


class Rows(NamedTuple):
    """A query in the warehouse, whose columns have the names and types of the target's."""

    query: str
    columns: Sequence[Column]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


class Target(ABC):
    """One table of an open database. Names are quoted as in standard SQL, in every database."""

    def __init__(self, connection: Any, session: Session, folder: str, schema: str, name: str) -> None:
        """Keep the driver's connection. Large files may be put in `folder`."""
        self.connection = connection
        self.session = session
        self.folder = folder
        self.schema = schema
        self.name = name
        self.table = identifier(schema, name)
        self.records = identifier(schema, RECORDS)

    @classmethod
    @abstractmethod
    def opened(
        cls, endpoint: Any, session: Session, folder: str, schema: str, name: str, *, write: bool
    ) -> AbstractContextManager[Self]:
        """Open a transaction that commits if the block ends well. To `write`, wait for other pushes."""

    @abstractmethod
    def stored_type(self, portable_type: str) -> str:
        """Return the type in which this database holds a portable type."""

    @abstractmethod
    def declared_type(self, stored_type: str) -> str:
        """Return this database's name for a stored type."""

    @abstractmethod
    def held(self, name: str = "") -> HeldTable | None:
        """Describe the table, or another of its schema. Return None if there is none."""

    @abstractmethod
    def mark(self) -> None:
        """Mark the table in a way that ends when it is dropped. The record has been saved."""

    @abstractmethod
    def create(self, rows: Rows, key: Sequence[str]) -> None:
        """Create the table with its rows, so that no reader sees it empty."""

    @abstractmethod
    def widen(self, columns: Sequence[Column]) -> None:
        """Give columns new types, and keep the table's grants, indexes and views."""

    @abstractmethod
    def set_key(self, key: Sequence[str]) -> None:
        """Give a table with no primary key this one, or drop its primary key if `key` is empty."""

    @abstractmethod
    def load(self, table: str, rows: Rows) -> None:
        """Insert rows into a table."""

    @abstractmethod
    def text_rows(self, columns: Sequence[Column]) -> Iterator[Sequence[Row]]:
        """Yield the table's rows in batches, as values that DuckDB casts from text, and blobs in hex."""

    @abstractmethod
    def row_text(self, names: Sequence[str]) -> str:
        """Return SQL for one or more texts that only rows with the same values share."""

    def stored_value(self, value: str, column: Column) -> str:
        """Return DuckDB's SQL for a value as this database will give it back."""
        return value

    def execute(self, sql: str) -> int:
        """Run a statement, and return the number of rows that it matched."""
        cursor = self.connection.cursor()
        cursor.execute(sql)
        return int(cursor.rowcount)

    def query(self, sql: str) -> list[Row]:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        return list(cursor.fetchall())

    def record(self) -> Record | None:
        where = f"WHERE table_name = {literal(self.name)}"
        found = self.query(f"SELECT state FROM {self.records} {where}") if self.held(RECORDS) else []
        if not found:
            return None
        try:
            state = json.loads(found[0][0])
            if state.pop("format") == _FORMAT:
                return Record(**state)
        except (ValueError, TypeError, LookupError, AttributeError):
            pass
        raise OndatraError(
            f"the row for {self.name} in {RECORDS} is damaged, or was written by a newer version.",
            "Upgrade ondatra-sched, or delete that row and run with --adopt.",
        )

    def save(self, record: Record) -> None:
        name, state = literal(self.name), literal(json.dumps({"format": _FORMAT, **record._asdict()}))
        if not self.execute(f"UPDATE {self.records} SET state = {state} WHERE table_name = {name}"):
            self.execute(f"INSERT INTO {self.records} (table_name, state) VALUES ({name}, {state})")

    def definitions(self, columns: Sequence[Column]) -> list[str]:
        return [f"{identifier(name)} {self.declared_type(kind)}" for name, kind in columns]

    def add_columns(self, columns: Sequence[Column]) -> None:
        for definition in self.definitions(columns):
            self.execute(f"ALTER TABLE {self.table} ADD COLUMN {definition}")

    def is_empty(self) -> bool:
        return not self.query(f"SELECT 1 FROM {self.table} LIMIT 1")

    def delete(self, condition: str) -> int:
        return self.execute(f"DELETE FROM {self.table} WHERE {condition}")

    def delete_keys(self, keys: Rows) -> int:
        self.stage(keys)
        names = identifiers(keys.names)
        return self.delete(f"({names}) IN (SELECT {names} FROM {STAGE})")

    def delete_copies(self, rows: Rows, narrowing: str) -> int:
        """Delete every copy of these rows. `narrowing` is a cheap condition that all of them meet."""
        self.stage(rows)
        text = self.row_text(rows.names)
        return self.delete(f"{narrowing} AND ({text}) IN (SELECT {text} FROM {STAGE})")

    def upsert(self, rows: Rows, key: Sequence[str]) -> tuple[int, int]:
        """Update in place, so that rows which refer to a key stay. Return the updated and inserted counts."""
        self.stage(rows)
        names = identifiers(rows.names)
        same_key = " AND ".join(f"held.{identifier(name)} = {STAGE}.{identifier(name)}" for name in key)
        updated = self.update([name for name in rows.names if name not in key] or key, same_key)
        inserted = self.execute(
            f"INSERT INTO {self.table} ({names}) SELECT {names} FROM {STAGE} "
            f"WHERE NOT EXISTS (SELECT 1 FROM {self.table} AS held WHERE {same_key})"
        )
        return updated, inserted

    def update(self, names: Sequence[str], same_key: str) -> int:
        values = ", ".join(f"{name} = {STAGE}.{name}" for name in map(identifier, names))
        return self.execute(f"UPDATE {self.table} AS held SET {values} FROM {STAGE} WHERE {same_key}")

    def stage(self, rows: Rows) -> None:
        """Put rows in the temporary table STAGE, whose columns are like the table's."""
        self.renew_stage(f"SELECT {identifiers(rows.names)} FROM {self.table} LIMIT 0")
        self.load(STAGE, rows)

    @abstractmethod
    def renew_stage(self, query: str) -> None:
        """Replace the temporary table STAGE with the result of a query, without a commit."""
