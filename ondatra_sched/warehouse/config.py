"""Sets a session up from `config/**/*.sql`."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.discovery import find_files
from ondatra_sched.project.environment import PLACEHOLDER, Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.text import read_text
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.session import QueryError, Session
from ondatra_sched.warehouse.syntax import (
    Token,
    between,
    closing,
    code_tokens,
    line_at,
    outside_brackets,
    statements,
    unquoted,
)

_PIECE = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<escaped>\b[eE]'(?:[^'\\]|\\.|'')*')|(?P<string>'(?:[^']|'')*')"""
    r"""|(?P<name>"(?:[^"]|"")*")|\$\$(?P<dollars>.*?)\$\$|\$\{\w+\}""",
    re.DOTALL,
)
_BARE_VALUE = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?|true|false", re.IGNORECASE | re.ASCII)
_CREATE = re.compile(r"CREATE (OR REPLACE )?(TEMP |TEMPORARY )?(MACRO|FUNCTION|VIEW|TYPE) (IF NOT EXISTS )?")
# These change how a query is run, or how it is let in, but not its rows.
_NO_INPUT = re.compile(
    r"(FORCE )?INSTALL |CREATE (OR REPLACE )?(\w+ )?SECRET |(ATTACH|DETACH) |CREATE SCHEMA "
    r"|(SET|RESET|PRAGMA) (GLOBAL |SESSION )?(MEMORY_LIMIT|MAX_MEMORY|THREADS|WORKER_THREADS"
    r"|(MAX_)?TEMP_DIRECTORY\w*|CHECKPOINT_THRESHOLD|\w*PROGRESS_BAR\w*|S3_\w+|HTTP_\w+)\b"
)
_LEAVES_TABLES = re.compile(r"(SET|RESET|PRAGMA|LOAD) |CREATE (TABLE|SEQUENCE) IF NOT EXISTS ")


class Body(NamedTuple):
    parameters: list[str]
    query: str  # a scalar macro's expression is given as a SELECT
    signature: str = ""  # the parameters with their types and defaults
    is_untyped: bool = True


class Statement(NamedTuple):
    sql: str
    path: str
    line: int

    def run(self, session: Session) -> None:
        try:
            session.run(self.sql)
        except QueryError as error:
            error.message = f"{self.path}:{self.line + (error.line or 1) - 1}: {error.message}"
            raise


@dataclass
class Config:
    definitions: dict[str, list[Body]] = field(default_factory=dict)  # macros, and views as `view NAME`
    variable_queries: list[str] = field(default_factory=list)  # what the variables are set to
    settings: list[str] = field(default_factory=list)  # statements that may change any query's rows
    may_write: bool = False  # it has statements that may change tables
    waiting: dict[str, Statement] = field(default_factory=dict)  # definitions that read a table not yet there

    def create_waiting(self, session: Session, names: Iterable[str]) -> None:
        for name in [name for name in self.waiting if name in names]:
            self.waiting[name].run(session)
            del self.waiting[name]


def apply_config(
    session: Session, layout: Layout, environment: Environment, paths: list[str] | None = None
) -> Config:
    """`paths` are the files, from the root, where the caller has listed them already."""
    config = Config()
    for path in find_files(layout, "config", (".sql",)) if paths is None else paths:
        text = _fill(read_text(os.path.join(layout.root, path), path), path, environment)
        for found in statements(text):
            statement = Statement(
                between(text, found[0].start, found[-1].end), path, line_at(text, found[0].start)
            )
            try:
                _apply(session, statement, config)
            except QueryError as error:
                if "read-only mode" not in error.message:
                    raise OndatraError(environment.redact(error.message), f"Mend {path}.") from None
    return config


def view_query(ddl: str) -> str:
    found = code_tokens(ddl)
    start = next(index for index in outside_brackets(found) if found[index].word == "AS")
    return between(ddl, found[start].end, found[-1].start if found[-1].text == ";" else found[-1].end)


def _apply(session: Session, statement: Statement, config: Config) -> None:
    found = code_tokens(statement.sql)
    words = " ".join(token.word for token in found) + " "
    if created := _CREATE.match(words):
        return _define(session, statement, found, created, config)
    if words.startswith("USE "):
        raise OndatraError(
            f"{statement.path}:{statement.line}: USE would move the models out of the warehouse.",
            "Name the database or schema in the queries instead.",
        )
    statement.run(session)
    if words.startswith("SET VARIABLE "):
        config.variable_queries.append("SELECT " + between(statement.sql, found[3].end, found[-1].end))
    elif not _NO_INPUT.match(words):
        if _LEAVES_TABLES.match(words):
            config.settings.append(" ".join(token.text for token in found))
        else:
            config.may_write = True
    return None


def _define(
    session: Session, statement: Statement, found: list[Token], created: re.Match[str], config: Config
) -> None:
    """As a temporary object, so that the warehouse never holds one that `config/` no longer has."""
    start = len(created[0].split())
    if start + 2 > len(found):
        return statement.run(session)
    if found[start + 1].text == ".":
        raise OndatraError(
            f"{statement.path}:{statement.line}: a {created[3].lower()} in config/ cannot be in a schema.",
            "Give it a plain name.",
        )
    text = f"CREATE OR REPLACE TEMP {created[3]} {between(statement.sql, found[start].start, found[-1].end)}"
    temporary = statement._replace(
        sql=text, line=statement.line + line_at(statement.sql, found[start].start) - 1
    )
    name = ("view " if created[3] == "VIEW" else "") + unquoted(found[start].text).lower()
    try:
        temporary.run(session)
    except QueryError as error:
        words = {unquoted(token.text).lower() for token in found[start + 1 :]}
        if error.kind == "ParserException" or not words & {"from", *config.waiting}:
            raise
        config.waiting[name] = temporary
    if created[3] == "TYPE":
        config.settings.append(text)
    elif created[3] == "VIEW":
        config.definitions[name] = [Body([], view_query(statement.sql))]
    else:
        config.definitions[name] = _macro_bodies(statement.sql, found[start + 1 :])
    return None


def _macro_bodies(sql: str, found: list[Token]) -> list[Body]:
    """`(a, b := 1) AS [TABLE] body`, and further overloads after commas."""
    level = list(outside_brackets(found))
    starts = [
        index
        for index in level
        if found[index].text == "("
        and (index == 0 or found[index - 1].text == ",")
        and [token.word for token in found[closing(found, index) + 1 :][:1]] == ["AS"]
    ]
    bodies = []
    for start, end in zip(starts, [*(later - 1 for later in starts[1:]), len(found)], strict=True):
        close = closing(found, start)
        inside = found[start + 1 : close]
        starts_of_names = [i for i in outside_brackets(inside) if i == 0 or inside[i - 1].text == ","]
        names = [inside[i].text for i in starts_of_names]
        is_table = found[close + 2].word == "TABLE"
        body = between(sql, found[close + 1 + is_table].end, found[end - 1].end)
        query = body if is_table else f"SELECT {body}"
        is_untyped = all(inside[i + 1].text in (",", ":=") for i in starts_of_names if i + 1 < len(inside))
        signature = " ".join(token.text for token in inside)
        bodies.append(Body([unquoted(name).lower() for name in names], query, signature, is_untyped))
    return bodies


def _fill(text: str, path: str, environment: Environment) -> str:
    """Puts in each `${NAME}` so that its value stays a value."""

    def fill(piece: re.Match[str]) -> str:
        if piece["comment"] or not PLACEHOLDER.search(piece[0]):
            return piece[0]
        where = f"{path}:{text.count(chr(10), 0, piece.start()) + 1}"
        if piece["dollars"]:
            return literal(environment.expand(piece["dollars"], where))
        if piece["escaped"]:
            return environment.expand(piece[0], where, lambda value: re.sub(r"['\\]", r"\g<0>\g<0>", value))
        if piece["string"] or piece["name"]:
            mark = piece[0][0]
            return environment.expand(piece[0], where, lambda value: value.replace(mark, mark * 2))
        value = environment.expand(piece[0], where)
        return f" {value}" if _BARE_VALUE.fullmatch(value) else literal(value)

    return _PIECE.sub(fill, text)
