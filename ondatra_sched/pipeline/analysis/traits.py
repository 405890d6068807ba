"""What a query's form says about the rows that it gives, and about their order."""

from collections.abc import Mapping

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, EXPANDING, OPAQUE
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.sql.trees import Tree, nodes

# Without an ORDER BY of their own, these follow the order of the table. `any_value` promises no order.
_ORDER_SENSITIVE = {"first", "last", "list", "array_agg", "string_agg", "group_concat", "listagg"}
_ORDER_BLIND = {
    "list_sort",
    "array_sort",
    "list_reverse_sort",
    "len",
    "length",
    "array_length",
    "list_unique",
}
_ORDER_SENSITIVE_WINDOWS = {*_ORDER_SENSITIVE, "row_number", "lag", "lead", "ntile", "fill"}
_ORDER_SENSITIVE_WINDOWS |= {"first_value", "last_value", "nth_value"}


def sees_order(tree: Tree) -> bool:
    """Whether its rows depend on the order in which it reads its inputs."""
    unseen: set[int] = set()
    for node in nodes(tree):  # parents first
        name = node.get("function_name", "").lower()
        if name in _ORDER_BLIND:
            unseen |= {id(argument["expression"]) for argument in node["arguments"]}
        if node.get("subquery_type") == "EXISTS":
            unseen.add(id(node["subquery"]["node"]))
        if node.get("class") == "WINDOW":
            is_by_rows = node["start"].endswith("_ROWS") or node["end"].endswith("_ROWS")
            follows = (name in _ORDER_SENSITIVE_WINDOWS or is_by_rows) and not (
                node["orders"] or node.get("arg_orders")
            )
        elif node.get("class") == "FUNCTION":
            follows = name in _ORDER_SENSITIVE and not node["order_bys"]["orders"]
        else:
            follows = (
                bool(node.get("sample")) or node.get("ref_type") == "POSITIONAL" or _picks_unsorted(node)
            )
        if follows and id(node) not in unseen:
            return True
    return False


def is_sorted(tree: Tree) -> bool:
    return any(modifier["type"] == "ORDER_MODIFIER" for modifier in tree.get("modifiers", ()))


def _picks_unsorted(node: Tree) -> bool:
    picks = any("LIMIT" in m["type"] or m.get("distinct_on_targets") for m in node.get("modifiers", ()))
    return picks and not is_sorted(node)


def is_keyed(tree: Tree, info: QueryInfo) -> bool:
    """Whether it has an aggregate, a GROUP BY, a DISTINCT or a window anywhere."""
    return AGGREGATE in info.roles.values() or any(
        node.get("class") == "WINDOW"
        or node.get("type") == "DISTINCT_MODIFIER"
        or node.get("group_sets")
        or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        for node in nodes(tree)
    )


def hands_order_on(tree: Tree, info: QueryInfo) -> bool:
    """Whether it only filters and projects one input, whose order DuckDB then keeps."""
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
    """Whether it is one such SELECT on a scan, so that each row can be traced to its file."""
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
