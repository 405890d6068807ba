"""Which database a job runs on, and whose turn it is there."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any, Protocol

from ondatra_sched.errors import OndatraError
from ondatra_sched.jobs.script import Result, Statement
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import path_hash
from ondatra_sched.project.settings import Connection, Job, Settings
from ondatra_sched.runs.lock import Lock, job_lock, warehouse_lock
from ondatra_sched.runs.queue import wait_for

Note = Callable[[str], None]


class Database(Protocol):
    """DuckDB or PostgreSQL. A mistake in a statement is a StatementError."""

    shown: str  # where it is, with no password

    def split(self, sql: str) -> list[Statement]: ...

    def check(self, statements: list[Statement], *, transaction: bool) -> None:
        """Checks the syntax, and runs nothing."""

    def test(self, note: Note) -> str:
        """Connects, changing nothing. Returns the version."""

    def opened(self, note: Note, *, transaction: bool) -> AbstractContextManager[None]:
        """`execute` works inside."""

    def execute(self, statement: Statement, args: Sequence[object], output: str) -> Result: ...


def database_of(settings: Settings, connection: Connection | None, environment: Environment) -> Database:
    if connection and connection.url:
        if not find_spec("psycopg"):
            raise OndatraError(
                f"{connection.where}: connection {connection.name} needs the PostgreSQL driver.",
                "Install it beside ondatrasql: pip install 'psycopg[binary]' (the extra `postgres`).",
            )
        from ondatra_sched.jobs.postgres import Postgres

        return Postgres(connection, environment)
    from ondatra_sched.jobs.duck import Duck

    path = _file_of(settings, connection, environment)
    if connection and not os.path.isdir(os.path.dirname(path)):
        raise OndatraError(
            f"{connection.where}: the folder of {connection.path} is not there.",
            "Give the file's path from the project's root.",
        )
    return Duck(settings, path, environment)


def turn_of(settings: Settings, job: Job) -> Lock:
    """A DuckDB file has one writer at a time; on a server, a job waits only for itself."""
    if job.connection and job.connection.url:
        return job_lock(settings.layout, job.name, "turn")
    return _file_lock(settings, job.connection, shared=False)


def try_connection(settings: Settings, connection: Connection, note: Note) -> dict[str, Any]:
    environment = Environment(settings.layout)
    found = {"name": connection.name, "kind": "postgres" if connection.url else "duckdb", "target": None}
    try:
        database = database_of(settings, connection, environment)
        found["target"] = database.shown
        if connection.url:
            version = database.test(note)
        else:
            with _file_lock(settings, connection, shared=True) as turn:
                if turn.was_ever_taken():
                    wait_for(turn, note)
                version = database.test(note)
    except OndatraError as error:
        return {**found, "ok": False, "version": None, "error": environment.redact(str(error))}
    return {**found, "ok": True, "version": version, "error": None}


def _file_lock(settings: Settings, connection: Connection | None, *, shared: bool) -> Lock:
    path = settings.database
    if connection:
        path = _file_of(settings, connection, Environment(settings.layout))
    if path == settings.database:
        return warehouse_lock(settings.layout, shared=shared)
    return job_lock(settings.layout, path_hash(os.path.realpath(path)), "file", shared=shared)


def _file_of(settings: Settings, connection: Connection | None, environment: Environment) -> str:
    if not connection:
        return settings.database
    written = os.path.expanduser(environment.expand(connection.path, connection.where))
    path = os.path.normpath(os.path.join(settings.layout.root, written))
    return settings.database if os.path.realpath(path) == os.path.realpath(settings.database) else path
