"""GROUP BY, DISTINCT and windows: the rows of the keys that a change reaches are replaced."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.combine import combination
from ondatra_sched.pipeline.incremental.inputs import Inputs, union
from ondatra_sched.pipeline.incremental.keys import WITHIN, lone_keyed_block, within
from ondatra_sched.pipeline.incremental.keyset import KeySet
from ondatra_sched.pipeline.incremental.picks import Picks, unconfined
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Block, Node, Source, keyed_blocks
from ondatra_sched.pipeline.incremental.signed import signed_rows
from ondatra_sched.pipeline.incremental.touched import Touched
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import (
    ROW_ID,
    Change,
    NotIncremental,
    TooLarge,
    apply,
    most_rows,
    net,
    too_large,
)
from ondatra_sched.warehouse.quoting import identifier, identifiers
from ondatra_sched.warehouse.session import Column

# Past this share of the keys, filtering for them costs more than it saves, unless few rows lie under them.
_LARGEST_SHARE = 0.5
_FEW_ROWS = 10_000


class _Plan(NamedTuple):
    keys: KeySet
    stale: str  # a condition on the stored rows
    fresh: Callable[[str], str]  # from a query for those rows, one for the rows that take their place
    reads_input: bool = True


def replace_by_key(inputs: Inputs, node: Node, table: str, columns: Sequence[Column], rows: int) -> Change:
    if any(column.name.lower() == "rowid" for column in columns):
        raise NotIncremental("a column named rowid")
    scopes = Scopes(inputs)
    scopes.know(node, columns)
    try:
        plan = _combining(scopes, node) or _recomputing(scopes, node, keys_only=True)
        return _replace(scopes, node, plan, table, rows)
    except NotIncremental as refusal:
        # A keyed block inside can tell more than its keys, at the price of reading their rows.
        changed_rows = sum(table.change.size for table in inputs.tables.values() if table.change)
        is_hopeless = isinstance(refusal, TooLarge) and changed_rows > _FEW_ROWS
        if is_hopeless or not any(
            block is not node and inputs.has_changed(block) for block in keyed_blocks(node)
        ):
            raise
    return _replace(scopes, node, _recomputing(scopes, node, keys_only=False), table, rows)


def can_replace(inputs: Inputs, node: Node) -> bool:
    """Whether there is a way to find the stale rows, whichever of these inputs change."""
    for keys_only in (True, False):
        with suppress(NotIncremental):
            _recomputing(Scopes(inputs), node, keys_only)
            return True
    return False


def _combining(scopes: Scopes, node: Node) -> _Plan | None:
    inputs = scopes.inputs
    if any(table.change and table.change.deleted for table in inputs.tables.values()):
        return None
    if not (combined := combination(scopes, node)):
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


def _recomputing(scopes: Scopes, node: Node, keys_only: bool) -> _Plan:
    inputs, touched = scopes.inputs, Touched(scopes, keys_only)
    session, picks = inputs.session, Picks(scopes, touched.certainty)
    if lone := lone_keyed_block(scopes, node):
        block, sure = lone[0], picks.confining_keys(lone[0], touched.certainty.sure_keys(*lone))
        keys = touched.key_set(block, sure)
        inner = keys.condition([syntax.expression_sql(session, key.inner) for key in sure])
        outer = keys.condition([syntax.expression_sql(session, key.outer) for key in sure if key.outer])
        return _Plan(keys, outer, lambda _: _narrowed(inputs, node, block, inner))
    columns, doubt = scopes.columns(node), touched.certainty.of_result(node)
    if len(doubt.columns) == len(columns):
        raise NotIncremental("no key of its GROUP BY, DISTINCT or window is selected")
    known = [columns[position] for position in sorted(picks.confining_columns(node) - doubt.columns)]
    if not known:
        raise unconfined()
    names = identifiers(column.name for column in columns)
    typed = ", ".join(f"CAST({identifier(name)} AS {kind})" for name, kind in known)
    query = f"SELECT {typed} FROM ({touched.rows(node)}) AS touched({names})"
    keys = KeySet(session, query, len(known), most_rows(-1, inputs.rows(node)))
    stale = keys.condition([identifier(column.name) for column in known])
    return _Plan(keys, stale, lambda _: f"FROM ({inputs.sql(node)}) AS result({names}) WHERE {stale}")


def _narrowed(inputs: Inputs, node: Node, block: Block, condition: str) -> str:
    if node is block:
        return inputs.compose(
            block, lambda leaf: inputs.sql(leaf.node), within(block.tree), {WITHIN: condition}
        )
    if isinstance(node, Source):
        return inputs.sql(node)
    return inputs.compose(node, lambda leaf: _narrowed(inputs, leaf.node, block, condition))


def _replace(scopes: Scopes, node: Node, plan: _Plan, table: str, rows: int) -> Change:
    session, columns = scopes.inputs.session, scopes.columns(node)
    if not plan.keys.count:
        return net(session, columns, [], [])
    size = max(rows, scopes.inputs.rows(node))
    limit = most_rows(-1, size)
    held, count = session.scratch(
        f"SELECT rowid AS {ROW_ID}, * FROM {table} WHERE {plan.stale} LIMIT {limit + 1}"
    )
    share = count / max(rows, 1)
    # A rebuild would also compute the stages again.
    saves_little = plan.reads_input and not any(table.is_stage for table in scopes.inputs.tables.values())
    if count > limit or (saves_little and share > _LARGEST_SHARE and share * size > _FEW_ROWS):
        raise too_large()
    stale = f"SELECT * EXCLUDE ({ROW_ID}) FROM {held}"
    change = net(session, columns, [plan.fresh(stale)], [stale])
    apply(session, table, change, among=held)
    return change
