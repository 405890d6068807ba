"""Sums, counts and extremes: the aggregates of the changed rows are merged with the stored ones.

    G(R + added - removed) = G(R) + G(added) - G(removed)

Only exact numbers are subtracted. Where the stored row cannot tell what is left of a group, as when its
least value goes, the change is left to the next strategy.
"""

from typing import TypedDict

from ondatra_sched.pipeline.incremental.inputs import union
from ondatra_sched.pipeline.incremental.plan.aggregates import (
    COUNTS,
    counts_rows,
    grouping,
    is_key,
    merged_by,
    merges,
)
from ondatra_sched.pipeline.incremental.plan.expressions import name_of
from ondatra_sched.pipeline.incremental.plan.keys import group_keys
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Node
from ondatra_sched.pipeline.incremental.plan.matching import compiled_for_delta
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import Query
from ondatra_sched.pipeline.incremental.strategies.affected_keys import sharing_keys
from ondatra_sched.pipeline.incremental.strategies.delta import delta
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import SIGN, Change
from ondatra_sched.warehouse.fingerprint import is_plain

_EXACT = ("BIGINT", "HUGEINT", "DECIMAL")
_EXTREMES = {"min", "max", "bool_and", "bool_or"}


class Merge(TypedDict):
    """Its SQL is over signed rows whose columns are named c0, c1 and so on."""

    query: Query
    keys: list[int]
    items: list[str]
    rows: str  # the column that counts a group's rows, if there is one
    is_kept: str  # whether a merged group is in the result
    is_unsure: str  # whether subtracting may have made a merged group wrong


def prepare(scopes: Scopes, node: Node) -> Merge | None:
    if not (isinstance(node, Block) and node.is_select and merges(scopes, node)):
        return None
    outputs, keys, items, doubts, proofs = scopes.of(node).outputs, [], [], [], []
    rows = next((f"c{n}" for n, output in enumerate(outputs) if counts_rows(output)), "")
    for number, (output, (_, kind)) in enumerate(zip(outputs, scopes.columns(node), strict=True)):
        name, function = f"c{number}", merged_by(output)
        kept, lost = (f"{function}({name}) FILTER ({SIGN} = {sign})" for sign in (1, -1))
        if is_key(node, output):
            keys.append(number)
            items.append(name)
            # Equal keys may look different, as 0.0 and -0.0 do, and the stored one may be the one that went.
            doubts += (
                [] if is_plain(kind) or kind.startswith((*_EXACT, "VARCHAR", "UUID", "ENUM")) else ["true"]
            )
        elif function == "sum" and kind.startswith(_EXACT):
            counted = trees.renamed_call(output, "count")
            items.append(_net(name))
            proofs.append(f"{_net(name)} <> 0")
            if name_of(output) == "sum" and counted in outputs:
                items[-1] = f"CASE WHEN {_net(f'c{outputs.index(counted)}')} > 0 THEN {_net(name)} END"
            elif name_of(output) not in COUNTS:
                doubts.append(f"{lost} IS NOT NULL AND {_net(name)} = 0")  # or is it NULL?
        else:
            items.append(kept)
            proofs.append(f"{kept} IS NOT NULL")
            doubts.append(f"{lost} = {kept}" if function in _EXTREMES else f"{lost} IS NOT NULL")
    is_kept = f"{_net(rows)} > 0 OR {_is_grand_total(scopes, node)}" if rows else "true"
    doubts += [] if rows or node.is_total else [f"({' OR '.join(proofs) or 'false'}) IS NOT TRUE"]
    is_unsure = doubts and f"min({SIGN}) < 0 AND ({is_kept}) AND ({' OR '.join(doubts)})"
    return Merge(
        query=compiled_for_delta(scopes, node),
        keys=keys,
        items=items,
        rows=rows,
        is_kept=is_kept,
        is_unsure=is_unsure or "",
    )


def apply(table: Table, merge: Merge) -> Change | None:
    session, found = table.inputs.session, delta(table.inputs, merge["query"])
    if not found.signed:
        return table.no_change()
    names = ", ".join(f"c{number}" for number in range(len(table.columns)))
    # A term with no GROUP BY gives a row even for no input.
    changed = f"FROM ({union(found.signed)}) AS term({names}) WHERE {merge['rows'] or 1} > 0"
    partial, count = session.scratch(table.named(changed))
    if not count:
        return table.no_change()
    stale = table.stale(
        sharing_keys(table, [identifier(table.columns[n].name) for n in merge["keys"]], partial)
    )
    signed = f"(SELECT *, 1 FROM ({stale.rows}) UNION ALL FROM {partial}) AS signed({names}, {SIGN})"
    groups = f"FROM {signed} GROUP BY {', '.join(f'c{number}' for number in merge['keys']) or '()'}"
    if (
        found.removed
        and merge["is_unsure"]
        and session.rows(f"SELECT 1 {groups} HAVING {merge['is_unsure']} LIMIT 1")
    ):
        return None
    merged = f"SELECT {', '.join(merge['items'])} {groups} HAVING {merge['is_kept']}"
    return table.replace(stale, merged, is_all_new=bool(merge["rows"]))


def _net(name: str) -> str:
    return f"sum({name} * {SIGN})"


def _is_grand_total(scopes: Scopes, block: Block) -> str:
    """Return SQL that is true for the row that stays when the input is empty."""
    if len(block.tree["group_sets"]) < 2:
        return str(block.is_total)
    keys = group_keys(scopes, block)
    position = scopes.of(block).outputs.index(grouping(keys))
    return f"c{position} = {2 ** len(keys) - 1}"
