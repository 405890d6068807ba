"""Narrows a block to the rows that meet some rows of one leaf, by the query's own join condition."""

from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.expressions import (
    conjunction,
    conjuncts,
    holds_slot,
    joins,
    subquery_test,
)
from ondatra_sched.pipeline.incremental.shapes import Leaf
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, nodes

MET = f"{SLOT}met_"  # the slot for those rows


def meeting(tree: Tree, leaf: Leaf) -> Tree:
    """For a leaf that is OPTIONAL or TESTED. Rows that meet none of its changed rows keep their result."""
    tree = trees.copy(tree)
    met = {**leaf.ref, **trees.table_ref(MET, leaf.ref["alias"])}
    for join in joins(tree["from_table"]):
        own, other = ("left", "right") if join["join_type"] == "RIGHT" else ("right", "left")
        if join[own].get("table_name") == leaf.slot:
            join[other] = {**join, "join_type": "SEMI", "left": join[other], "right": met}
            return tree
    parts = conjuncts(tree["where_clause"])
    test = trees.copy(
        next(test for test in map(subquery_test, parts) if test and holds_slot(test, leaf.slot))
    )
    next(node for node in nodes(test) if node.get("table_name") == leaf.slot).update(met)
    tree["where_clause"] = conjunction([test, *parts])
    return tree
