"""DuckDB's parse tree, as the JSON that it prints: walking it and building parts of it."""

import marshal
from collections.abc import Callable, Iterator
from typing import Any

Tree = dict[str, Any]


def nodes(tree: Any, *, subqueries: bool = True) -> Iterator[Tree]:
    """Every object in a tree, or in a list of trees."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if type(node) is list:
            waiting.extend(node)
        elif type(node) is dict:
            yield node
            for key, value in node.items():
                if value and type(value) is not str and (subqueries or key != "subquery"):
                    waiting.append(value)


def transform(tree: Any, replace: Callable[[Tree], Tree | None]) -> Any:
    """Return a copy of a tree, or of a list of trees, without positions and with some objects replaced.

    `replace` sees parents first. What it returns is taken as it is; after None, the children have their turn.
    """
    if type(tree) is list:
        return [transform(item, replace) for item in tree]
    if type(tree) is not dict:
        return tree
    return replace(tree) or {
        key: transform(value, replace) for key, value in tree.items() if not key.startswith("query_location")
    }


def copy(tree: Tree) -> Tree:
    # From version 3 on, shared parts would stay shared.
    return dict(marshal.loads(marshal.dumps(tree, 2)))


def column_ref(*parts: str, alias: str = "") -> Tree:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": alias, "column_names": list(parts)}


def table_ref(name: str, alias: str) -> Tree:
    return {"type": "BASE_TABLE", "table_name": name, "qualified_name": {"path": [name]}, "alias": alias}


def renamed_call(call: Tree, name: str) -> Tree:
    return call | {"function_name": name, "qualified_name": {"path": [name]}}


def operation(operator: str, *operands: Tree) -> Tree:
    call = {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "alias": "",
        "is_operator": True,
        "arguments": [{"expression": operand} for operand in operands],
        "order_bys": {"type": "ORDER_MODIFIER", "orders": []},
    }
    return renamed_call(call, operator)


def call(name: str, *arguments: Tree) -> Tree:
    return operation(name, *arguments) | {"is_operator": False}


def operator(kind: str, *children: Tree) -> Tree:
    """Return what the parser makes of COALESCE, GROUPING, NOT and the like."""
    return {"class": "OPERATOR", "type": kind, "alias": "", "children": list(children)}


def constant(kind: str, text: str) -> Tree:
    return {
        "class": "CONSTANT",
        "type": "VALUE_CONSTANT",
        "alias": "",
        "literal": {"kind": kind, "text": text},
    }


TRUE = constant("BOOLEAN", "true")


def star() -> Tree:
    return {"class": "STAR", "type": "STAR", "alias": ""}


def select(items: list[Tree], source: Tree | None = None) -> Tree:
    return {
        "type": "SELECT_NODE",
        "cte_map": {"map": []},
        "modifiers": [],
        "select_list": items,
        "from_table": source or {"type": "EMPTY"},
        "where_clause": None,
        "group_expressions": [],
        "group_sets": [],
        "having": None,
        "qualify": None,
        "aggregate_handling": "STANDARD_HANDLING",
    }
