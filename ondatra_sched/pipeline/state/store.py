"""What the engine knows of each table. It lives in the warehouse, and commits with the table's rows."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.fingerprint import Fingerprint
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA, FORMAT_VERSION, Warehouse
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult

# Kinds of state, besides the kinds of model.
UNBUILT = ""
FOREIGN = "foreign"  # a table that another client made, and that a model reads

CHANGED = "changed"
DROPPED = "dropped"

_TABLE = f"{ENGINE_SCHEMA}.state"


@dataclass
class State:
    kind: str = UNBUILT
    version: str = ""  # equal versions mean equal rows
    columns: list[list[str]] = field(default_factory=list)
    rows: int = 0
    digest: int = 0
    damage: str = ""  # what another client did since the last run: CHANGED or DROPPED
    # What it was made from.
    recipe: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)  # the version of each table
    files: dict[str, Any] = field(default_factory=dict)  # what each scan remembered
    by_file: bool = False  # it is known which rows came from which file
    stages: list[int] = field(default_factory=list)  # the rows of each of its stored subqueries
    staged_for: int = 0  # the rows of its largest input when they were chosen
    ticks_waited: int = 0  # for a file that is still being written
    # What was done with it.
    checked: str = ""
    warnings: list[str] = field(default_factory=list)
    exported: dict[str, str] = field(default_factory=dict)
    # For the kinds that keep history, and for Python sources.
    unique_key: list[str] = field(default_factory=list)
    lineage: str = ""  # what the user wrote in the models that it comes from
    memory: dict[str, Any] = field(default_factory=dict)
    cursor: dict[str, Any] = field(default_factory=dict)
    fetched_at: float = 0

    @property
    def held(self) -> WriteResult:
        return WriteResult(
            [Column(*column) for column in self.columns], Fingerprint(self.rows, self.digest), 0, 0
        )

    def hold(self, written: WriteResult, order: object = None) -> None:
        """`order` stands for the order of the rows, where something depends on it."""
        self.columns = [list(column) for column in written.columns]
        self.rows, self.digest = written.fingerprint
        self.stages, self.staged_for = written.stages, written.staged_for
        self.version = digest(self.columns, self.rows, self.digest, order)


class Store:
    def __init__(self, warehouse: Warehouse, *, write: bool) -> None:
        self._session = warehouse
        self._write = write
        rows = warehouse.rows(f"FROM {_TABLE}") if warehouse.is_ours else []
        self.states = {key: State(**json.loads(state)) for key, state in rows}
        if write and not warehouse.is_ours:
            warehouse.run(
                f"BEGIN; CREATE SCHEMA IF NOT EXISTS {ENGINE_SCHEMA}; "
                f"CREATE TABLE {ENGINE_SCHEMA}.format AS SELECT {FORMAT_VERSION} AS version; "
                f"CREATE OR REPLACE TABLE {_TABLE} (key VARCHAR, state VARCHAR); COMMIT"
            )

    def get(self, key: str) -> State:
        return self.states.get(key) or State()

    @contextmanager
    def saving(self, key: str, state: State) -> Iterator[None]:
        """One transaction for what the block does to the table and to `state`."""
        with self._session.transaction():
            yield
            self._put(key, state)
        self.states[key] = state

    def save(self, key: str, state: State) -> None:
        """Of a store that is not to be written, only in memory."""
        if self._write:
            self._put(key, state)
        self.states[key] = state

    def remove(self, key: str) -> None:
        if self._write:
            self._session.run(f"DELETE FROM {_TABLE} WHERE key = {literal(key)}")
        self.states.pop(key, None)

    def _put(self, key: str, state: State) -> None:
        text = literal(
            json.dumps({name: value for name, value in vars(state).items() if value}, separators=(",", ":"))
        )
        if key in self.states:
            self._session.run(f"UPDATE {_TABLE} SET state = {text} WHERE key = {literal(key)}")
        else:
            self._session.run(f"INSERT INTO {_TABLE} VALUES ({literal(key)}, {text})")
