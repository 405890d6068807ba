"""Rewrites a query's ORDER BY so that it can sort the query's stored result."""

import json
import re

from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.session import Session

# `*` does not give these, though a query may sort by them.
_VIRTUAL = {"rowid", "filename", "file_row_number", "file_index"}
_STAR_CHANGES = ("relation_name", "qualified_exclude_list", "replace_list", "rename_list", "columns", "expr")


def result_order(session: Session, tree: Tree) -> str:
    """Return the ORDER BY over the result's columns, or nothing if it needs more than those."""
    orders = [order for modifier in tree.get("modifiers", ()) for order in modifier.get("orders", ())]
    rewritten = [order | {"expression": _over_result(order["expression"], tree)} for order in orders]
    if not orders or not all(order["expression"] for order in rewritten):
        return ""
    query = trees.select([trees.star()]) | {"modifiers": [{"type": "ORDER_MODIFIER", "orders": rewritten}]}
    return syntax.to_sql(session, query).removeprefix("SELECT *").strip()


def _over_result(expression: Tree, query: Tree) -> Tree | None:
    kind = expression["class"]
    if kind == "COLLATE":
        child = _over_result(expression["child"], query)
        return child and expression | {"child": child}
    is_all = kind == "STAR" and expression["query_location_length"] == 0  # ALL has no place in the text
    if is_all or kind in ("CONSTANT", "POSITIONAL_REFERENCE"):
        return expression
    first = query
    while first["type"] == "SET_OPERATION_NODE":  # its columns have the names of its first query
        first = first["children"][0]
    items = first.get("select_list", [])
    names = [(item["alias"] or item.get("column_names", [""])[-1]).lower() for item in items]
    path = [part.lower() for part in expression.get("column_names", ())]
    if len(path) == 1 and path[0] in names:
        at = names.index(path[0])
    elif first is query and _form(expression) in (forms := list(map(_form, items))):
        at = forms.index(_form(expression))
    else:
        return trees.column_ref(path[-1]) if _is_under_star(path, items, first) else None
    if names[at] and names.count(names[at]) > 1:
        return None
    if not any(map(_may_be_several, items[: at + 1])):
        return {"class": "POSITIONAL_REFERENCE", "type": "POSITIONAL_REFERENCE", "alias": "", "index": at + 1}
    # A column of this name under the `*` would come first, and take the name.
    return None


def _is_under_star(path: list[str], items: list[Tree], query: Tree) -> bool:
    """Tell whether a name is a column that a leading `*` passes on as it is."""
    if len(path) != 1 or not items or items[0]["class"] != "STAR":
        return False
    tables = {
        name.lower()
        for node in nodes(query["from_table"], subqueries=False)
        for name in (node.get("alias", ""), node.get("table_name", ""))
    }
    excluded = {name.lower() for name in items[0]["exclude_list"]}
    return path[0] not in _VIRTUAL | tables | excluded and not any(map(items[0].get, _STAR_CHANGES))


def _may_be_several(item: Tree) -> bool:
    return any(
        node.get("class") == "STAR" or node.get("function_name", "").lower() in ("unnest", "unlist")
        for node in nodes(item, subqueries=False)
    )


def _form(expression: Tree) -> str:
    return re.sub(r'"query_location(_length)?": \d+', "", json.dumps(expression | {"alias": ""}))
