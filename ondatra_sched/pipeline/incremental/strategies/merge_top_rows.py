"""ORDER BY with LIMIT, as long as none of the stored rows goes.

T(R + added - removed) = T(T(R) + added)    if no removed row is in T(R)
"""

from typing import TypedDict

from ondatra_sched.pipeline.incremental.plan.expressions import modifier, whole_number
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Node, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.matching import compiled_for_delta
from ondatra_sched.pipeline.incremental.plan.ordering import result_order
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import Query
from ondatra_sched.pipeline.incremental.strategies.delta import delta, netted
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.warehouse.changes import Change


class TopRows(TypedDict):
    query: Query  # without these two clauses
    clauses: str


def prepare(scopes: Scopes, node: Node) -> TopRows | None:
    if not isinstance(node, Block) or node.is_distinct or not modifier(node.tree, "ORDER"):
        return None
    limit = modifier(node.tree, "LIMIT")
    if (
        limit.get("limit_type") != "ROW_COUNT"
        or limit["offset"]
        or not (most := whole_number(limit["limit"]))
    ):
        return None
    order, is_all = result_order(scopes, node)
    if not is_all or keyed_blocks(unlimited := node.variant(modifiers=[])):
        return None
    return TopRows(query=compiled_for_delta(scopes, unlimited), clauses=f"{order} LIMIT {most}")


def apply(table: Table, top: TopRows) -> Change | None:
    change = netted(table, delta(table.inputs, top["query"]), table.input_rows)
    if change.deleted and table.inputs.session.rows(f"FROM {table.name} INTERSECT {change.rows(-1)} LIMIT 1"):
        return None
    if not change.inserted:
        return table.no_change()
    return table.rewrite(f"FROM (FROM {table.name} UNION ALL {change.rows(1)}) {top['clauses']}", True)
