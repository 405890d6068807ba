"""Says which database a job runs on, and which lock it needs there."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, cast

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.connections.resolving import file_of, resolve
from ondatra_sched.errors import OndatraError
from ondatra_sched.jobs.script import Result, Statement
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import path_hash
from ondatra_sched.project.settings import Connection, Job, Settings
from ondatra_sched.runs.lock import Lock, job_lock, warehouse_lock
from ondatra_sched.runs.queue import wait_for

if TYPE_CHECKING:
    from ondatra_sched.connections.postgres import PostgresServer

Note = Callable[[str], None]


class Database(Protocol):
    """Runs a job's statements on DuckDB or PostgreSQL. A mistake in a statement is a StatementError."""

    def split(self, sql: str) -> list[Statement]: ...

    def check(self, statements: list[Statement], *, transaction: bool) -> None:
        """Checks the syntax, and runs nothing."""

    def opened(self, note: Note, *, transaction: bool) -> AbstractContextManager[None]:
        """Connects, so that `execute` works inside."""

    def execute(self, statement: Statement, args: Sequence[object], output: str) -> Result: ...


def database_of(settings: Settings, connection: Connection | None, environment: Environment) -> Database:
    if connection and connection.url:
        endpoint = resolve(settings.layout, connection, environment)
        if endpoint.kind != "postgres":
            raise OndatraError(
                f"{connection.where}: a job cannot run on connection {connection.name}: "
                "jobs run on PostgreSQL and DuckDB only.",
                "Read its tables in a model and run the job on the warehouse, "
                "or give the job a command that starts that database's own client.",
            )
        from ondatra_sched.jobs.postgres import Postgres

        return Postgres(cast("PostgresServer", endpoint))
    from ondatra_sched.jobs.duck import Duck

    path = _file_of(settings, connection, environment)
    if connection and not os.path.isdir(os.path.dirname(path)):
        raise OndatraError(
            f"{connection.where}: the folder of {connection.path} is not there.",
            "Give the file's path from the project's root.",
        )
    return Duck(settings, path, environment)


def turn_of(settings: Settings, job: Job) -> Lock:
    """Returns the job's lock. A DuckDB file has one writer; on a server, a job waits only for itself."""
    if job.connection and job.connection.url:
        return job_lock(settings.layout, job.name, "turn")
    return _file_lock(settings, job.connection, shared=False)


def try_connection(settings: Settings, connection: Connection, note: Note) -> dict[str, Any]:
    """Connects, changes nothing, and returns what `connections --json` prints."""
    environment = Environment(settings.layout)
    scheme = connection.url.partition(":")[0]
    kinds = {"": "duckdb", "sqlite": "sqlite", "mysql": "mysql", "mariadb": "mysql"}
    found = {"name": connection.name, "kind": kinds.get(scheme, "postgres"), "target": None}
    try:
        endpoint = resolve(settings.layout, connection, environment)
        found.update(kind=endpoint.kind, target=endpoint.shown)
        if connection.url:
            version = endpoint.version()
        else:
            with _file_lock(settings, connection, shared=True) as lock:
                if lock.was_ever_taken():
                    wait_for(lock, note)
                version = endpoint.version()
    except OndatraError as error:
        return {**found, "ok": False, "version": None, "error": str(error)}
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
    path = file_of(settings.layout, connection, environment)
    return settings.database if os.path.realpath(path) == os.path.realpath(settings.database) else path
