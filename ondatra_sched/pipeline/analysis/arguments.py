"""Puts a macro's arguments in for its parameters, and works out the arguments of a reader."""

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
    """Return a copy of the tree with a macro's arguments in place of its parameters, as DuckDB puts them."""
    if type(node) is list:
        return [bound(item, arguments) for item in node]
    if type(node) is not dict:
        return node
    if node.get("class") == "COLUMN_REF" and (name := ".".join(node["column_names"]).lower()) in arguments:
        return arguments[name] | {"alias": node["alias"]}
    copy = {
        key: bound(value, arguments)
        for key, value in node.items()
        if not key.startswith("query_location") and not (key == "arguments" and value)
    }
    if node.get("arguments"):
        # `doc -> 'a'` parses as a lambda too. DuckDB takes it for one in the arguments of any call but ->>.
        takes_lambdas = node.get("function_name") != "->>"
        copy["arguments"] = [
            bound(argument, _outside_lambda(argument, arguments) if takes_lambdas else arguments)
            for argument in node["arguments"]
        ]
    return copy


def _outside_lambda(argument: Tree, arguments: Mapping[str, Tree]) -> Mapping[str, Tree]:
    value = argument.get("expression", {})
    if value.get("class") != "LAMBDA" or value["lhs"].get("function_name", "row") != "row":
        return arguments
    own = {".".join(node.get("column_names", ())).lower() for node in trees.nodes(value["lhs"])}
    return {name: given for name, given in arguments.items() if name not in own}


def is_method_call(call: Tree) -> bool:
    """Tell whether it may be a call such as `ts.age()`, whose first argument is in its name."""
    return call.get("schema", "").lower() not in ("", "main", "system", "temp", "pg_catalog")


def arguments_of(call: Tree, outer: Mapping[str, Tree]) -> list[tuple[str, Tree]]:
    """Return each argument's name, if it has one, and its value. `outer` are those of the calling macro."""
    given = [(a.get("name", "").lower(), a["expression"]) for a in call.get("arguments", ())]
    if is_method_call(call):
        given.insert(0, ("", trees.column_ref(*call["qualified_name"]["path"][:-1])))
    return [(name, bound(value, outer)) for name, value in given]


def texts_of(session: Session, expression: Tree) -> list[str] | None:
    """Return the value of an argument that is a string or a list of them, or None if it depends on a row."""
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
    """Return a reader's option by its value, so that another value of a variable is another scan."""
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
