"""Finds the keys that a change reaches, in a block whose leaves are row by row.

More keys than that do no harm, so it leaves out the conditions that would take a scan.
"""

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.expressions import (
    conjunction,
    conjuncts,
    has_role,
    holds_slot,
    is_per_row,
    of_class,
    subquery_test,
)
from ondatra_sched.pipeline.incremental.inputs import Inputs, no_rows, union
from ondatra_sched.pipeline.incremental.keys import Key
from ondatra_sched.pipeline.incremental.keyset import KeySet
from ondatra_sched.pipeline.incremental.matching import MET, meeting
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import OPTIONAL, Block, Node, Source, Union
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.changes import most_rows


def touched_keys(scopes: Scopes, block: Block, keys: list[Key]) -> KeySet:
    scope, inputs = scopes.of(block), scopes.inputs
    # WHERE may use the aliases of the select list.
    items = [
        item | {"alias": name}
        for name, item in zip(scope.aliases, map(scope.resolved, scope.aliases.values()), strict=True)
        if not scope.place([name])
        and is_per_row(item, inputs.roles)
        and not (has_role(item, EXPANDING, inputs.roles) or of_class(item, "LAMBDA"))
    ]
    names = [f"_ondatra_key{number}" for number in range(len(keys))]
    items += [key.inner | {"alias": name} for key, name in zip(keys, names, strict=True)]
    query = f"SELECT {', '.join(names)} FROM ({_changed_input(inputs, block, items)})"
    return KeySet(inputs.session, query, len(keys), most_rows(-1, inputs.rows(block)))


def _touched_rows(inputs: Inputs, node: Node) -> str:
    """Among them is each row that came or went."""
    if isinstance(node, Source) and (change := inputs.change(node)):
        return change.rows()
    if isinstance(node, Source) or not inputs.has_changed(node):
        return no_rows(inputs.sql(node))
    if isinstance(node, Union):
        return inputs.compose(node, lambda leaf: _touched_rows(inputs, leaf.node))
    return _changed_input(inputs, node, node.tree["select_list"])


def _changed_input(inputs: Inputs, block: Block, items: list[Tree]) -> str:
    """`items` for the rows of the block's FROM and WHERE that may have come or gone."""
    queries = []
    for leaf, times in inputs.steps(block):
        rows = _touched_rows(inputs, leaf.node)
        tree = trees.select(items, _joins_with(block.tree["from_table"], leaf.slot))
        tree["where_clause"] = _conditions_with(block.tree["where_clause"], leaf.slot)
        others = {o.slot: inputs.sql(o.node, times[o.slot]) for o in block.leaves if o is not leaf}
        # A row that meets a changed optional row may have had, or may now have, no partner.
        variants = [rows, no_rows(rows)] if leaf.role == OPTIONAL else [rows]
        tree = meeting(tree, leaf) if leaf.role == OPTIONAL else tree
        queries += [inputs.fill(tree, {**others, leaf.slot: own, MET: rows}) for own in variants]
    return union(queries)


def _joins_with(ref: Tree, slot: str) -> Tree:
    """Without the semi and anti joins, but for one on the leaf in `slot`, which asks for a match."""
    if ref["type"] != "JOIN":
        return ref
    sides = {side: _joins_with(ref[side], slot) for side in ("left", "right")}
    if ref["join_type"] not in ("SEMI", "ANTI"):
        return ref | sides
    return ref | sides | {"join_type": "SEMI"} if ref["right"].get("table_name") == slot else sides["left"]


def _conditions_with(where: Tree | None, slot: str) -> Tree | None:
    """Likewise for EXISTS and IN."""
    parts = [(part, subquery_test(part)) for part in conjuncts(where)]
    return conjunction([test or part for part, test in parts if not test or holds_slot(test, slot)])
