"""Asks one connection for all the tables that a run needs of it, while the warehouse is closed."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

from ondatra_sched.connections.resolving import resolve
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.settings import Connection
from ondatra_sched.sources.databases.database import Database
from ondatra_sched.sources.databases.fetching import Fetched, Wanted, fetch_tables
from ondatra_sched.sources.databases.registry import database_at
from ondatra_sched.sources.source import Context, Fetch

_SCRATCH_PREFIX = "database-"


class LastLook(NamedTuple):
    """What the connection said when it was last asked. It is a cache, so the warehouse need not be written.

    It vouches only for copies that have the very memory that this look gave them. A copy whose change was
    never committed has another, and is fetched again.
    """

    at: float = 0
    copies: list[str] = []  # noqa: RUF012 (never changed)
    seen: str = ""  # the database's position just before
    position: str = ""  # the same, if no copy can change while it stays
    probe: Any = None  # the module and the argument that give the position on an idle tick


class ConnectionFetch(Fetch):
    def __init__(self, context: Context, connection: Connection) -> None:
        self._settings, self._environment, self._now = context.settings, context.environment, context.now
        self._connection = connection
        target = self._environment.expand(connection.url or connection.path, connection.where)
        self._target = self._environment.masker.digest(target)
        self._file = self._settings.layout.state_file(f"connection-{digest(connection.name)}")
        self._database: Database | None = None
        self._scratch, self._folder = self._settings.layout.state_file("scratch"), ""
        if not context.is_dry and not any(isinstance(f, ConnectionFetch) for f in context.fetches.values()):
            for left_by_a_kill in Path(self._scratch).glob(f"{_SCRATCH_PREFIX}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
        self.wanted: dict[str, Wanted] = {}
        self.results: dict[str, Fetched | OndatraError] = {}
        self.indexes: dict[str, object] = {}  # what each copy's index adds up to, once that is known
        self.look = LastLook()
        with suppress(OSError, ValueError, TypeError), open(self._file, "rb") as file:
            self.look = LastLook(**json.load(file))

    def vouches_for(self, wanted: Wanted) -> bool:
        """Returns whether the copy was up to date at the last look."""
        return self._mark(wanted) in self.look.copies

    def serves(self, key: str, wanted: Wanted) -> bool:
        """Returns whether its result fits the copy as that is now, before or after the result is applied."""
        if key not in self.wanted or self.wanted[key].reads != wanted.reads:
            return False
        result = self.results.get(key)
        is_applied = isinstance(result, Fetched) and result.remembered == wanted.remembered
        return is_applied or self.wanted[key] == wanted

    def is_unmoved(self) -> bool:
        """Returns whether the database has had no commit since the last look."""
        with suppress(OndatraError):
            return bool(self.look.position) and self.look.position == self._open().position(self._paths())
        return False

    def run(self) -> bool:
        database, look = self._open(), self.look
        seen = database.position(self._paths())  # before the snapshot, so that a commit between is not lost
        if seen and seen == look.position and all(map(self.vouches_for, self.wanted.values())):
            self.results = {key: Fetched(dict(table.remembered), False) for key, table in self.wanted.items()}
        else:
            self.results = self.fetch(self.wanted)
        done = {key: result for key, result in self.results.items() if isinstance(result, Fetched)}
        is_settled = seen == look.seen or not database.position_runs_ahead
        is_telling = is_settled and not any(result.is_volatile for result in done.values())
        marks = [self._mark(Wanted(self.wanted[key].reads, done[key].remembered)) for key in done]
        self.look = LastLook(self._now, marks, seen, seen * is_telling, database.probe(self._paths()))
        with suppress(OSError):  # a file's path may be made from a secret
            write_atomically(
                self._file, json.dumps(self.look._asdict()).encode(), durable=False, private=True
            )
        return any(result.rows for result in done.values())

    def fetch(self, wanted: dict[str, Wanted]) -> dict[str, Fetched | OndatraError]:
        """Fetches tables to files that last until `close`."""
        if not self._folder:
            self._settings.layout.make_state_dir()
            os.makedirs(self._scratch, exist_ok=True)
            self._folder = mkdtemp(prefix=_SCRATCH_PREFIX, dir=self._scratch)
        return fetch_tables(self._open(), wanted, self._folder)

    def close(self) -> None:
        if self._database:
            self._database.stop()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _open(self) -> Database:
        if not self._database:
            connection = self._connection
            endpoint = resolve(self._settings.layout, connection, self._environment)
            if endpoint.is_file(self._settings.database):
                raise OndatraError(
                    f"{connection.where}: connection {connection.name} is the warehouse itself.",
                    "Read its tables by their own names, without the connection's.",
                )
            self._database = database_at(endpoint)
        return self._database

    def _paths(self) -> list[tuple[str, ...]]:
        return sorted({tuple(table.reads[0].path) for table in self.wanted.values()})

    def _mark(self, wanted: Wanted) -> str:
        return digest(self._target, wanted.reads, sorted(wanted.remembered.items()))
