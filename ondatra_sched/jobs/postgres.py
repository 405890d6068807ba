"""Runs jobs on PostgreSQL. Results are taken row by row as the server's text, so nothing is rounded."""

import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice

from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import Int4

from ondatra_sched.connections.postgres import PostgresConnection, PostgresServer, with_details
from ondatra_sched.errors import OndatraError
from ondatra_sched.jobs import postgres_sql
from ondatra_sched.jobs.script import NO_TRANSACTION_HINT, SHOWN_ROWS, Result, Statement, StatementError

_CHECK_SECONDS = 2
_SYNTAX_ERROR = b"42601"
_NEEDS_NO_TRANSACTION = (b"25001", b"2D000")
_WITH_ROWS = (pq.ExecStatus.SINGLE_TUPLE, pq.ExecStatus.TUPLES_OK)
_FIELD = pq.DiagnosticField

TextRow = list[str | None]


class Postgres:
    _connection: PostgresConnection

    def __init__(self, server: PostgresServer) -> None:
        self._server = server

    def split(self, sql: str) -> list[Statement]:
        return postgres_sql.split(sql)

    def check(self, statements: list[Statement], *, transaction: bool) -> None:
        """Has the server parse each statement. A server that is down now is no mistake in the job."""
        for statement in statements:
            if transaction and statement.verb == "VACUUM":
                reason = "VACUUM cannot run inside a transaction block."
                raise StatementError(reason, statement.line, NO_TRANSACTION_HINT)
        refusal = None
        with suppress(OndatraError), self._server.connect(_CHECK_SECONDS) as connection:
            for statement in statements:
                # A pooler gives the connection to others between transactions, so the setting is local.
                connection.execute("BEGIN; SET LOCAL lock_timeout = 100")
                result = connection.pgconn.prepare(b"", statement.text.encode())
                connection.execute("ROLLBACK")
                if result.error_field(_FIELD.SQLSTATE) == _SYNTAX_ERROR:
                    refusal = _refusal(result, statement)
                    break
        if refusal:
            raise refusal

    @contextmanager
    def opened(self, note: Callable[[str], None], *, transaction: bool) -> Iterator[None]:
        with self._server.connect() as self._connection:
            connection = self._connection
            connection.add_notice_handler(lambda said: note(f"{said.severity}: {said.message_primary}"))
            if transaction:
                connection.execute("BEGIN; SET LOCAL DateStyle = ISO")
            elif not (connection.info.parameter_status("DateStyle") or "").startswith("ISO"):
                connection.execute("SET DateStyle = ISO")  # poolers keep this one setting for each client
            yield
            if transaction:
                connection.execute("COMMIT")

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


def _refusal(result: PGresult, statement: Statement) -> StatementError:
    def field(name: pq.DiagnosticField) -> str:
        return (result.error_field(name) or b"").decode(errors="replace")

    message = field(_FIELD.MESSAGE_PRIMARY) or result.error_message.decode(errors="replace").strip()
    within = statement.text.count("\n", 0, max(int(field(_FIELD.STATEMENT_POSITION) or 1) - 1, 0))
    hint = field(_FIELD.MESSAGE_HINT)
    if result.error_field(_FIELD.SQLSTATE) in _NEEDS_NO_TRANSACTION:
        hint = NO_TRANSACTION_HINT
    text = with_details(message, field(_FIELD.MESSAGE_DETAIL), field(_FIELD.CONTEXT))
    return StatementError(text, statement.line + within, hint)
