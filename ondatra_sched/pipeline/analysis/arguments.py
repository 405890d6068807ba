"""The arguments of calls: a macro's put in for its parameters, and a reader's worked out."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import literal
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.session import QueryError, Session

_LITERAL_MAKERS = {"row", "list_value", "struct_pack", "map", "-"}


def bound(node: Any, arguments: Mapping[str, Tree]) -> Any:
    """With a macro's arguments in place of its parameters."""
    if type(node) is list:
        return [bound(item, arguments) for item in node]
    if type(node) is not dict:
        return node
    if node.get("class") == "COLUMN_REF" and (name := ".".join(node["column_names"]).lower()) in arguments:
        return arguments[name]
    return {
        key: bound(value, arguments) for key, value in node.items() if not key.startswith("query_location")
    }


def texts_of(session: Session, expression: Tree) -> list[str] | None:
    """The value of an argument that is a string or a list of them; None if it depends on a row."""
    if expression["class"] == "CONSTANT":
        return [str(expression["literal"].get("text"))]
    if expression["class"] == "COLUMN_REF":
        return [".".join(expression["column_names"])]
    try:
        value = session.value(syntax.to_sql(session, trees.select([expression])))
    except QueryError:
        return None
    return [str(item) for item in (value if isinstance(value, list) else [value])]


def option_of(session: Session, argument: Tree, arguments: Mapping[str, Tree]) -> tuple[str, str]:
    """A reader's option, by its value, so that another value of a variable is another scan."""
    name, value = argument.get("name", ""), argument["expression"]
    if not name and value["type"] == "COMPARE_EQUAL" and value["left"]["class"] == "COLUMN_REF":
        name, value = value["left"]["column_names"][-1], value["right"]
    value = bound(value, arguments)
    sql = syntax.expression_sql(session, value)
    if any(node.get("function_name", "row") not in _LITERAL_MAKERS for node in trees.nodes(value)):
        with suppress(QueryError):
            kind, text = session.rows(f"SELECT typeof({sql}), CAST({sql} AS VARCHAR)")[0]
            if text is not None:
                sql = literal(text) if kind == "VARCHAR" else f"CAST({literal(text)} AS {kind})"
    return name.lower(), sql
