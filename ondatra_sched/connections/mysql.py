"""Connects to MySQL and MariaDB through PyMySQL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql

from ondatra_sched.connections.endpoint import APPLICATION_NAME, CONNECT_SECONDS, LOCK_SECONDS, Endpoint
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Connection

MySQLConnection = pymysql.connections.Connection

_SILENT_SECONDS = 3600  # the longest that a server may say nothing in mid-statement
_FILES = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")
_SSL_MODES: dict[str, dict[str, Any]] = {
    "disabled": {"ssl_disabled": True},
    "preferred": {},
    "required": {"ssl": {"verify_mode": False}},
    "verify_ca": {"ssl_verify_cert": True},
    "verify_identity": {"ssl_verify_cert": True, "ssl_verify_identity": True},
}
# The server's own modes could change what our SQL means, or cut a value short in silence.
_SETTINGS = (
    "SET SESSION time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', "
    f"lock_wait_timeout = {LOCK_SECONDS}, innodb_lock_wait_timeout = {LOCK_SECONDS}, "
    "net_write_timeout = 600, sql_select_limit = 18446744073709551615"
)


class MySQLServer(Endpoint):
    kind = "mysql"

    def __init__(self, connection: Connection, environment: Environment, url: str, root: str) -> None:
        super().__init__(connection)
        try:
            parts = urlsplit(url)
            port, extra = parts.port, dict(parse_qsl(parts.query, strict_parsing=bool(parts.query)))
            # With a bare /, ? or # in it, a piece of the password is taken for something else.
            if "@" in parts.path + "".join(extra) or parts.fragment:
                raise ValueError
        except ValueError:
            raise self.invalid_url(
                "Write mysql://user:${PASSWORD}@host:3306/database, with the password in .env."
            ) from None
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        environment.hide(password)
        self.database = unquote(parts.path[1:])
        self._options: dict[str, Any] = {
            "host": parts.hostname,
            "port": port or 3306,
            "user": user or None,
            "password": password.encode(),  # the driver would encode text as Latin-1
            "database": self.database or None,
            **self._extra_options({key.replace("-", "_"): value for key, value in extra.items()}, root),
        }
        host = self._options.get("unix_socket") or f"{parts.hostname or ''}{f':{port}' if port else ''}"
        self.shown = f"{user and user + '@'}{host}/{self.database}"

    def version(self) -> str:
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute("SELECT version()")
            version = cursor.fetchall()[0][0]
        return f"{'MariaDB' if 'MariaDB' in version else 'MySQL'} {version.partition('-')[0]}"

    @contextmanager
    def connect(self, **options: Any) -> Iterator["MySQLConnection[Any]"]:
        """Yields a connection in autocommit mode and in UTC. The driver's errors inside become ours."""
        try:
            connection = pymysql.connect(
                **self._options,
                **options,
                autocommit=True,
                charset="utf8mb4",
                program_name=APPLICATION_NAME,
                init_command=_SETTINGS,
                read_timeout=self._options["connect_timeout"],  # a server may accept and never greet
                write_timeout=_SILENT_SECONDS,
            )
        except (pymysql.Error, OSError) as error:
            raise self.unreachable(_reason(error)) from None
        connection._read_timeout = _SILENT_SECONDS  # type: ignore[attr-defined]
        try:
            yield connection
        except pymysql.Error as error:
            raise self.failure(_reason(error)) from None
        finally:
            with suppress(pymysql.Error):
                connection.close()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator["MySQLConnection[Any]"]:
        """Yields a new connection inside a transaction, which commits if the block ends well."""
        with self.connect() as connection:
            begin(connection, write=write)
            yield connection
            connection.commit()

    def _extra_options(self, given: dict[str, str], root: str) -> dict[str, Any]:
        options: dict[str, Any] = {key: os.path.join(root, given.pop(key)) for key in _FILES if key in given}
        usual = (
            "verify_ca" if "ssl_ca" in options else "disabled" if "unix_socket" in options else "preferred"
        )
        mode = given.pop("ssl_mode", usual).lower().replace("-", "_")
        seconds = given.pop("connect_timeout", str(CONNECT_SECONDS))
        if given or mode not in _SSL_MODES or not (seconds.isdecimal() and 0 < int(seconds) <= 3600):
            raise self.invalid_url(
                f"After the ?, it takes {', '.join(_FILES)}, connect_timeout (1 to 3600 seconds) "
                f"and ssl_mode ({', '.join(_SSL_MODES)})."
            )
        if mode.startswith("verify") and "ssl_ca" not in options:
            raise self.invalid_url(
                f"ssl_mode={mode} needs ssl_ca, the file with the authority's certificate."
            )
        return {**options, **_SSL_MODES[mode], "connect_timeout": int(seconds)}


def begin(connection: "MySQLConnection[Any]", *, write: bool) -> None:
    """Begins a transaction. One that only reads has one snapshot, taken now."""
    if write:
        connection.begin()
    else:
        connection.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")


def quoted(*parts: str) -> str:
    """Returns a name as MySQL's SQL has it."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def _reason(error: Exception) -> str:
    return str(error.args[-1]) if error.args and error.args[-1] else "the connection was lost"
