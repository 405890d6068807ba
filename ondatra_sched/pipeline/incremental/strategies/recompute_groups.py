"""Any GROUP BY, DISTINCT, window, PIVOT or ASOF join: the rows of the affected keys are computed again.

G(R after) = G(R before) without the keys K + G(R after, for the keys K)    K are the keys of dR
"""

from typing import TypedDict

from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.inputs import union
from ondatra_sched.pipeline.incremental.plan.aggregates import AVERAGES
from ondatra_sched.pipeline.incremental.plan.expressions import conjunction, conjuncts, name_of
from ondatra_sched.pipeline.incremental.plan.keys import keyed_chain
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Node, Source, blocks
from ondatra_sched.pipeline.incremental.plan.matching import compiled, compiled_keys
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import WITHIN, Query
from ondatra_sched.pipeline.incremental.strategies.affected_keys import AffectedKeys
from ondatra_sched.pipeline.incremental.strategies.delta import reached
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.sql.trees import column_ref, nodes
from ondatra_sched.warehouse.changes import Change, too_large

# Past this share of the keys, filtering for them costs more than it saves, unless few rows lie under them.
_LARGEST_SHARE = 0.5
_FEW_ROWS = 10_000


class Groups(TypedDict):
    keys: Query  # for each row of the input
    inner: list[str]  # the keys over the input
    outer: list[str]  # and over the result
    query: Query | str  # with a slot for a condition on the input
    needs_statistics: bool
    is_window_on_table: bool


def prepare(scopes: Scopes, node: Node) -> Groups | None:
    if not (chain := keyed_chain(scopes, node)):
        return None
    block, parts = chain.block, blocks(node)
    items = [key.inner | {"alias": f"_ondatra_key{number}"} for number, key in enumerate(chain.keys)]
    averages = any(name_of(call) in AVERAGES for call in nodes([part.tree for part in parts]))
    return Groups(
        keys=compiled_keys(scopes, block, items),
        inner=[scopes.expression_sql(key.inner) for key in chain.keys],
        outer=[scopes.expression_sql(key.outer) for key in chain.keys],
        query=_narrowed(scopes, node, block),
        # Statistics choose between two ways to average, which round otherwise. They are safe with no union.
        needs_statistics=averages and all(part.is_select for part in parts),
        is_window_on_table=bool(block.windows) and [type(leaf.node) for leaf in block.leaves] == [Source],
    )


def apply(table: Table, groups: Groups) -> Change:
    inputs, session = table.inputs, table.inputs.session
    terms = reached(inputs, groups["keys"])
    if (
        not terms
        or not (keys := AffectedKeys(session, union(terms), len(groups["inner"]), table.input_rows)).count
    ):
        return table.no_change()
    stale = table.stale(keys.condition(groups["outer"]))
    share = stale.size / max(table.rows, 1)
    if share > _LARGEST_SHARE and share * max(table.rows, table.input_rows) > _FEW_ROWS:
        raise too_large()
    fresh = inputs.sql(groups["query"], within=keys.condition(groups["inner"]))
    if groups["needs_statistics"]:
        with session.with_statistics_again():
            fresh = f"FROM {session.scratch(f'FROM ({fresh})')[0]}"
    return table.replace(stale, fresh)


def _narrowed(scopes: Scopes, node: Node, block: Block) -> Query | str:
    """Compile the node with the WITHIN slot as one more condition of the block, which is in it."""
    if node is block:
        where = conjunction([*conjuncts(block.tree["where_clause"]), column_ref(f"{SLOT}{WITHIN}_")])
        return compiled(scopes, block.variant(where_clause=where))
    query = compiled(scopes, node)
    if isinstance(node, Block) and not isinstance(query, str):
        (operand,) = query["operands"].values()
        operand["query"] = _narrowed(scopes, node.leaves[0].node, block)
    return query
