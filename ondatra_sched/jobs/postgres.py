"""Jobs on PostgreSQL. Results are taken row by row as the server's own text, so nothing is rounded."""

import os
import re
import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import Int4

from ondatra_sched.errors import OndatraError
from ondatra_sched.jobs import postgres_sql
from ondatra_sched.jobs.script import NO_TRANSACTION_HINT, SHOWN_ROWS, Result, Statement, StatementError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Connection

CONNECT_SECONDS = 10
_CHECK_SECONDS = 2
_SYNTAX_ERROR = b"42601"
_NEEDS_NO_TRANSACTION = (b"25001", b"2D000")
_WITH_ROWS = (pq.ExecStatus.SINGLE_TUPLE, pq.ExecStatus.TUPLES_OK)
_FIELD = pq.DiagnosticField

TextRow = list[str | None]


class Postgres:
    _connection: psycopg.Connection[Any]

    def __init__(self, connection: Connection, environment: Environment) -> None:
        self._name = connection.name
        self._where = connection.where
        self._options = _parse_url(connection, environment.expand(connection.url, connection.where))
        for key in ("password", "sslpassword"):
            environment.hide(self._options.get(key, ""))
        # libpq reads the process's environment alone, and a timer has only what .env gives.
        self._variables = {name: value for name, value in environment.from_file.items() if name[:2] == "PG"}
        user, host, port, name = (self._options.get(key, "") for key in ("user", "host", "port", "dbname"))
        self.shown = f"{user and user + '@'}{host}{port and ':' + port}/{name}"

    def split(self, sql: str) -> list[Statement]:
        return postgres_sql.split(sql)

    def check(self, statements: list[Statement], *, transaction: bool) -> None:
        """The server parses each statement. One that is down now is no mistake in the job."""
        for statement in statements:
            if transaction and statement.verb == "VACUUM":
                reason = "VACUUM cannot run inside a transaction block."
                raise StatementError(reason, statement.line, NO_TRANSACTION_HINT)
        try:
            connection = self._connect(_CHECK_SECONDS)
        except OndatraError:
            return
        with closing(connection), suppress(psycopg.Error):
            connection.execute("SET lock_timeout = 100")
            for statement in statements:
                result = connection.pgconn.prepare(b"", statement.text.encode())
                if result.error_field(_FIELD.SQLSTATE) == _SYNTAX_ERROR:
                    raise _refusal(result, statement)

    def test(self, note: Callable[[str], None]) -> str:
        with closing(self._connect(CONNECT_SECONDS)) as connection:
            return f"PostgreSQL {connection.info.parameter_status('server_version')}"

    @contextmanager
    def opened(self, note: Callable[[str], None], *, transaction: bool) -> Iterator[None]:
        with closing(self._connect(CONNECT_SECONDS)) as self._connection:
            connection = self._connection
            connection.add_notice_handler(lambda said: note(f"{said.severity}: {said.message_primary}"))
            try:
                connection.execute("SET DateStyle = ISO; BEGIN" if transaction else "SET DateStyle = ISO")
                yield
                if transaction:
                    connection.execute("COMMIT")
            except psycopg.Error as error:
                raise OndatraError(f"Connection {self._name}: {str(error).strip()}") from None
            finally:
                # Closing rolls back, but the server would first run its statement to the end.
                if connection.pgconn.transaction_status == pq.TransactionStatus.ACTIVE:
                    with suppress(psycopg.Error):
                        connection.cancel_safe(timeout=3)

    def execute(self, statement: Statement, args: Sequence[object], output: str) -> Result:
        self._send(statement.text, [args[number - 1] for number in statement.parameters])
        results = self._results(statement)
        first = next(results)
        if first.status not in _WITH_ROWS:
            list(results)
            return Result(first.command_tuples)
        columns = [(first.fname(index) or b"").decode() for index in range(first.nfields)]
        rows = _text_rows(chain([first], results), len(columns))
        first_rows = list(islice(rows, SHOWN_ROWS))
        if not output:
            return Result(len(first_rows) + sum(result.ntuples for result in results), columns, first_rows)
        from ondatra_sched.jobs.postgres_output import save

        types = [first.ftype(index) for index in range(first.nfields)]
        return Result(save(columns, types, chain(first_rows, rows), output), columns, first_rows)

    def _connect(self, seconds: int) -> psycopg.Connection[Any]:
        added = {name: value for name, value in self._variables.items() if name not in os.environ}
        os.environ.update(added)
        options: dict[str, Any] = {"fallback_application_name": "ondatra-sched", **self._options}
        if "PGCONNECT_TIMEOUT" not in os.environ:
            options.setdefault("connect_timeout", seconds)
        try:
            return psycopg.connect(
                autocommit=True, prepare_threshold=None, **{**options, "client_encoding": "utf8"}
            )
        except psycopg.Error as error:
            reason = str(error).strip().partition("\n")[0]
            raise OndatraError(
                f"Cannot connect to {self._name} ({self.shown}): {reason}",
                f"Check that the server is up, and the url at {self._where}.",
            ) from None
        finally:
            for name in added:
                del os.environ[name]

    def _send(self, text: str, values: list[object]) -> None:
        # A small number would go as smallint, and overflow where a literal does not.
        values = [Int4(value) if type(value) is int and abs(value) < 2**31 else value for value in values]
        adapter = Transformer(self._connection)
        dumped = adapter.dump_sequence(values, [PyFormat.TEXT] * len(values))
        pgconn = self._connection.pgconn
        pgconn.send_query_params(text.encode(), dumped, adapter.types, adapter.formats)
        pgconn.set_single_row_mode()
        while pgconn.flush():
            select.select([pgconn.socket], [pgconn.socket], [], 0.1)
            pgconn.consume_input()

    def _results(self, statement: Statement) -> Iterator[PGresult]:
        pgconn = self._connection.pgconn
        while True:
            while pgconn.is_busy():
                select.select([pgconn.socket], [], [], 0.1)  # on Windows, only the timeout lets a signal in
                pgconn.consume_input()
            result = pgconn.get_result()
            if result is None:
                return
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise _refusal(result, statement)
            yield result


def _text_rows(results: Iterator[PGresult], width: int) -> Iterator[TextRow]:
    for result in results:
        if result.ntuples:
            values = [result.get_value(0, index) for index in range(width)]
            yield [None if value is None else value.decode() for value in values]


def _parse_url(connection: Connection, url: str) -> dict[str, str]:
    """libpq's own complaints quote the URL, password and all."""
    try:
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        options = None
    # With a bare @ or / in it, a piece of the password is taken for the host or the database.
    if options is None or re.match(r"\w+://[^:@/]*:[^@/?]*[@/][^?]*@", url):
        raise OndatraError(
            f"{connection.where}: the url of connection {connection.name} is not valid.",
            "Write postgresql://user:${PASSWORD}@host:5432/database, with the password in .env.",
        )
    return options


def _refusal(result: PGresult, statement: Statement) -> StatementError:
    def field(name: pq.DiagnosticField) -> str:
        return (result.error_field(name) or b"").decode(errors="replace")

    message = field(_FIELD.MESSAGE_PRIMARY) or result.error_message.decode(errors="replace").strip()
    within = statement.text.count("\n", 0, max(int(field(_FIELD.STATEMENT_POSITION) or 1) - 1, 0))
    hint = field(_FIELD.MESSAGE_HINT)
    if result.error_field(_FIELD.SQLSTATE) in _NEEDS_NO_TRANSACTION:
        hint = NO_TRANSACTION_HINT
    details = (message, field(_FIELD.MESSAGE_DETAIL), field(_FIELD.CONTEXT))
    return StatementError("\n".join(filter(None, details)), statement.line + within, hint)
