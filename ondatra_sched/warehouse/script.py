"""Statements that users write in full, for jobs and `sql`, where a model is only a SELECT."""

from collections.abc import Iterator, Mapping

import duckdb

from ondatra_sched.errors import OndatraError
from ondatra_sched.warehouse.session import Row, Session
from ondatra_sched.warehouse.syntax import code_tokens

_BATCH_ROWS = 2048
_RESULT_VIEW = "_ondatra_result"

Parameters = Mapping[str, object]


def check_syntax(session: Session, statement: str) -> bool:
    """Only parses it. Returns whether it is one SELECT."""
    with session.our_errors():
        parsed = session.connection.extract_statements(statement)
    return [found.type for found in parsed] == [duckdb.StatementType.SELECT]


def stream(session: Session, statement: str, parameters: Parameters | None = None) -> Iterator[list[Row]]:
    """First the columns' names, as a batch of one row; then the rows, a batch at a time."""
    session.run(statement, parameters or None)
    yield [tuple(column[0] for column in session.connection.description or ())]
    while True:
        try:
            with session.our_errors():
                batch = session.connection.fetchmany(_BATCH_ROWS)
        except OverflowError as error:
            raise OndatraError(f"A value is too large to show: {error}.", "Cast it to VARCHAR.") from None
        if not batch:
            return
        yield batch


def as_query(session: Session, statement: str, parameters: Parameters | None = None) -> str:
    """A query for the statement's rows, to be run once. A statement that is no query is run here."""
    is_query = check_syntax(session, statement)
    if is_query and any(token.word == "RETURNING" for token in code_tokens(statement)):
        # A WITH that changes a table cannot stand in brackets.
        table = session.scratch_name()
        session.run(f"CREATE TEMP TABLE {table} AS {statement}", parameters or None)
        return f"FROM {table}"
    if is_query and not parameters:
        return statement
    with session.our_errors():
        session.connection.register(
            _RESULT_VIEW, session.connection.sql(statement, params=parameters or None)
        )
    return f"FROM {_RESULT_VIEW}"
