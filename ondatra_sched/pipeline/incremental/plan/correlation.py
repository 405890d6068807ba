"""Finds the names in a subquery that mean something outside it."""

from collections.abc import Sequence

from ondatra_sched.pipeline.incremental.plan.expressions import column_uses, first_names, of_class
from ondatra_sched.pipeline.incremental.plan.logical_plan import Leaf
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql.trees import Tree, nodes

_KEYWORDS = {"current_date"}


def outer_references(scopes: Scopes, query: Tree, leaves: Sequence[Leaf]) -> list[Tree]:
    """Return the references that the query cannot bind itself. One that is in doubt is among them."""
    if query["type"] == "SET_OPERATION_NODE":
        return [ref for child in query["children"] for ref in outer_references(scopes, child, leaves)]
    parts = list(nodes(query, subqueries=False))
    by_slot = {leaf.slot: leaf for leaf in leaves}

    def columns(ref: Tree) -> list[str]:
        leaf = by_slot.get(ref.get("table_name", ""))
        return [name for name, _ in scopes.leaf_columns(leaf)] if leaf else ref.get("column_name_alias", [])

    named = (part for part in parts if part.get("alias") and "class" not in part)
    tables = {ref["alias"].lower(): {*map(str.lower, columns(ref))} for ref in named}
    names = _KEYWORDS.union(*tables.values(), first_names([one["lhs"] for one in of_class(query, "LAMBDA")]))
    aliased = {item["alias"].lower(): item for item in query["select_list"] if item["alias"]}

    def is_bound(ref: Tree) -> bool:
        first, *rest = map(str.lower, ref.get("column_names") or ref["qualified_name"]["path"][:-1])
        if first in tables and (not rest or rest[0] in tables[first]):
            return True
        return first in names or (first in aliased and not any(ref is own for own in nodes(aliased[first])))

    refs = column_uses(query)
    for part in parts:
        refs += outer_references(scopes, part["subquery"]["node"], leaves) if "subquery" in part else ()
    return [ref for ref in refs if not is_bound(ref)]
