"""ASOF joins, PIVOT and correlated subqueries may give other rows a second time, so they have no delta.

Yet each row of the result still comes from rows of one driving table, whose columns can serve as keys.
"""

from typing import NamedTuple

from ondatra_sched.pipeline.incremental.plan.expressions import of_class
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf
from ondatra_sched.pipeline.incremental.plan.scope import Place, Scopes
from ondatra_sched.sql.trees import Tree


class DrivingTable(NamedTuple):
    ref: Tree  # under the alias by which the select list knows its columns
    places: set[Place]  # those columns
    # The first join, if it is ASOF: the leaf on its right, and a semi join that finds all it may match.
    asof: tuple[Leaf, Tree] | None = None


def driving_table(scopes: Scopes, block: Block) -> DrivingTable | None:
    leaves = {leaf.slot: leaf for leaf in block.leaves}
    ref, first_join = block.tree["from_table"], None
    while ref["type"] == "JOIN":
        if ref["ref_type"] not in ("REGULAR", "CROSS", "ASOF") or ref["join_type"] in ("RIGHT", "FULL"):
            return None
        ref, first_join = ref["left"], ref
    if not (leaf := leaves.get(ref.get("source", ref).get("table_name"))):
        return None
    names = {name.lower() for name, _ in scopes.leaf_columns(leaf)}
    if ref["type"] == "PIVOT":
        if ref["unpivot_names"] or ref.get("column_name_alias") or of_class(ref, "STAR"):
            return None
        used = {part.lower() for one in of_class(ref, "COLUMN_REF") for part in one["column_names"]}
        names = {*map(str.lower, ref["groups"])} or names - used
    found = DrivingTable(leaf.ref | {"alias": ref["alias"]}, {(ref["alias"].lower(), name) for name in names})
    if first_join and first_join["ref_type"] == "ASOF" and ref["type"] != "PIVOT":
        right = leaves.get(first_join["right"].get("table_name"))
        # The last column of USING is the one that need not be equal.
        using = first_join["using_columns"][:-1]
        if right and (using or first_join["condition"]) and not of_class(first_join["condition"], "SUBQUERY"):
            semi = first_join | {"ref_type": "REGULAR", "join_type": "SEMI", "using_columns": using}
            return found._replace(asof=(right, semi))
    return found
