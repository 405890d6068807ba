"""GROUP BY, DISTINCT and windows: the rows of the keys that a change reaches are computed again."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.inputs import Inputs
from ondatra_sched.pipeline.incremental.keys import WITHIN, lone_keyed_block, within
from ondatra_sched.pipeline.incremental.keyset import KeySet
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Block, Node, Source, keyed_blocks
from ondatra_sched.pipeline.incremental.touched import Touched
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import ROW_ID, Change, NotIncremental, apply, most_rows, net, too_large
from ondatra_sched.warehouse.quoting import identifier, identifiers
from ondatra_sched.warehouse.session import Column

# Past this share of the keys, filtering for them costs more than it saves, unless few rows lie under them.
_LARGEST_SHARE = 0.5
_FEW_ROWS = 10_000


class _Plan(NamedTuple):
    stale: str  # a condition on the stored rows
    fresh: str  # a query for the rows that take their place


def replace_by_key(inputs: Inputs, node: Node, table: str, columns: Sequence[Column], rows: int) -> Change:
    scopes = Scopes(inputs)
    scopes.know(node, columns)
    try:
        return _replace(inputs, node, _plan(scopes, node, keys_only=True), table, columns, rows)
    except NotIncremental:
        if not _has_inner_change(inputs, node):
            raise
    return _replace(inputs, node, _plan(scopes, node, keys_only=False), table, columns, rows)


def _has_inner_change(inputs: Inputs, node: Node) -> bool:
    """Whether a keyed block inside could tell more than its keys."""
    return any(block is not node and inputs.has_changed(block) for block in keyed_blocks(node))


def _plan(scopes: Scopes, node: Node, keys_only: bool) -> _Plan | None:
    inputs, touched = scopes.inputs, Touched(scopes, keys_only)
    session = inputs.session
    if lone := lone_keyed_block(scopes, node):
        block, keys = lone[0], touched.certainty.sure_keys(*lone)
        found = touched.key_set(block, keys)
        inner = found.condition([syntax.expression_sql(session, key.inner) for key in keys])
        stale = found.condition([syntax.expression_sql(session, key.outer) for key in keys if key.outer])
        return _Plan(stale, _narrowed(inputs, node, block, inner)) if found.count else None
    columns, doubt = scopes.columns(node), touched.certainty.of_result(node)
    sure = [column for position, column in enumerate(columns) if position not in doubt.columns]
    if not sure:
        raise NotIncremental("no key of its GROUP BY, DISTINCT or window is selected")
    names = identifiers(column.name for column in columns)
    typed = ", ".join(f"CAST({identifier(name)} AS {kind})" for name, kind in sure)
    query = f"SELECT {typed} FROM ({touched.rows(node)}) AS touched({names})"
    found = KeySet(session, query, len(sure), most_rows(-1, inputs.rows(node)))
    stale = found.condition([identifier(column.name) for column in sure])
    return (
        _Plan(stale, f"FROM ({inputs.sql(node)}) AS result({names}) WHERE {stale}") if found.count else None
    )


def _narrowed(inputs: Inputs, node: Node, block: Block, condition: str) -> str:
    if node is block:
        return inputs.compose(
            block, lambda leaf: inputs.sql(leaf.node), within(block.tree), {WITHIN: condition}
        )
    if isinstance(node, Source):
        return inputs.sql(node)
    return inputs.compose(node, lambda leaf: _narrowed(inputs, leaf.node, block, condition))


def _replace(
    inputs: Inputs, node: Node, plan: _Plan | None, table: str, columns: Sequence[Column], rows: int
) -> Change:
    session = inputs.session
    if not plan:
        return net(session, columns, [], [])
    if any(column.name.lower() == "rowid" for column in columns):
        raise NotIncremental("a column named rowid")
    size = max(rows, inputs.rows(node))
    limit = most_rows(-1, size)
    stale, count = session.scratch(
        f"SELECT rowid AS {ROW_ID}, * FROM {table} WHERE {plan.stale} LIMIT {limit + 1}"
    )
    share = count / max(rows, 1)
    if count > limit or (share > _LARGEST_SHARE and share * size > _FEW_ROWS):
        raise too_large()
    fresh, _ = session.scratch(plan.fresh)
    change = net(session, columns, [f"FROM {fresh}"], [f"SELECT * EXCLUDE ({ROW_ID}) FROM {stale}"])
    apply(session, table, change, among=stale)
    return change
