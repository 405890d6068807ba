"""GROUP BY, DISTINCT and windows: the rows of the keys that a change reaches are replaced."""

from collections.abc import Callable
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.combine import combination
from ondatra_sched.pipeline.incremental.inputs import AVERAGES, Inputs, union
from ondatra_sched.pipeline.incremental.keys import WITHIN, Chain, within
from ondatra_sched.pipeline.incremental.keyset import KeySet
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Block, Node, Source, Union, all_nodes
from ondatra_sched.pipeline.incremental.signed import signed_rows
from ondatra_sched.pipeline.incremental.touched import touched_keys
from ondatra_sched.sql.quoting import identifiers
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import ROW_ID, Change, NotIncremental, apply, most_rows, net, too_large

# Past this share of the keys, filtering for them costs more than it saves, unless few rows lie under them.
_LARGEST_SHARE = 0.5
FEW_ROWS = 10_000


class _Plan(NamedTuple):
    keys: KeySet
    stale: str  # a condition on the stored rows
    fresh: Callable[[str], str]  # from a query for those rows, one for the rows that take their place
    reads_input: bool = True


def replace_by_key(scopes: Scopes, node: Node, chain: Chain, table: str, rows: int) -> Change:
    session, columns = scopes.inputs.session, scopes.columns(node)
    if any(column.name.lower() == "rowid" for column in columns):
        raise NotIncremental("a column named rowid")
    plan = _combining(scopes, node) or _recomputing(scopes, node, chain)
    if not plan.keys.count:
        return net(session, columns, [], [])
    size = max(rows, scopes.inputs.rows(node))
    limit = most_rows(-1, size)
    held, count = session.scratch(
        f"SELECT rowid AS {ROW_ID}, * FROM {table} WHERE {plan.stale} LIMIT {limit + 1}"
    )
    share = count / max(rows, 1)
    if count > limit or (plan.reads_input and share > _LARGEST_SHARE and share * size > FEW_ROWS):
        raise too_large()
    stale = f"SELECT * EXCLUDE ({ROW_ID}) FROM {held}"
    change = net(session, columns, [plan.fresh(stale)], [stale])
    apply(session, table, change, among=(held, count))
    return change


def _combining(scopes: Scopes, node: Node) -> _Plan | None:
    inputs = scopes.inputs
    if inputs.has_lost_rows(node) or not (combined := combination(scopes, node)):
        return None
    signed = signed_rows(inputs, node)
    if signed.removed or not signed.added:
        return None
    names = identifiers(column.name for column in scopes.columns(node))
    new, _ = inputs.session.scratch(f"FROM ({signed.added}) AS result({names})")
    query = f"SELECT {', '.join(combined.keys)} FROM {new}"
    keys = KeySet(inputs.session, query, len(combined.keys), most_rows(-1, inputs.rows(node)))
    return _Plan(
        keys,
        keys.condition(combined.keys),
        lambda stale: combined.query(f"({union([stale, f'FROM {new}'])})"),
        False,
    )


def _recomputing(scopes: Scopes, node: Node, chain: Chain) -> _Plan:
    inputs, keys = scopes.inputs, touched_keys(scopes, *chain)
    inner = keys.condition([syntax.expression_sql(inputs.session, key.inner) for key in chain.keys])
    outer = keys.condition([syntax.expression_sql(inputs.session, key.outer) for key in chain.keys])
    return _Plan(
        keys, outer, lambda _: as_in_a_rebuild(inputs, node, _narrowed(inputs, node, chain.block, inner))
    )


def as_in_a_rebuild(inputs: Inputs, node: Node, query: str) -> str:
    """Statistics choose between two ways to average, which round otherwise. They are safe with no union."""
    is_safe = not any(isinstance(part, Union) for part in all_nodes(node))
    if not (is_safe and inputs.roles.keys() & AVERAGES):
        return query
    with inputs.session.with_statistics_again():
        return f"FROM {inputs.session.scratch(f'FROM ({query})')[0]}"


def _narrowed(inputs: Inputs, node: Node, block: Block, condition: str) -> str:
    if node is block:
        return inputs.compose(
            block, lambda leaf: inputs.sql(leaf.node), within(block.tree), {WITHIN: condition}
        )
    if isinstance(node, Source):
        return inputs.sql(node)
    return inputs.compose(node, lambda leaf: _narrowed(inputs, leaf.node, block, condition))
