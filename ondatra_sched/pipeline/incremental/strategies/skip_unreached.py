"""Any SELECT, when no changed row passes its joins and filters.

Q(R after) = Q(R before)    if dR gives no row of its FROM and WHERE
"""

from ondatra_sched.pipeline.incremental.inputs import union
from ondatra_sched.pipeline.incremental.plan.keys import keyed_chain, over_input
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Node, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.matching import compiled_for_delta
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import Query
from ondatra_sched.pipeline.incremental.strategies.delta import reached
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.sql import trees
from ondatra_sched.warehouse.changes import Change


def prepare(scopes: Scopes, node: Node) -> Query | None:
    if not (isinstance(node, Block) and node.is_select and node.is_keyed and node.is_repeatable):
        return None
    if keyed_blocks(node) != [node] or keyed_chain(scopes, node):
        return None
    has_filter = node.tree["where_clause"] or node.tree["from_table"]["type"] == "JOIN"
    return (
        compiled_for_delta(scopes, over_input(scopes, node, [trees.TRUE]), node.leaves)
        if has_filter
        else None
    )


def apply(table: Table, rows: Query) -> Change | None:
    terms = reached(table.inputs, rows)
    return (
        None
        if terms and table.inputs.session.rows(f"SELECT 1 FROM ({union(terms)}) LIMIT 1")
        else table.no_change()
    )
