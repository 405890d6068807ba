"""Connects to PostgreSQL through psycopg, directly or through a pooler."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from textwrap import indent
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from ondatra_sched.connections.endpoint import APPLICATION_NAME, CONNECT_SECONDS, LOCK_SECONDS, Endpoint
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Connection

PostgresConnection = psycopg.Connection[Any]

# A server that vanishes without a word is given up after a minute, and not after the system's two hours.
_DEFAULTS = {
    "fallback_application_name": APPLICATION_NAME,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
# A pooler hands the connection to another client afterwards, so each setting ends with the transaction.
_LOCAL_SETTINGS = {
    "lock_timeout": f"'{LOCK_SECONDS}s'",
    "idle_in_transaction_session_timeout": "'10min'",
    "standard_conforming_strings": "on",
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "postgres",
    "TimeZone": "'UTC'",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}
_environment_lock = threading.Lock()


class PostgresServer(Endpoint):
    kind = "postgres"

    def __init__(self, connection: Connection, environment: Environment, url: str) -> None:
        super().__init__(connection)
        self._options = self._parse(url)
        for key in ("password", "sslpassword"):
            environment.hide(self._options.get(key, ""))
        self._variables = {name: value for name, value in environment.from_file.items() if name[:2] == "PG"}
        user, host, port, name = (self._options.get(key, "") for key in ("user", "host", "port", "dbname"))
        self.shown = f"{user and user + '@'}{host}{port and ':' + port}/{name}"

    def version(self) -> str:
        with self.connect() as connection:
            return f"PostgreSQL {connection.info.parameter_status('server_version')}"

    @contextmanager
    def connect(self, seconds: int = CONNECT_SECONDS) -> Iterator[PostgresConnection]:
        """Yields a connection in autocommit mode. The driver's errors inside become ours."""
        with closing(self._open(seconds)) as connection:
            try:
                yield connection
            except psycopg.Error as error:
                said = error.diag
                reason = with_details(said.message_primary or "", said.message_detail)
                raise self.failure(reason or error, said.message_hint or "") from None
            finally:
                # Closing rolls back, but the server would first run its statement to the end.
                if connection.pgconn.transaction_status == pq.TransactionStatus.ACTIVE:
                    with suppress(psycopg.Error):
                        connection.cancel_safe(timeout=3)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[PostgresConnection]:
        """Yields a new connection inside a transaction, which commits if the block ends well."""
        with self.connect() as connection:
            begin(connection, write=write)
            yield connection
            connection.execute("COMMIT")

    def _open(self, seconds: int) -> PostgresConnection:
        options: dict[str, Any] = {**_DEFAULTS, **self._options, "client_encoding": "utf8"}
        with _visible_to_libpq(self._variables):
            if "PGCONNECT_TIMEOUT" not in os.environ:
                options.setdefault("connect_timeout", seconds)
            try:
                # A prepared statement would stay on a pooled connection.
                return psycopg.connect(autocommit=True, prepare_threshold=None, **options)
            except psycopg.Error as error:
                raise self.unreachable(error) from None

    def _parse(self, url: str) -> dict[str, str]:
        try:
            options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, UnicodeError):
            options = None
        # With a bare @ or / in it, a piece of the password is taken for the host or the database.
        if options is None or re.match(r"\w+://[^:@/]*:[^@/?]*[@/][^?]*@", url):
            raise self.invalid_url(
                "Write postgresql://user:${PASSWORD}@host:5432/database, with the password in .env."
            )
        return options


def with_details(message: str, *details: str | None) -> str:
    """Indent the details below the message. They may quote rows, and alerts leave indented lines out."""
    return "\n".join([message, *(indent(detail, "  ") for detail in details if detail)])


def begin(connection: PostgresConnection, *, write: bool) -> None:
    """Begins a transaction with fixed text forms. One that only reads has one snapshot, not yet taken."""
    mode = "" if write else " ISOLATION LEVEL REPEATABLE READ READ ONLY"
    settings = "".join(f"; SET LOCAL {name} = {value}" for name, value in _LOCAL_SETTINGS.items())
    connection.execute(f"BEGIN{mode}{settings}")


@contextmanager
def _visible_to_libpq(variables: dict[str, str]) -> Iterator[None]:
    """Lends variables of .env to the process's environment, which is all that libpq reads."""
    if not variables:
        yield
        return
    with _environment_lock:
        added = {name: value for name, value in variables.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]
