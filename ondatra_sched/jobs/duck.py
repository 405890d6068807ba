"""Runs a job on a DuckDB file: the warehouse, or another."""

import csv
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import islice, pairwise

from ondatra_sched.jobs.script import NO_TRANSACTION_HINT, SHOWN_ROWS, Result, Statement, StatementError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Settings
from ondatra_sched.project.working_directory import working_directory
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.opening import open_warehouse
from ondatra_sched.warehouse.script import as_query, check_syntax, stream
from ondatra_sched.warehouse.session import QueryError, Session


class Duck:
    _session: Session

    def __init__(self, settings: Settings, path: str, environment: Environment) -> None:
        self._layout = settings.layout
        self._path = path
        self._is_warehouse = path == settings.database
        self._environment = environment
        self._timezone = settings.timezone

    def split(self, sql: str) -> list[Statement]:
        data = sql.encode()
        statements = []
        line, counted_to = 1, 0
        for tokens in syntax.statements(sql):
            line += data.count(b"\n", counted_to, tokens[0].start)
            counted_to = tokens[0].start
            text = data[tokens[0].start : tokens[-1].end].decode()
            words = tuple(tokens[index].word for index in syntax.outside_brackets(tokens))
            statements.append(Statement(text, line, words, _parameters(tokens, line)))
        return statements

    def check(self, statements: list[Statement], *, transaction: bool) -> None:
        for statement in statements:
            with _blaming(statement):
                check_syntax(_parser(), statement.text)

    @contextmanager
    def opened(self, note: Callable[[str], None], *, transaction: bool) -> Iterator[None]:
        may_write = os.access(self._path, os.W_OK) or not os.path.exists(self._path)
        with (
            working_directory(self._layout.root),
            open_warehouse(self._path, write=may_write, note=note, zone=self._timezone) as self._session,
        ):
            if self._is_warehouse and os.path.isdir(os.path.join(self._layout.code, "config")):
                from ondatra_sched.warehouse.config import apply_config

                apply_config(self._session, self._layout, self._environment)
            with self._session.transaction() if transaction else nullcontext():
                yield

    def execute(self, statement: Statement, args: Sequence[object], output: str) -> Result:
        parameters = {str(number): args[number - 1] for number in statement.parameters}
        with _blaming(statement, exact=not output):
            if output:
                return self._save(as_query(self._session, statement.text, parameters), output)
            batches = stream(self._session, statement.text, parameters)
            (columns,), first = next(batches), next(batches, [])
            rows = len(first) + sum(map(len, batches))
        if statement.gives_rows:
            return Result(rows, columns, first[:SHOWN_ROWS])
        return Result(first[0][0] if first and columns == ("Count",) else None)

    def _save(self, query: str, path: str) -> Result:
        from ondatra_sched.warehouse.export import export

        if not path.lower().endswith(".xlsx"):
            return Result(export(self._session, query, path), *_first_rows_in(path))
        # A workbook is slow to read back, and never so large that a copy of its rows would not fit.
        query = f"FROM {self._session.scratch(query)[0]}"
        return Result(export(self._session, query, path), *_first_rows_of(self._session, query))


@cache
def _parser() -> Session:
    """Return one session for all jobs, since opening it takes longer than checking a hundred."""
    return Session()


def _parameters(tokens: list[syntax.Token], line: int) -> tuple[int, ...]:
    if tokens[0].word == "PREPARE":  # they are that statement's own
        return ()
    marks = [
        (mark.text, name.text) for mark, name in pairwise([*tokens, tokens[0]]) if mark.text in ("$", "?")
    ]
    if not all(mark == "$" and name.isdecimal() for mark, name in marks):
        raise StatementError("a job's parameters go by number.", line, "Write $1, $2, ... for its args.")
    return tuple(sorted({int(name) for _, name in marks}))


@contextmanager
def _blaming(statement: Statement, *, exact: bool = True) -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        within = (error.line or 1) if exact else 1
        hint = NO_TRANSACTION_HINT if "Cannot CHECKPOINT" in error.message else ""
        raise StatementError(error.message, statement.line + within - 1, hint) from None


def _first_rows_of(session: Session, query: str) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
    batches = stream(session, f"SELECT COLUMNS(*)::VARCHAR FROM ({query} LIMIT {SHOWN_ROWS})")
    return next(batches)[0], next(batches, [])


def _first_rows_in(path: str) -> tuple[Sequence[str], Sequence[Sequence[object]]]:
    """Read them from the file, since a second run of the query could give others. A failure gives none."""
    from ondatra_sched.warehouse.export import as_text_cell

    try:
        if path.lower().endswith(".csv"):
            with open(path, encoding="utf-8", newline="") as file:
                columns, *rows = (  # without the apostrophes that are there for a spreadsheet
                    [cell[1:] if as_text_cell(cell[1:]) == cell else cell for cell in row]
                    for row in islice(csv.reader(file), SHOWN_ROWS + 1)
                )
            return columns, rows
        if path.lower().endswith((".json", ".jsonl", ".ndjson")):
            with open(path, encoding="utf-8") as file:  # an object on each line, in an array too
                lines = [line.strip(" \t\n,") for line in islice(file, SHOWN_ROWS + 1)]
            records = [json.loads(line, parse_float=str) for line in lines if line.startswith("{")]
            return list(records[0]) if records else (), [list(row.values()) for row in records[:SHOWN_ROWS]]
        return _first_rows_of(_parser(), f"FROM read_parquet({literal(path)})")
    except (csv.Error, ValueError, QueryError):
        return (), ()
