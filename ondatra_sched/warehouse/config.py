"""Sets a session up from `config/**/*.sql`."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.discovery import find_files
from ondatra_sched.project.environment import PLACEHOLDER, Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.text import read_text
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.definitions import Body, macro_bodies, view_body
from ondatra_sched.warehouse.reserved import RESERVED
from ondatra_sched.warehouse.session import QueryError, Session
from ondatra_sched.warehouse.syntax import (
    Token,
    between,
    code_tokens,
    is_well_formed,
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
_DROP = re.compile(r"DROP (VIEW|MACRO|FUNCTION) (TABLE )?(IF EXISTS )?")
# These change how a query is run, or how it is let in, but not its rows.
_NO_INPUT = re.compile(
    r"(FORCE )?INSTALL |CREATE (OR REPLACE )?(\w+ )?SECRET |(ATTACH|DETACH) |CREATE SCHEMA "
    r"|(SET|RESET|PRAGMA) (GLOBAL |SESSION )?(MEMORY_LIMIT|MAX_MEMORY|THREADS|WORKER_THREADS"
    r"|(MAX_)?TEMP_DIRECTORY\w*|CHECKPOINT_THRESHOLD|\w*PROGRESS_BAR\w*|S3_\w+|HTTP_\w+)\b"
)
_LEAVES_TABLES = re.compile(r"(SET|RESET|PRAGMA|LOAD) |CREATE (TABLE|SEQUENCE) IF NOT EXISTS ")
_SETS_UP_REMOTE_ACCESS = re.compile(
    r"CREATE (OR REPLACE )?(\w+ )?SECRET .*\bTYPE '?(S3|R2|GCS|HTTP)\b"
    r"|SET (GLOBAL |SESSION )?(S3|HTTP)_|(LOAD|(FORCE )?INSTALL) '?(HTTPFS|AWS)\b"
)
# DuckDB binds a view as it creates it, and would download an extension for these.
_NEEDS_EXTENSION = re.compile(r"\bREAD_XLSX\b|\.(XLS[XM]?|ODS)['\"]|'(S3|HTTPS?)://")

TOO_EARLY = (
    "config/ is applied before the models run. For a value that comes from a model, "
    "write a macro: CREATE MACRO latest() AS (SELECT max(id) FROM raw.orders)."
)


class Statement(NamedTuple):
    sql: str
    path: str
    line: int

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}"

    def run(self, session: Session) -> None:
        try:
            session.run(self.sql)
        except QueryError as error:
            error.message = f"{self.path}:{self.line + (error.line or 1) - 1}: {error.message}"
            raise


@dataclass
class Config:
    """What `config/` holds. A definition's key is `macro NAME`, `table macro NAME` or `view NAME`."""

    definitions: dict[str, list[Body]] = field(default_factory=dict)
    queries: dict[str, str] = field(
        default_factory=dict
    )  # those whose results it kept, and where each stands
    settings: list[str] = field(default_factory=list)  # statements that may change any query's rows
    may_write: bool = False  # it has statements that may change tables
    skipped: list[Statement] = field(default_factory=list)  # writes that a read-only session left out
    has_remote_access: bool = False  # it sets DuckDB up to read URLs by itself
    statements: dict[str, Statement] = field(default_factory=dict)  # that create the definitions
    waiting: set[str] = field(default_factory=set)  # definitions that are not in the session yet

    def create(self, session: Session, keys: Collection[str], queries: Mapping[str, str] = {}) -> None:
        """Create those of these definitions that waited for a table.

        Each one in `queries` gets that query for its body, until it is next asked for.
        """
        for key, statement in self.statements.items() if self.waiting or queries else ():
            if key in queries:
                head = statement.sql.removesuffix(self.definitions[key][0].query)
                statement._replace(sql=f"{head} {queries[key]}").run(session)
                self.waiting.add(key)
            elif key in self.waiting and key in keys:
                statement.run(session)
                self.waiting.remove(key)


def apply_config(
    session: Session,
    layout: Layout,
    environment: Environment,
    paths: list[str] | None = None,
    *,
    for_models: bool = False,
) -> Config:
    """Run the statements of `paths`, which are from the root, or else of all of `config/`.

    Models get workbooks and URLs from our own readers, so `for_models` lets definitions that read them wait.
    """
    config = Config()
    for path in find_files(layout, "config", (".sql",)) if paths is None else paths:
        text = _fill(read_text(os.path.join(layout.code, path), path), path, environment)
        for found in statements(text):
            statement = Statement(
                between(text, found[0].start, found[-1].end), path, line_at(text, found[0].start)
            )
            try:
                _apply(session, statement, config, for_models)
            except QueryError as error:
                lacks_table = error.kind == "CatalogException" and "Table with name" in error.message
                hint = f"Mend {path}. {TOO_EARLY}" if lacks_table else f"Mend {path}."
                raise OndatraError(error.message, hint) from None
    return config


def _apply(session: Session, statement: Statement, config: Config, for_models: bool) -> None:
    found = code_tokens(statement.sql)
    words = " ".join(token.word for token in found) + " "
    created = _CREATE.match(words)
    if created and len(found) > len(created[0].split()) + 1:
        defers = for_models and bool(_NEEDS_EXTENSION.search(words))
        return _define(session, statement, found, created, config, defers)
    if words.startswith("USE "):
        raise OndatraError(
            f"{statement.where}: USE would move the models out of the warehouse.",
            "Name the database or schema in the queries instead.",
        )
    if query := _query_in(statement.sql, found, words):
        config.queries[query] = statement.where
        _create_mentioned(session, found, config)
    try:
        statement.run(session)
    except QueryError as error:
        needs_skipped = config.skipped and error.kind == "CatalogException" and "Table with" in error.message
        if "read-only mode" not in error.message and not needs_skipped:
            raise
        config.skipped.append(statement)  # it still counts as a setting, or as a write
    if dropped := _DROP.match(words):
        kind = "view" if dropped[1] == "VIEW" else "table macro" if dropped[2] else "macro"
        key = f"{kind} {unquoted(found[len(dropped[0].split())].text).lower()}"
        config.definitions.pop(key, None)
        config.statements.pop(key, None)
    config.has_remote_access |= bool(_SETS_UP_REMOTE_ACCESS.match(words))
    if words.startswith("SET VARIABLE ") or _NO_INPUT.match(words):
        return None
    if _LEAVES_TABLES.match(words):
        config.settings.append(" ".join(token.text for token in found))
        config.settings += [digest(session.rows(query))] if query else []
    else:
        config.may_write = True
    return None


def _query_in(sql: str, found: list[Token], words: str) -> str:
    """Return the query whose result the statement keeps, in a variable, a setting or a table."""
    marks: tuple[str, ...]
    if words.startswith("SET VARIABLE ") or (words.startswith("SET ") and " ( " in words):
        prefix, marks = "SELECT ", ("=", "TO")
    elif re.match(r"CREATE (OR REPLACE )?(TEMP |TEMPORARY )?TABLE (?!IF NOT EXISTS )", words):
        prefix, marks = "", ("AS",)
    elif words.startswith("INSERT "):
        prefix, marks = "", ("WITH", "SELECT", "FROM", "VALUES")
    else:
        return ""
    level = list(outside_brackets(found))
    first = next((found[index] for index in level if found[index].word in marks), None)
    tail = (found[i - 1].start for i in level if (found[i - 1].word, found[i].word) == ("ON", "CONFLICT"))
    if not first:
        return ""
    return prefix + between(sql, first.start if "FROM" in marks else first.end, next(tail, found[-1].end))


def _create_mentioned(session: Session, found: list[Token], config: Config) -> None:
    names, keys = _names(found), []
    for key, statement in reversed(config.statements.items()):
        if key in config.waiting and key.rpartition(" ")[2] in names:
            names |= _names(code_tokens(statement.sql))
            keys.append(key)
    with suppress(QueryError):  # the statement that needs them will say what is missing
        config.create(session, keys)


def _define(
    session: Session,
    statement: Statement,
    found: list[Token],
    created: re.Match[str],
    config: Config,
    defers: bool,
) -> None:
    """Create a temporary object, so that the warehouse never holds one that `config/` no longer has."""
    kind, start = created[3], len(created[0].split())
    name = unquoted(found[start].text).lower()
    if found[start + 1].text == ".":
        raise OndatraError(
            f"{statement.where}: a {kind.lower()} in config/ cannot be in a schema.", "Give it a plain name."
        )
    if kind in ("MACRO", "FUNCTION") and name in RESERVED:
        raise OndatraError(
            f"{statement.where}: the macro {name} would hide a function of DuckDB that ondatrasql relies on.",
            "Give it another name.",
        )
    text = f"CREATE OR REPLACE TEMP {kind} {between(statement.sql, found[start].start, found[-1].end)}"
    temporary = statement._replace(
        sql=text, line=statement.line + line_at(statement.sql, found[start].start) - 1
    )
    if kind == "TYPE":
        return _define_type(session, temporary, config)
    if not is_well_formed(session, text):
        temporary.run(session)  # for DuckDB's own message
    bodies = [view_body(text)] if kind == "VIEW" else macro_bodies(statement.sql, found[start + 1 :])
    key = f"{'view' if kind == 'VIEW' else 'table macro' if bodies[0].is_table else 'macro'} {name}"
    if created[4] and key in config.definitions:
        return None
    config.statements.pop(key, None)  # a definition comes after those that it may use
    config.definitions[key], config.statements[key] = bodies, temporary
    config.waiting.add(key)
    try:
        config.create(session, [] if defers else [key])
    except QueryError:
        waiting = {other.rpartition(" ")[2] for other in config.waiting}
        if not _names(found[start + 1 :]) & {"from", "pivot", "unpivot", *waiting}:
            raise
    return None


def _define_type(session: Session, statement: Statement, config: Config) -> None:
    """Create a type, as an input of every model, since the analysis does not follow types."""
    found = code_tokens(statement.sql)
    name, rest = found[5].text, found[6:]
    _create_mentioned(session, rest, config)
    statement.run(session)
    config.settings.append(statement.sql)
    is_enum = [token.word for token in rest[:3]] == ["AS", "ENUM", "("]
    if is_enum and rest[3].kind != "string_const" and rest[3].text != ")":
        config.queries[between(statement.sql, rest[2].start, rest[-1].end)] = statement.where
        config.settings.append(digest(session.value(f"SELECT enum_range(NULL::{name})")))


def _names(found: list[Token]) -> set[str]:
    return {unquoted(token.text).lower() for token in found}


def _fill(text: str, path: str, environment: Environment) -> str:
    """Put in each `${NAME}`, quoted so that its value cannot become SQL."""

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
