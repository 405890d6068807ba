"""Small questions about expressions and FROM clauses."""

from collections.abc import Iterator, Mapping
from typing import Any

from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.sql.trees import Tree, nodes


def conjuncts(condition: Tree | None) -> list[Tree]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [part for child in condition["children"] for part in conjuncts(child)]
    return [condition] if condition else []


def conjunction(parts: list[Tree]) -> Tree | None:
    if len(parts) > 1:
        return {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": parts}
    return parts[0] if parts else None


def subquery_test(conjunct: Tree) -> Tree | None:
    """The positive form of `EXISTS`, `NOT EXISTS` or `IN (subquery)`."""
    inner = conjunct["children"][0] if conjunct["type"] == "OPERATOR_NOT" else conjunct
    if inner.get("subquery_type") == "EXISTS":
        return inner
    is_in = conjunct.get("subquery_type") == "ANY" and conjunct["comparison_type"] == "COMPARE_EQUAL"
    return conjunct if is_in else None


def calls_of(expression: Any, role: str, roles: Mapping[str, str]) -> list[Tree]:
    return [c for c in of_class(expression, "FUNCTION") if roles.get(c["function_name"].lower()) == role]


def has_role(expression: Any, role: str, roles: Mapping[str, str]) -> bool:
    return bool(calls_of(expression, role, roles))


def of_class(expression: Any, *classes: str) -> list[Tree]:
    return [node for node in nodes(expression, subqueries=False) if node.get("class") in classes]


def is_method_call(node: Tree) -> bool:
    """As `x.upper()`, which hides its column in its name."""
    return node.get("class") == "FUNCTION" and node.get("schema") not in (None, "", "main")


def is_per_row(expression: Tree, roles: Mapping[str, str]) -> bool:
    return not has_role(expression, AGGREGATE, roles) and not of_class(expression, "WINDOW")


def whole_number(expression: Tree) -> int:
    """0 for anything but the digits of one."""
    value = expression.get("literal", {})
    return int(value["text"]) if value.get("kind") == "INTEGER" and value["text"].isdigit() else 0


def joins(source: Tree) -> Iterator[Tree]:
    if source["type"] == "JOIN":
        yield from joins(source["left"])
        yield from joins(source["right"])
        yield source


def holds_slot(tree: Any, slot: str) -> bool:
    return any(node.get("table_name") == slot for node in nodes(tree))
