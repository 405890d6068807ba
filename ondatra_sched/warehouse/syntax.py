"""Reads SQL with DuckDB's own tokenizer and parser. Positions count bytes of UTF-8, as theirs do."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import duckdb

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import literal
from ondatra_sched.sql.trees import Tree, nodes, select
from ondatra_sched.warehouse.session import Session

_POSITIONS = re.compile(r',"query_location(?:_length)?":\d+')
_ENDS_PIVOT_COLUMNS = {"USING", "GROUP", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT", ")"}
_JINJA = re.compile(rb"\{\{(.*?\}\})?|\{%(.*?%\})?|\{#(.*?#\})?")


class Token(NamedTuple):
    start: int
    text: str
    kind: str  # keyword, identifier, operator, string_const, numeric_const or comment

    @property
    def end(self) -> int:
        return self.start + len(self.text.encode())

    @property
    def word(self) -> str:
        return self.text.upper()


class SqlSyntaxError(OndatraError):
    def __init__(self, message: str, line: int, hint: str = "") -> None:
        super().__init__(message, hint)
        self.line = line


class Parsed(NamedTuple):
    tree: Tree
    tree_hash: str  # the same for texts that differ only in comments and spacing
    open_columns: int = 0  # of a PIVOT; in the tree, each has a list of one value


def tokens(sql: str) -> list[Token]:
    data = sql.encode()
    found = duckdb.tokenize(sql)
    ends = [start for start, _ in found[1:]] + [len(data)]
    return [
        Token(start, data[start:end].decode().rstrip(), kind.name)
        for (start, kind), end in zip(found, ends, strict=False)
    ]


def code_tokens(sql: str) -> list[Token]:
    return [token for token in tokens(sql) if token.kind != "comment"]


def line_at(sql: str, position: int) -> int:
    return sql.encode().count(b"\n", 0, position) + 1


def between(sql: str, start: int, end: int) -> str:
    return sql.encode()[start:end].decode()


def statements(sql: str) -> list[list[Token]]:
    """Return the tokens of each statement, without comments or the closing semicolon."""
    found: list[list[Token]] = [[]]
    for token in code_tokens(sql):
        if token.text == ";":
            found.append([])
        else:
            found[-1].append(token)
    return [statement for statement in found if statement]


def closing(found: list[Token], opening: int) -> int:
    """Return the index of the bracket that closes the one at `opening`."""
    depth = 0
    for index in range(opening, len(found)):
        depth += (found[index].text in "([{") - (found[index].text in ")]}")
        if depth == 0:
            return index
    return len(found) - 1


def outside_brackets(found: list[Token], start: int = 0) -> Iterator[int]:
    """Yield the indexes of the tokens from `start` on that lie in no further bracket."""
    while start < len(found):
        yield start
        start = closing(found, start) + 1 if found[start].text in "([{" else start + 1


def unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def is_well_formed(session: Session, sql: str) -> bool:
    try:
        session.connection.extract_statements(sql)
    except duckdb.Error:
        return False
    return True


def parse(session: Session, sql: str) -> Parsed:
    """Parse one SELECT."""
    text = session.value(f"SELECT json_serialize_sql({literal(sql)})")
    result = json.loads(text)
    if result["error"] and result["error_type"] == "not implemented" and (spans := _open_pivots(sql)):
        return _parse_with_pivot_values(session, sql, spans)
    if result["error"] and result["error_type"] == "parser":
        position = int(result.get("position", len(sql.encode().rstrip())))
        raise _jinja_error(sql) or SqlSyntaxError(
            f"Parser Error: {result['error_message']}", line_at(sql, position)
        )
    if result["error"] or len(result["statements"]) != 1:
        raise SqlSyntaxError("this is not one SELECT.", 1)
    return Parsed(result["statements"][0]["node"], _POSITIONS.sub("", text))


def to_sql(session: Session, tree: Tree) -> str:
    text = json.dumps({"error": False, "statements": [{"node": tree}]})
    return str(session.value(f"SELECT json_deserialize_sql({literal(text)})"))


def expression_sql(session: Session, expression: Tree) -> str:
    return to_sql(session, select([{**expression, "alias": ""}])).removeprefix("SELECT ")


def _jinja_error(sql: str) -> SqlSyntaxError | None:
    data = sql.encode()
    for token in code_tokens(sql):
        if tag := _JINJA.match(data, token.start):
            return SqlSyntaxError(
                f"{tag[0].decode()} is Jinja, and a model is plain SQL.",
                line_at(sql, token.start),
                "Name the table itself, as in FROM staging.orders. "
                'The manual\'s page "Come from cron or dbt" (docs/migrating.md) has the rest.',
            )
    return None


def _open_pivots(sql: str) -> list[tuple[int, int]]:
    """Find each PIVOT column with no IN list. DuckDB makes several statements of those, with no tree."""
    found = code_tokens(sql)
    spans = []
    for start, token in enumerate(found):
        if token.word not in ("PIVOT", "PIVOT_WIDER"):
            continue
        before, has_list = 0, False  # the ON or the comma before the column
        for index in [*outside_brackets(found, start + 1), len(found)]:
            word = found[index].word if index < len(found) else ")"
            if before and (word == "," or word in _ENDS_PIVOT_COLUMNS):
                is_open = not has_list and index - 1 > before  # a comma may end the columns
                spans += [(found[before].end, found[index - 1].end)] if is_open else []
                before, has_list = index, False
            if word == ")" or (before and word in _ENDS_PIVOT_COLUMNS):
                break
            before = index if word == "ON" else 0 if word == "JOIN" else before
            has_list = has_list or bool(before and word == "IN")
    return sorted(set(spans))


def _parse_with_pivot_values(session: Session, sql: str, spans: list[tuple[int, int]]) -> Parsed:
    """The brackets keep a column such as `v > 5` whole."""
    data, added = sql.encode(), list[tuple[int, int]]()
    for place, text in sorted(pair for start, end in spans for pair in ((start, b"("), (end, b") IN (0) "))):
        place += sum(length for _, length in added)
        data = data[:place] + text + data[place:]
        added.append((place, len(text)))
    parsed = parse(session, data.decode())
    for node in nodes(parsed.tree):
        if "query_location" in node:
            node["query_location"] -= sum(length for place, length in added if place < node["query_location"])
    return Parsed(parsed.tree, parsed.tree_hash + "open pivot", len(spans))
