"""Stages: subqueries whose rows are stored, so that the query around them reads a table.

What is left for each table is either row by row, or has one key by which its rows are replaced.
A float sum or a pick among tied rows, which may come out otherwise a second time, is never computed twice.
"""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from ondatra_sched.pipeline.analysis.traits import sees_order
from ondatra_sched.pipeline.incremental.inputs import Input
from ondatra_sched.pipeline.incremental.keys import keyed_chain
from ondatra_sched.pipeline.incremental.pruning import Pruner
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import (
    Block,
    Node,
    Shape,
    Source,
    all_leaves,
    keyed_blocks,
    sources,
)
from ondatra_sched.pipeline.incremental.splitting import with_hidden_keys, with_partial_aggregates
from ondatra_sched.warehouse.changes import NotIncremental, empty


class Stage(NamedTuple):
    table: str
    node: Node


class Stager:
    """Cuts the stages out of a shape. Each becomes an input that is empty until it is stored."""

    def __init__(self, shape: Shape, scopes: Scopes, table_of: Callable[[int], str], rows: int) -> None:
        """`rows` is the size of the largest input at the last build. The same size gives the same stages."""
        self._scopes = scopes
        self._table_of = table_of
        self._rows = rows
        self._shape = shape
        self._readers = Counter(leaf.node for leaf in set(all_leaves(shape.root)))
        self._settled: dict[Node, Node] = {}
        self.stages: list[Stage] = []  # innermost first
        self.root = self._settle(shape.root)

    @cached_property
    def _pruner(self) -> Pruner:
        """Most queries have no stage. It is first asked for before the first cut."""
        return Pruner(self._shape)

    def _settle(self, node: Node) -> Node:
        if isinstance(node, Source):
            return node
        for leaf in node.leaves:
            leaf.node = self._subquery(leaf.node)
        nested = [leaf for leaf in node.leaves if keyed_blocks(leaf.node)]
        is_chain = nested and keyed_chain(self._scopes, node)
        for leaf in () if is_chain else nested:
            leaf.node = self._stored(leaf.node)
        if not (isinstance(node, Block) and node.is_keyed):
            return node
        if sees_order(node.tree) and sources(node) & {stage.table for stage in self.stages}:
            raise NotIncremental("it relies on the order in which a GROUP BY or a window gives its rows")
        return node if is_chain else self._with_keys(node)

    def _with_keys(self, node: Block) -> Node:
        outer = with_partial_aggregates(self._scopes, node, self._rows)
        if not outer and keyed_chain(self._scopes, node):
            return node
        outer = outer or with_hidden_keys(self._scopes, node)
        outer.leaves[0].node = self._stored(outer.leaves[0].node)
        return self._settle(outer)

    def _subquery(self, node: Node) -> Node:
        """A window gives as many rows as it reads, so it is stored only if its key ends with it."""
        if node not in self._settled:
            settled = self._settle(node)
            is_smaller = isinstance(settled, Block) and (settled.is_grouped or settled.is_distinct)
            is_shared = self._readers[node] > 1 and bool(keyed_blocks(settled))
            self._settled[node] = self._stored(settled) if is_smaller or is_shared else settled
        return self._settled[node]

    def _stored(self, node: Node) -> Source:
        inputs, table = self._scopes.inputs, self._table_of(len(self.stages))
        self._pruner.prune(self._scopes, node)
        self.stages.append(Stage(table, node))
        columns = self._scopes.columns(node)
        inputs.tables[table] = Input(f"({empty(columns)})", columns, 0)
        return Source(table)
