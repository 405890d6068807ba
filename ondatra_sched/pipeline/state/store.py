"""What the engine knows of each table. It lives in the warehouse, and commits with the table's rows."""

import json
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.project.environment import Environment
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.fingerprint import Fingerprint
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA, FORMAT_VERSION, Warehouse
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult

# Kinds of state, besides the kinds of model.
UNBUILT = ""
FOREIGN = "foreign"  # a table that another client made, and that a model reads

CHANGED = "changed"
DROPPED = "dropped"
OUTDATED = "restored"  # from a backup that is older than its cursor

SCRIPT = "script"  # the name under which a Python source is remembered

_TABLE = f"{ENGINE_SCHEMA}.state"


class Access(Enum):
    WRITE = auto()
    READ = auto()  # for as long as there is nothing to write
    DRY = auto()  # what would be saved is only kept in memory
    ASIDE = auto()  # likewise, and tables are written to a scratch database


class MustWrite(Exception):
    """A run that has only been reading has work. It goes on with the warehouse open to write."""


@dataclass
class State:
    """The names of these fields are a stored format."""

    kind: str = UNBUILT
    version: str = ""  # equal versions mean equal rows
    columns: list[list[str]] = field(default_factory=list)
    rows: int = 0
    digest: int = 0
    damage: str = ""  # what another client did since the last run
    changed_at: float = 0  # when its rows last changed
    # What it was made from.
    recipe: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)  # the version of each table
    sources: dict[str, Any] = field(default_factory=dict)  # what each gave it to remember
    incremental: dict[str, Any] = field(default_factory=dict)  # what the incremental code remembers
    stages: list[int] = field(default_factory=list)  # the rows of each of its stored subqueries
    ticks_waited: int = 0  # for a file that is still being written
    # What was done with it.
    description: str = ""  # from @description
    comments: dict[str, str] = field(default_factory=dict)  # on each column, and on itself under no name
    checked: str = ""
    warnings: list[str] = field(default_factory=list)
    exported: dict[str, Any] = field(default_factory=dict)  # the receipt of each output
    # For the kinds that keep history, and for Python sources.
    unique_key: list[str] = field(default_factory=list)
    lineage: str = ""  # what the user wrote in the models that it comes from
    memory: dict[str, Any] = field(default_factory=dict)  # its materialization's own

    @property
    def content(self) -> str:
        """Its version. A view's own leaves out its tables, whose changes pass through it."""
        return digest(self.version, sorted(self.inputs.items())) if self.kind == "view" else self.version

    @property
    def script(self) -> dict[str, Any]:
        """What it remembers of its sources, with only its Python script's part."""
        return {name: kept for name, kept in self.sources.items() if name == SCRIPT}

    @property
    def has_cursor(self) -> bool:
        return bool(self.sources.get(SCRIPT, {}).get("cursor"))

    @property
    def held(self) -> WriteResult:
        return WriteResult(
            [Column(*column) for column in self.columns], Fingerprint(self.rows, self.digest), 0, 0
        )

    def hold(self, written: WriteResult, order: object = None) -> None:
        """`order` stands for the order of the rows, where something depends on it."""
        self.columns = [list(column) for column in written.columns]
        self.rows, self.digest = written.fingerprint
        self.stages = written.stages
        self.incremental = written.incremental
        self.version = digest(self.columns, self.rows, self.digest, order)


class Store:
    def __init__(self, warehouse: Warehouse, access: Access, zone: str, environment: Environment) -> None:
        """`zone` is the session's, which a new warehouse keeps."""
        self.session: Session = warehouse
        self._access = access
        self._environment = environment
        self._deferred: set[str] | None = None
        version = warehouse.format_version
        stored = {key: json.loads(text) for key, text in warehouse.rows(f"FROM {_TABLE}")} if version else {}
        self.states = {key: self._state(upgraded(fields, version)) for key, fields in stored.items()}
        if access is Access.WRITE and version < FORMAT_VERSION:
            with warehouse.transaction():
                warehouse.run(
                    f"CREATE SCHEMA IF NOT EXISTS {ENGINE_SCHEMA}; "
                    f"CREATE OR REPLACE TABLE {ENGINE_SCHEMA}.format AS SELECT {FORMAT_VERSION} AS version, "
                    f"{literal(warehouse.first_zone or zone)} AS zone; "
                    f"CREATE OR REPLACE TABLE {_TABLE} (key VARCHAR, state VARCHAR)"
                )
                self._write(self.states, ())

    def require_writing(self) -> None:
        if self._access is Access.READ:
            raise MustWrite

    def get(self, key: str) -> State:
        return self.states.get(key) or State()

    @contextmanager
    def saving(self, key: str, state: State) -> Iterator[None]:
        """Make one transaction of what the block does to the table and to `state`."""
        self.require_writing()
        with self.session.transaction():
            yield
            self._put(key, state)
        self.states[key] = state

    @contextmanager
    def saving_together(self) -> Iterator[None]:
        """Make one transaction of the block, and write all of its states at the end."""
        stored, self._deferred = set(self.states), set()
        try:
            with self.session.transaction():
                yield
                self._write({key: self.states[key] for key in self._deferred}, stored)
        finally:
            self._deferred = None

    def save(self, key: str, state: State) -> None:
        self.require_writing()
        self._put(key, state)
        self.states[key] = state

    def remove(self, key: str) -> None:
        self.require_writing()
        if self._access is Access.WRITE:
            self.session.run(f"DELETE FROM {_TABLE} WHERE key = {literal(key)}")
        self.states.pop(key, None)

    def _put(self, key: str, state: State) -> None:
        if self._deferred is not None:
            self._deferred.add(key)
        elif self._access is Access.WRITE:
            self._write({key: state}, self.states)

    def _write(self, states: Mapping[str, State], stored: Container[str]) -> None:
        texts = {key: (literal(key), self._text(state)) for key, state in states.items()}
        if old := [pair for key, pair in texts.items() if key in stored]:
            cases = " ".join(f"WHEN {key} THEN {text}" for key, text in old)
            keys = ", ".join(key for key, _ in old)
            self.session.run(f"UPDATE {_TABLE} SET state = CASE key {cases} END WHERE key IN ({keys})")
        if new := [f"({', '.join(pair)})" for key, pair in texts.items() if key not in stored]:
            self.session.run(f"INSERT INTO {_TABLE} VALUES {', '.join(new)}")

    def _text(self, state: State) -> str:
        """The warehouse is shared more freely than `.env`, so no path or message brings a secret into it."""
        secrets, mask = self._environment.secrets, self._environment.masker.mask
        secrets.keep_readable(name for name, _ in state.columns)
        fields = vars(state) | {
            "sources": {name: kept if name == SCRIPT else mask(kept) for name, kept in state.sources.items()},
            "exported": mask(state.exported),
            "incremental": mask(state.incremental),
            "warnings": secrets.redact(state.warnings),
        }
        return literal(
            json.dumps({name: value for name, value in fields.items() if value}, separators=(",", ":"))
        )

    def _state(self, fields: dict[str, Any]) -> State:
        """What cannot be unmasked, since a variable has changed, is forgotten."""
        state, unmask = State(**fields), self._environment.masker.unmask
        self._environment.secrets.keep_readable(name for name, _ in state.columns)
        state.sources = {
            name: kept if name == SCRIPT else unmask(kept) for name, kept in state.sources.items()
        }
        state.exported, state.incremental = unmask(state.exported) or {}, unmask(state.incremental) or {}
        return state


def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the fields of a state in the present format."""
    if version == 1:
        fields.pop("staged_for", None)
        fields["changed_at"] = time.time()
        fields["sources"] = fields.pop("files", {})
        if not fields.pop("by_file", False):
            for remembered in fields["sources"].values():
                remembered.pop("provenance", None)
        if script := {name: fields.pop(name) for name in ("cursor", "fetched_at") if name in fields}:
            fields["sources"][SCRIPT] = script
    return fields
