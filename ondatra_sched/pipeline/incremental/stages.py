"""Stages: subqueries whose rows are stored, so that the query around them reads a table.

A float sum or a pick among tied rows may come out otherwise the second time. Once stored, it is certain.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.doubts import has_pick
from ondatra_sched.pipeline.incremental.inputs import Input, Inputs, no_rows
from ondatra_sched.pipeline.incremental.keys import lone_keyed_block
from ondatra_sched.pipeline.incremental.pruning import Pruner
from ondatra_sched.pipeline.incremental.replace import can_replace
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Node, Shape, Source, all_leaves, keyed_blocks
from ondatra_sched.warehouse.changes import SIGN, Change, NotIncremental


class Stage(NamedTuple):
    name: str  # of a leaf that reads it
    table: str
    node: Node


class Cutter:
    """Takes stages out of a shape. Each is then an input, under its table's name, that the caller adds."""

    def __init__(self, shape: Shape, inputs: Inputs, table_of: Callable[[str], str]) -> None:
        self._inputs = inputs
        self._table_of = table_of
        self._pruner = Pruner(shape)
        self.leaves = {leaf.name: leaf for leaf in all_leaves(shape.root)}

    def cut(self, name: str) -> Stage:
        node, table = self.leaves[name].node, self._table_of(name)
        self._pruner.prune(Scopes(self._inputs), node)
        for leaf in self.leaves.values():
            if leaf.node is node:
                leaf.node = Source(table)
        return Stage(name, table, node)


def cut_what_is_needed(shape: Shape, inputs: Inputs, table_of: Callable[[str], str]) -> list[Stage]:
    """Innermost first. Raises NotIncremental if no stage would help."""
    trial = Inputs(inputs.session, {key: _emptied(one) for key, one in inputs.tables.items()}, inputs.roles)
    cutter, stages = Cutter(shape, trial, table_of), []

    def store(node: Node) -> None:
        make_maintainable(node, list(_keyed_subqueries(Scopes(trial), node)))
        if name := next((name for name, leaf in cutter.leaves.items() if leaf.node is node), None):
            stages.append(stage := cutter.cut(name))
            rows = Input(f"({trial.sql(node)})", Scopes(trial).columns(node), 0)
            trial.tables[stage.table] = _emptied(rows)

    def make_maintainable(node: Node, inner: Iterable[Node]) -> None:
        if not _is_maintainable(trial, node):
            for one in inner:
                store(one)
            if not _is_maintainable(trial, node):
                raise NotIncremental("no stage would help")

    for node in shape.read_twice:
        if has_pick(node, inputs.roles):
            store(node)
    if (inner := list(_keyed_subqueries(Scopes(trial), shape.root))) or stages:
        make_maintainable(shape.root, inner)
    return stages


def _is_maintainable(trial: Inputs, node: Node) -> bool:
    return not keyed_blocks(node) or can_replace(trial, node)


def _keyed_subqueries(scopes: Scopes, node: Node) -> Iterator[Node]:
    """The outermost below the node's own, each with the filters and projections around it."""
    if not isinstance(node, Source):
        own = lone_keyed_block(scopes, node)
        for leaf in (own[0] if own else node).leaves:
            is_keyed = lone_keyed_block(scopes, leaf.node)
            yield from [leaf.node] if is_keyed else _keyed_subqueries(scopes, leaf.node)


def _emptied(table: Input) -> Input:
    """With no rows and a change of none, so that a plan can be tried at no cost."""
    empty = f"({no_rows(f'FROM {table.table}')})"
    change = Change(f"(SELECT *, 1 AS {SIGN} FROM {empty})", table.columns, 0, 0, 0)
    return replace(table, table=empty, change=change, has_past=True)
