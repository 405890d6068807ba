"""Small questions about expressions and FROM clauses."""

from collections.abc import Iterator, Mapping
from typing import Any

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, EXPANDING
from ondatra_sched.sql.trees import Tree, nodes


def conjuncts(condition: Tree | None) -> list[Tree]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [part for child in condition["children"] for part in conjuncts(child)]
    return [condition] if condition else []


def conjunction(parts: list[Tree]) -> Tree | None:
    if len(parts) > 1:
        return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": parts}
    return parts[0] if parts else None


def of_class(expression: Any, *classes: str) -> list[Tree]:
    """Return the parts that have one of these classes, outside any subquery."""
    return [node for node in nodes(expression, subqueries=False) if node.get("class") in classes]


def name_of(call: Tree) -> str:
    return str(call.get("function_name", "")).lower()


def calls_of(expression: Any, role: str, roles: Mapping[str, str]) -> list[Tree]:
    return [call for call in of_class(expression, "FUNCTION") if roles.get(name_of(call)) == role]


def is_method_call(node: Tree) -> bool:
    """Tell whether a call is written as `x.upper()`, which hides its column in its name."""
    return node.get("class") == "FUNCTION" and node.get("schema") not in (None, "", "main")


def column_uses(expression: Any) -> list[Tree]:
    """Return the parts that name a column, outside any subquery."""
    return [
        node for node in nodes(expression, subqueries=False) if "column_names" in node or is_method_call(node)
    ]


def is_per_row(expression: Any, roles: Mapping[str, str]) -> bool:
    """Tell whether an expression has no aggregate, GROUPING() or window."""
    return not any(
        node.get("class") == "WINDOW"
        or node.get("type") == "GROUPING_FUNCTION"
        or roles.get(name_of(node)) == AGGREGATE
        for node in nodes(expression, subqueries=False)
    )


def first_names(expression: Any) -> set[str]:
    """Return the first part of each column name, in lower case, in subqueries too."""
    return {node["column_names"][0].lower() for node in nodes(expression) if "column_names" in node}


def whole_number(expression: Tree | None) -> int:
    """Return the value of a constant that is all digits, and 0 for anything else."""
    value = (expression or {}).get("literal", {})
    return int(value["text"]) if value.get("kind") == "INTEGER" and value["text"].isdigit() else 0


def modifier(tree: Tree, kind: str) -> Tree:
    """Return a query's DISTINCT, ORDER or LIMIT, which is empty if it has none."""
    return next((one for one in tree["modifiers"] if one["type"].startswith(kind)), {})


def without(tree: Tree, *kinds: str) -> Tree:
    """Return a query without those of its modifiers."""
    return tree | {"modifiers": [one for one in tree["modifiers"] if not one["type"].startswith(kinds)]}


def is_grouped(tree: Tree, roles: Mapping[str, str]) -> bool:
    return bool(
        tree.get("group_sets")
        or tree.get("having")
        or tree.get("aggregate_handling") == "FORCE_AGGREGATES"
        or calls_of([tree.get("select_list"), tree.get("qualify"), tree["modifiers"]], AGGREGATE, roles)
    )


def unsorted(tree: Tree, roles: Mapping[str, str]) -> Tree:
    """Return a query without its ORDER BY, unless that has a say in which rows it gives or reads."""
    plain, order = without(tree, "ORDER"), modifier(tree, "ORDER")
    counts = (
        modifier(tree, "LIMIT")
        or modifier(tree, "DISTINCT").get("distinct_on_targets")
        or is_grouped(plain, roles) != is_grouped(tree, roles)
        or calls_of(order, EXPANDING, roles)
        or of_class(order, "SUBQUERY")
    )
    return tree if counts else plain


def joins(source: Tree) -> Iterator[Tree]:
    if source["type"] == "JOIN":
        yield from joins(source["left"])
        yield from joins(source["right"])
        yield source


def holds_slot(tree: Any, slot: str) -> bool:
    return any(node.get("table_name") == slot for node in nodes(tree))
