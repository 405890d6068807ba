"""Compiles a logical plan: rewrites it, cuts out its stages, and prepares the strategies for each table.

A stage is a subquery whose rows are stored, so that the query around it reads a table. What is left for each
table is row by row, or has one key by which its rows are replaced, or is computed whole from its stages.
A float sum or a pick among tied rows, which may come out otherwise a second time, is never computed twice.
"""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ondatra_sched.pipeline.analysis.traits import sees_order
from ondatra_sched.pipeline.incremental.inputs import Input
from ondatra_sched.pipeline.incremental.plan.builder import simplest
from ondatra_sched.pipeline.incremental.plan.expressions import modifier, unsorted
from ondatra_sched.pipeline.incremental.plan.keys import keyed_chain, partition_keys
from ondatra_sched.pipeline.incremental.plan.logical_plan import (
    Block,
    Node,
    Source,
    blocks,
    keyed_blocks,
    sources,
)
from ondatra_sched.pipeline.incremental.plan.matching import compiled
from ondatra_sched.pipeline.incremental.plan.ordering import result_order
from ondatra_sched.pipeline.incremental.plan.pruning import Pruner
from ondatra_sched.pipeline.incremental.plan.pushdown import push_filters_down
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import Program, Step, stage_input
from ondatra_sched.pipeline.incremental.rewrites import REWRITES
from ondatra_sched.pipeline.incremental.rewrites.site import Site
from ondatra_sched.pipeline.incremental.strategies import STRATEGIES
from ondatra_sched.warehouse.changes import Unsupported, empty

# A CTE that is written out more often than this, with all that it reads, is stored instead.
_MOST_WRITTEN_OUT = 64


class Options(NamedTuple):
    may_store: bool  # a stage that is not needed, but makes a change cheaper, is welcome
    keeps_order: bool  # something relies on the order of the result
    sees_order: bool  # the query's rows depend on the order of its inputs


class Compiler:
    def __init__(self, scopes: Scopes, top: Block, options: Options) -> None:
        self._scopes = scopes
        self._options = options
        push_filters_down(scopes, top)
        self._pruner = Pruner(top)
        self._readers = Counter(leaf.node for block in blocks(top) for leaf in block.leaves)
        self._rows = max((scopes.inputs[key].rows for key in sources(top)), default=0)
        self._settled: dict[Node, Node] = {}
        self._stored: dict[Node, Source] = {}
        self._order = ""
        if modifier(top.tree, "ORDER") and not modifier(top.tree, "LIMIT") and not options.keeps_order:
            with suppress(Unsupported):
                self._order, _ = result_order(scopes, top)
            top = top.variant(modifiers=unsorted(top.tree, top.roles)["modifiers"])
        self.result = self._settle(simplest(top), is_nested=False)
        self.stages = list(self._stored)  # innermost first

    def program(self) -> Program:
        """Return the program, unless it would only compute the whole query again."""
        stages, result = [*map(self._step, self.stages)], self._step(self.result)
        if not stages and not result["strategies"].keys() - {"skip unreached"}:
            raise Unsupported(result["why_whole"])
        hands_order_on = self._options.keeps_order and not result["is_sorted"]
        relies_on_order = self._options.sees_order or hands_order_on
        return Program(stages=stages, result=result, order=self._order, relies_on_order=relies_on_order)

    def _settle(self, node: Node, *, is_nested: bool) -> Node:
        if isinstance(node, Source):
            return node
        for leaf in node.leaves:
            leaf.node = self._subquery(leaf.node)
        nested = [leaf for leaf in node.leaves if keyed_blocks(leaf.node)]
        for leaf in () if nested and keyed_chain(self._scopes, node) else nested:
            if not (node.global_clause and self._gains_nothing(leaf.node)):
                leaf.node = self._store(leaf.node)
        if self._options.sees_order and sees_order(node.tree) and self._reads_a_stage(node):
            raise Unsupported("it relies on the order in which a GROUP BY or a window gives its rows")
        options = self._options
        site = Site(self._scopes, node, is_nested, options.may_store, self._rows, options.keeps_order)
        for rewrite in () if node.is_stage else REWRITES:
            try:
                rewritten = rewrite(site)
            except Unsupported:
                continue
            if rewritten:
                self._pruner.keep_all_under(node)
                return self._settle(rewritten, is_nested=is_nested)
        return node

    def _subquery(self, node: Node) -> Node:
        """Store what has fewer rows than it reads. A window has as many, and is stored only if need be."""
        if node not in self._settled:
            settled = self._settle(node, is_nested=True)
            if isinstance(settled, Block) and (
                settled.is_stage
                or settled.is_grouped
                or settled.is_distinct
                or modifier(settled.tree, "LIMIT")
                or (self._readers[node] > 1 and keyed_blocks(settled))
                or (
                    self._readers[node] > 1
                    and _written_out(settled) * self._readers[node] > _MOST_WRITTEN_OUT
                )
            ):
                settled = self._store(settled)
            self._settled[node] = self._settled[settled] = settled
        return self._settled[node]

    def _gains_nothing(self, node: Node) -> bool:
        """Tell whether a subquery of a block that is computed whole is as well computed with it."""
        parts = blocks(node)
        is_over_one_stage = all(len(part.leaves) == 1 for part in parts) and self._reads_a_stage(node)
        return is_over_one_stage or any(part.why_global for part in parts)

    def _store(self, node: Node) -> Node:
        if isinstance(node, Block) and node not in self._stored:
            self._pruner.prune(self._scopes, node)
            key, columns = stage_input(len(self._stored)), self._scopes.columns(node)
            self._scopes.inputs[key] = Input(f"({empty(columns)})", columns, 0)
            self._stored[node] = Source(key)
        return self._stored.get(node, node)

    def _reads_a_stage(self, node: Node) -> bool:
        return any(stage.key in sources(node) for stage in self._stored.values())

    def _step(self, node: Node) -> Step:
        scopes, strategies = self._scopes, {}
        # A projection of sorted rows is written whole, so that it keeps their order as a rebuild does.
        in_order = {stage.key for part, stage in self._stored.items() if _is_sorted(part)}
        follows_order = not keyed_blocks(node) and len(sources(node)) == 1 and sources(node) <= in_order
        for name, strategy in () if follows_order else STRATEGIES.items():
            with suppress(Unsupported):
                if prepared := strategy.prepare(scopes, node):
                    strategies[name] = prepared
                    if name == "merge top rows" or (name == "merge aggregates" and not prepared["is_unsure"]):
                        break  # it takes every change that a later one would
        return Step(
            columns=[[*column] for column in scopes.columns(node)],
            query=compiled(scopes, node),
            strategies=strategies,
            why_whole="LIMIT" if follows_order else self._why_whole(node),
            is_sorted=follows_order or _is_sorted(node),
        )

    def _why_whole(self, node: Node) -> str:
        for block in keyed_blocks(node):
            try:
                if block.why_global:
                    return block.why_global
                self._scopes.of(block).outputs  # noqa: B018 - it says what is wrong with them
                if block.windows:
                    partition_keys(self._scopes, block)
            except Unsupported as refusal:
                return str(refusal)
        return "no key of its GROUP BY or DISTINCT is a plain expression over columns"


def _is_sorted(node: Node) -> bool:
    return isinstance(node, Block) and bool(modifier(node.tree, "ORDER"))


def _written_out(node: Node) -> int:
    """Return the number of tables in a node's SQL."""
    return 1 if isinstance(node, Source) else sum(_written_out(leaf.node) for leaf in node.leaves)
