"""Filters, projections, unions and joins: the result's change follows from the changed rows alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.inputs import NEW, OLD, Inputs, no_rows, union
from ondatra_sched.pipeline.incremental.matching import MET, meeting
from ondatra_sched.pipeline.incremental.shapes import JOINED, Block, Leaf, Node, Source, Union
from ondatra_sched.warehouse.changes import Change, apply, most_rows, net, too_large
from ondatra_sched.warehouse.session import Column


class Signed(NamedTuple):
    """Queries; None for no rows. A row may be in both."""

    added: str | None
    removed: str | None


def apply_signed_rows(inputs: Inputs, node: Node, table: str, columns: Sequence[Column], size: int) -> Change:
    """`size` is the cost of a rebuild, in rows."""
    signed = signed_rows(inputs, node)
    session = inputs.session

    def limited(sign: int, query: str | None) -> list[str]:
        # One changed row of a small table may reach most of the result: stop as soon as that shows.
        limit = most_rows(sign, size)
        if not (signed.added and signed.removed):
            return [f"FROM ({query}) LIMIT {limit + 1}"] if query else []
        relation, rows = session.scratch(f"FROM ({query}) LIMIT {limit + 1}")
        if rows > limit:
            raise too_large()
        return [f"FROM {relation}"] if rows else []

    removed = limited(-1, signed.removed)
    change = net(session, columns, limited(1, signed.added), removed)
    if change.inserted > most_rows(1, size) or change.deleted > most_rows(-1, size):
        raise too_large()
    apply(inputs.session, table, change)
    return change


def signed_rows(inputs: Inputs, node: Node) -> Signed:
    if not inputs.has_changed(node):
        return Signed(None, None)
    if isinstance(node, Source):
        change = inputs.change(node)
        return Signed(
            change.rows(1) if change and change.inserted else None,
            change.rows(-1) if change and change.deleted else None,
        )
    if isinstance(node, Union):
        return _of_union(inputs, node)
    steps = [_of_step(inputs, node, leaf, times) for leaf, times in inputs.steps(node)]
    return Signed(*(union([query for query in side if query]) or None for side in zip(*steps, strict=True)))


def _of_union(inputs: Inputs, node: Union) -> Signed:
    """The branches without a change stay, empty, since they have a say in the types."""
    branches = {leaf.slot: signed_rows(inputs, leaf.node) for leaf in node.leaves}

    def side(index: int) -> str | None:
        if not any(signed[index] for signed in branches.values()):
            return None
        return inputs.compose(node, lambda leaf: branches[leaf.slot][index] or no_rows(inputs.sql(leaf.node)))

    return Signed(side(0), side(1))


def _of_step(inputs: Inputs, block: Block, leaf: Leaf, times: dict[str, str]) -> Signed:
    signed = signed_rows(inputs, leaf.node)

    def leaves(own: str) -> Callable[[Leaf], str]:
        return lambda other: own if other is leaf else inputs.sql(other.node, times[other.slot])

    if leaf.role == JOINED:
        return Signed(*(query and inputs.compose(block, leaves(query)) for query in signed))
    narrowed, met = meeting(block.tree, leaf), {MET: union([query for query in signed if query])}
    return Signed(
        *(inputs.compose(block, leaves(inputs.sql(leaf.node, time)), narrowed, met) for time in (NEW, OLD))
    )
