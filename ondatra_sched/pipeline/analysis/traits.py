"""Tells from a query's form how its rows relate to those of its inputs."""

from collections.abc import Mapping

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, EXPANDING, OPAQUE
from ondatra_sched.pipeline.analysis.order import Order
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.sql.trees import Tree, nodes


def sees_order(tree: Tree, roles: Mapping[str, str] = {}) -> bool:
    """Tell whether its rows depend on the order in which it reads its inputs."""
    return Order(tree, roles).matters


def is_keyed(tree: Tree, info: QueryInfo) -> bool:
    """Tell whether it has an aggregate, a GROUP BY, a DISTINCT or a window anywhere."""
    return AGGREGATE in info.roles.values() or any(
        node.get("class") == "WINDOW"
        or node.get("type") == "DISTINCT_MODIFIER"
        or node.get("group_sets")
        or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        for node in nodes(tree)
    )


def hands_order_on(tree: Tree, info: QueryInfo) -> bool:
    """Tell whether it only filters and projects one input, whose order DuckDB then keeps."""
    return (
        len(info.tables) + len(info.reads) == 1
        and not (info.is_keyed or OPAQUE in info.roles.values())
        and not any(
            node.get("type") in ("JOIN", "PIVOT", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE")
            or node.get("class") == "SUBQUERY"
            or node.get("modifiers")
            for node in nodes(tree)
        )
    )


def is_row_wise(tree: Tree, info: QueryInfo) -> bool:
    """Tell whether it only filters and projects one scan, so that each row can be traced to its file."""
    place = info.reads[0].place if info.hands_order_on and info.reads else None
    if not place or info.roles or info.always or info.sees_position or info.sees_order:
        return False
    source = tree["from_table"]
    return (
        source["type"] in ("BASE_TABLE", "TABLE_FUNCTION")
        and not (tree["cte_map"]["map"] or tree["having"] or source.get("column_name_alias"))
        and not any(
            node.get("class") == "POSITIONAL_REFERENCE"
            or (node.get("class") == "STAR" and (node.get("columns") or node not in tree["select_list"]))
            or [part.lower() for part in node.get("column_names", ())] == [place.alias.lower()]
            for node in nodes([tree["select_list"], tree["where_clause"]])
        )
    )


def role_of(macro_body: Tree, roles: Mapping[str, str]) -> str | None:
    found = {
        OPAQUE
        if node["class"] in ("SUBQUERY", "WINDOW")
        else roles.get(node.get("function_name", "").lower())
        for node in nodes(macro_body)
        if "class" in node
    }
    return next((role for role in (OPAQUE, AGGREGATE, EXPANDING) if role in found), None)
