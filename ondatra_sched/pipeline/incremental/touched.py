"""Finds rows that cover a node's change.

Each row that came or went has one among them that is equal in every column that is not in doubt.
More rows than that do no harm, so conditions in doubt are left out.
"""

from functools import partial

from ondatra_sched.pipeline.dag.functions import EXPANDING
from ondatra_sched.pipeline.incremental.certainty import Certainty
from ondatra_sched.pipeline.incremental.doubts import joins_on_doubt
from ondatra_sched.pipeline.incremental.expressions import (
    conjunction,
    conjuncts,
    has_role,
    holds_slot,
    is_per_row,
    of_class,
    subquery_test,
)
from ondatra_sched.pipeline.incremental.inputs import NEW, OLD, no_rows, union
from ondatra_sched.pipeline.incremental.keys import WITHIN, Key, keys_of, within
from ondatra_sched.pipeline.incremental.keyset import KeySet
from ondatra_sched.pipeline.incremental.matching import MET, meeting
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import OPTIONAL, Block, Leaf, Node, Source, Union
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import NotIncremental, most_rows
from ondatra_sched.warehouse.quoting import identifier
from ondatra_sched.warehouse.syntax import Tree


class Touched:
    """With `keys_only`, a keyed block tells just its keys, which takes no scan of its input."""

    def __init__(self, scopes: Scopes, keys_only: bool) -> None:
        self.certainty = Certainty(scopes, keys_only)
        self._scopes = scopes
        self._inputs = scopes.inputs
        self._keys_only = keys_only

    def rows(self, node: Node) -> str:
        inputs = self._inputs
        if isinstance(node, Source) and (change := inputs.change(node)):
            return change.rows()
        if isinstance(node, Source) or not inputs.has_changed(node):
            return no_rows(inputs.sql(node))
        if isinstance(node, Union):
            return inputs.compose(node, lambda leaf: self.rows(leaf.node))
        if not node.is_keyed:
            return self._changed_input(node, node.tree["select_list"])
        return self._keys_as_rows(node) if self._keys_only else self._rows_of_keys(node)

    def key_set(self, block: Block, keys: list[Key]) -> KeySet:
        scope, roles = self._scopes.of(block), self._inputs.roles
        # WHERE may use the aliases of the select list.
        items = [
            item | {"alias": name}
            for name, item in zip(scope.aliases, map(scope.resolved, scope.aliases.values()), strict=True)
            if not scope.place([name])
            and is_per_row(item, roles)
            and not (has_role(item, EXPANDING, roles) or of_class(item, "LAMBDA"))
        ]
        names = [f"_ondatra_key{number}" for number in range(len(keys))]
        items += [key.inner | {"alias": name} for key, name in zip(keys, names, strict=True)]
        query = f"SELECT {', '.join(names)} FROM ({self._changed_input(block, items)})"
        return KeySet(self._inputs.session, query, len(keys), most_rows(-1, self._inputs.rows(block)))

    def _keys_as_rows(self, block: Block) -> str:
        keys = self.certainty.key_positions(block)
        if not keys:
            raise NotIncremental("no key of a GROUP BY, DISTINCT or window inside it is selected")
        found = self.key_set(block, list(keys.values()))
        told = dict(zip(keys, found.names, strict=True))
        values = (
            f"CAST({told.get(position, 'NULL')} AS {kind}) AS {identifier(name)}"
            for position, (name, kind) in enumerate(self._scopes.columns(block))
        )
        return f"SELECT {', '.join(values)} FROM {found.table}"

    def _rows_of_keys(self, block: Block) -> str:
        keys = self.certainty.sure_keys(block, keys_of(self._scopes, block))
        expressions = [syntax.expression_sql(self._inputs.session, key.inner) for key in keys]
        condition = {WITHIN: self.key_set(block, keys).condition(expressions)}
        tree = within(self._possible_tree(block))
        return union(
            [
                self._inputs.compose(block, partial(self._possible, time), tree, condition)
                for time in (NEW, OLD)
            ]
        )

    def _changed_input(self, block: Block, items: list[Tree]) -> str:
        """`items` for the rows of the block's FROM and WHERE that may have come or gone."""
        queries = []
        for leaf, times in self._inputs.steps(block):
            rows, loose = self.rows(leaf.node), self._loosened(block, leaf.slot)
            tree = syntax.select(items, loose["from_table"]) | {"where_clause": loose["where_clause"]}
            others = {o.slot: self._possible(times[o.slot], o) for o in block.leaves if o is not leaf}
            # A row that meets a changed optional row may have had, or may now have, no partner.
            variants = [rows, no_rows(rows)] if leaf.role == OPTIONAL else [rows]
            tree = meeting(tree, leaf) if leaf.role == OPTIONAL else tree
            queries += [self._inputs.fill(tree, {**others, leaf.slot: own, MET: rows}) for own in variants]
        return union(queries)

    def _possible(self, time: str, leaf: Leaf) -> str:
        """All the rows that the leaf may have given at that time."""
        node = leaf.node
        if isinstance(node, Source) or not self.certainty.of_result(node).rows:
            return self._inputs.sql(node, time)
        tree = self._possible_tree(node) if isinstance(node, Block) else None
        return self._inputs.compose(node, partial(self._possible, time), tree)

    def _possible_tree(self, block: Block) -> Tree:
        doubts = self.certainty.inside(block)
        tree = self._loosened(block, "") if doubts.rows else block.tree
        if doubts.rows or doubts.cover_results(block.tree):
            return {**tree, "having": None, "qualify": None}
        return tree

    def _loosened(self, block: Block, slot: str) -> Tree:
        """Without the conditions in doubt, and without the tests on any leaf but the one in `slot`."""
        doubts = self.certainty.inside(block)

        def source(ref: Tree) -> Tree:
            if ref["type"] != "JOIN":
                return ref
            is_test = ref["join_type"] in ("SEMI", "ANTI")
            if is_test and ref["right"].get("table_name") != slot:
                return source(ref["left"])
            sure = [part for part in conjuncts(ref["condition"]) if doubts.allow_matching(part)]
            if (ref["condition"] and not sure) or not doubts.allow_using(ref):
                raise joins_on_doubt()
            return ref | {
                "join_type": "SEMI" if is_test else ref["join_type"],
                "left": source(ref["left"]),
                "right": source(ref["right"]),
                "condition": conjunction(sure),
            }

        kept = []
        for part in conjuncts(block.tree["where_clause"]):
            test = subquery_test(part)
            if test and holds_slot(test, slot):
                if doubts.cover_test(test):
                    raise joins_on_doubt()
                kept.append(test)
            elif not test and not doubts.cover(part):
                kept.append(part)
        return block.tree | {
            "from_table": source(block.tree["from_table"]),
            "where_clause": conjunction(kept),
        }
