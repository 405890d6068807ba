"""The answer to an ad hoc query, spelt by DuckDB itself so that no digit is lost."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.script import as_query, stream
from ondatra_sched.warehouse.session import Column, Row, Session

_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(\d+,\s*\d+\)")
_NESTED_TYPE = re.compile(r"(STRUCT|MAP|UNION|TUPLE)\(.*|.*\]|JSON|VARIANT", re.DOTALL)
# DuckDB writes these bare, which is not JSON. The first group passes over strings.
_BARE_WORD = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')
_ROWS_PER_INSERT = 5000


def last_query(session: Session, sql: str) -> str:
    """Runs all the statements but the last, and returns that as a query."""
    texts = [syntax.between(sql, found[0].start, found[-1].end) for found in syntax.statements(sql)]
    if not texts:
        raise OndatraError(
            "The query is empty.", 'For example: ondatrasql sql "SHOW ALL TABLES"', WRONG_USAGE
        )
    for text in texts[:-1]:
        session.run(text)
    return as_query(session, texts[-1])


def is_number(column: Column) -> bool:
    return bool(_NUMBER_TYPE.fullmatch(column.type))


def text_rows(session: Session, query: str, limit: int) -> tuple[list[Column], list[Row]]:
    columns = session.columns(f"FROM ({query})")
    return columns, session.rows(f"SELECT COLUMNS(*)::VARCHAR FROM ({query}) LIMIT {limit}")


def json_rows(session: Session, query: str) -> Iterator[str]:
    """An object for each row."""
    columns = session.columns(f"FROM ({query})")
    members = [f"{literal(json.dumps(column.name) + ': ')} || {_as_json(column)}" for column in columns]
    batches = stream(session, f"SELECT '{{' || concat_ws(', ', {', '.join(members)}) || '}}' FROM ({query})")
    next(batches)
    for (text,) in chain.from_iterable(batches):
        yield (
            _BARE_WORD.sub(lambda m: m[1] or f'"{m[0]}"', text)
            if "NaN" in text or "Infinity" in text
            else text
        )


def attach_tables(
    session: Session, name: str, tables: Mapping[str, tuple[str, Iterable[Mapping[str, object]]]]
) -> None:
    """A database in memory. Each table is given as its columns in SQL, and its rows."""
    session.run(f"ATTACH ':memory:' AS {identifier(name)} (READ_WRITE)")
    for table, (columns, rows) in tables.items():
        target = identifier(name, table)
        session.run(f"CREATE TABLE {target} ({columns})")
        shape = literal(json.dumps([dict(session.columns(f"FROM {target}"))]))
        waiting = iter(rows)
        while batch := list(islice(waiting, _ROWS_PER_INSERT)):
            records = f"from_json({literal(json.dumps(batch))}, {shape})"
            session.run(f"INSERT INTO {target} SELECT unnest({records}, max_depth := 2)")


def _as_json(column: Column) -> str:
    value = identifier(column.name)
    if column.type.startswith("TIMESTAMP"):
        iso = (
            f"regexp_replace(replace({value}::VARCHAR, ' ', 'T'), '(:\\d\\d(\\.\\d+)?[+-]\\d\\d)$', '\\1:00')"
        )
        spelt = f"to_json({iso})"
    elif is_number(column) and column.type not in ("FLOAT", "DOUBLE"):
        spelt = f"regexp_replace({value}::VARCHAR, '^(-?)[.]', '\\10.')"  # JSON has no .5
    elif is_number(column) or column.type == "BOOLEAN" or _NESTED_TYPE.fullmatch(column.type):
        spelt = f"to_json({value})"
    else:
        spelt = f"to_json({value}::VARCHAR)"
    return f"coalesce({spelt}::VARCHAR, 'null')"
