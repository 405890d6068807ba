"""Follows doubt up through a query: which columns, and whether the rows themselves, can be relied on."""

from ondatra_sched.pipeline.dag.functions import EXPANDING
from ondatra_sched.pipeline.incremental.doubts import Doubt, Doubts, joins_on_doubt
from ondatra_sched.pipeline.incremental.expressions import (
    conjuncts,
    has_role,
    is_per_row,
    joins,
    of_class,
    subquery_test,
)
from ondatra_sched.pipeline.incremental.keys import Key, keys_of
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import TESTED, Block, Node, Source, Union
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.syntax import Tree, column_ref


class Certainty:
    """With `keys_only`, all that a changed keyed block gives besides its keys counts as in doubt."""

    def __init__(self, scopes: Scopes, keys_only: bool) -> None:
        self._scopes = scopes
        self._keys_only = keys_only
        self._inside: dict[Block, Doubts] = {}
        self._results: dict[Node, Doubt] = {}

    def of_result(self, node: Node) -> Doubt:
        if isinstance(node, Source):
            return Doubt()
        if node not in self._results:
            self._results[node] = self._of_union(node) if isinstance(node, Union) else self._of_block(node)
        return self._results[node]

    def inside(self, block: Block) -> Doubts:
        if block not in self._inside:
            self._inside[block] = self._find_inside(block)
        return self._inside[block]

    def sure_keys(self, block: Block, keys: list[Key]) -> list[Key]:
        if sure := [key for key in keys if not self.inside(block).cover(key.inner)]:
            return sure
        raise NotIncremental("its keys come from a float sum or from a pick among tied rows")

    def key_positions(self, block: Block) -> dict[int, Key]:
        """The sure keys that are columns of the block's result."""
        columns = [column_ref(column.name) for column in self._scopes.columns(block)]
        keys = self.sure_keys(block, keys_of(self._scopes, block))
        return {columns.index(key.outer): key for key in keys if key.outer in columns}

    def _find_inside(self, block: Block) -> Doubts:
        scope, roles = self._scopes.of(block), self._scopes.inputs.roles
        doubts = Doubts(scope, roles)
        for leaf in block.leaves:
            doubt, columns = self.of_result(leaf.node), self._scopes.leaf_columns(leaf)
            names = {columns[position].name.lower() for position in doubt.columns}
            doubts.rows |= doubt.rows
            doubts.joined_names |= names
            if leaf.role == TESTED:
                doubts.tested_names |= names
            else:
                doubts.places |= {(leaf.alias, name) for name in names}
        for join in joins(block.tree["from_table"]):
            self._add_join(block, join, doubts)
        for part in conjuncts(block.tree["where_clause"]):
            test = subquery_test(part)
            doubts.rows |= doubts.cover_test(test) if test else doubts.cover(part)
        if block.is_grouped:
            grouping = [
                block.tree["group_expressions"],
                [e for e in scope.outputs if is_per_row(scope.resolved(e), roles)],
            ]
            doubts.rows |= doubts.cover(grouping)
        return doubts

    def _add_join(self, block: Block, join: Tree, doubts: Doubts) -> None:
        if any(
            join[side]["type"] == "TABLE_FUNCTION" and doubts.cover(join[side]) for side in ("left", "right")
        ):
            raise joins_on_doubt()
        is_unsure = doubts.cover(join["condition"]) or doubts.cover_using(join)
        doubts.rows |= is_unsure
        if join["join_type"] in ("LEFT", "RIGHT"):
            optional = join["left" if join["join_type"] == "RIGHT" else "right"]
            leaves = [leaf for leaf in block.leaves if leaf.slot == optional.get("table_name")]
            if is_unsure or any(self.of_result(leaf.node).rows for leaf in leaves):
                # Whether a row found a partner is in doubt, and so is all that the partner gives.
                places = {
                    place for place in self._scopes.of(block).types if place[0] == optional["alias"].lower()
                }
                doubts.optional |= places - doubts.places
                doubts.places |= places

    def _of_block(self, block: Block) -> Doubt:
        inputs, doubts, scope = self._scopes.inputs, self.inside(block), self._scopes.of(block)
        outputs = [scope.resolved(output) for output in scope.outputs]
        doubtful = {position for position, output in enumerate(scope.outputs) if doubts.cover(output)}
        if any(has_role(outputs[position], EXPANDING, inputs.roles) for position in doubtful):
            raise joins_on_doubt()
        if self._keys_only and block.is_keyed and inputs.has_changed(block):
            return Doubt(frozenset(range(len(outputs))).difference(self.key_positions(block)), True)
        is_unsure = doubts.rows or doubts.cover_results(block.tree)
        if is_unsure and block.tree["having"]:
            doubtful |= {position for position, output in enumerate(outputs) if of_class(output, "WINDOW")}
        return Doubt(frozenset(doubtful), is_unsure or (block.is_distinct and bool(doubtful)))

    def _of_union(self, union: Union) -> Doubt:
        names = [column.name.lower() for column in self._scopes.columns(union)]
        doubtful = set()
        for leaf in union.leaves:
            own = self._scopes.columns(leaf.node)
            for position in self.of_result(leaf.node).columns:
                doubtful.add(names.index(own[position].name.lower()) if union.by_name else position)
        return Doubt(frozenset(doubtful), any(self.of_result(leaf.node).rows for leaf in union.leaves))
