"""Takes CREATE VIEW and CREATE MACRO statements apart, since DuckDB gives no parse tree for them."""

from itertools import pairwise
from typing import NamedTuple

from ondatra_sched.warehouse.syntax import Token, between, closing, code_tokens, outside_brackets, unquoted


class Body(NamedTuple):
    """The query of a view, or one overload of a macro."""

    query: str  # a scalar macro's expression is given as a SELECT
    signature: str = ""  # a macro's parameters with their types and defaults, or a view's list of columns
    parameters: tuple[str, ...] = ()
    defaults: tuple[tuple[str, str], ...] = ()  # a parameter, and its default as a SELECT
    is_table: bool = True
    is_typed: bool = False  # a parameter has a type, to which DuckDB casts its argument


def view_body(ddl: str) -> Body:
    found = code_tokens(ddl)
    level = list(outside_brackets(found))
    start = next(index for index in level if found[index].word == "AS")
    lists = [i for i in level if i < start and found[i].text == "(" and found[i - 1].word != "WITH"]
    columns = found[lists[0] + 1 : closing(found, lists[0])] if lists else []
    end = found[-1].start if found[-1].text == ";" else found[-1].end
    return Body(between(ddl, found[start].end, end), " ".join(token.text for token in columns))


def macro_bodies(sql: str, found: list[Token]) -> list[Body]:
    """Read `(a, b := 1) AS [TABLE] body` from the tokens `found`, and further overloads after commas."""
    starts = [index + 1 for index in outside_brackets(found) if found[index].text == ","]
    starts = [
        index
        for index in [0, *starts]
        if found[index].text == "("
        and [token.word for token in found[closing(found, index) + 1 :][:1]] == ["AS"]
    ]
    return [_overload(sql, found[start : end - 1]) for start, end in pairwise([*starts, len(found) + 1])]


def _overload(sql: str, found: list[Token]) -> Body:
    close = closing(found, 0)
    inside = found[1:close]
    commas = [index for index in outside_brackets(inside) if inside[index].text == ","]
    names, defaults, is_typed = [], [], False
    for before, end in pairwise([-1, *commas, len(inside)]) if inside else ():
        name, *rest = inside[before + 1 : end]
        names.append(unquoted(name.text).lower())
        mark = next((token for token in rest if token.text in (":=", "=>")), None)
        defaults += [(names[-1], "SELECT " + between(sql, mark.end, rest[-1].end))] if mark else []
        is_typed |= bool(rest) and rest[0] != mark
    is_table = found[close + 2].word == "TABLE"
    body = between(sql, found[close + 1 + is_table].end, found[-1].end)
    signature = " ".join(token.text for token in inside)
    query = body if is_table else f"SELECT {body}"
    return Body(query, signature, tuple(names), tuple(defaults), is_table, is_typed)
