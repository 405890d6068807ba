"""Finds rows that cover a node's change: each row that came or went has one among them that is equal
in every column that is not in doubt. More rows than that do no harm, so conditions in doubt are left out.
"""

from ondatra_sched.pipeline.functions import EXPANDING
from ondatra_sched.pipeline.incremental.doubts import Doubt, Doubts
from ondatra_sched.pipeline.incremental.expressions import (
    conjunction,
    conjuncts,
    has_role,
    holds_slot,
    is_per_row,
    joins,
    of_class,
    subquery_test,
)
from ondatra_sched.pipeline.incremental.inputs import NEW, OLD, no_rows, union
from ondatra_sched.pipeline.incremental.keys import WITHIN, Key, keys_of, within
from ondatra_sched.pipeline.incremental.keyset import KeySet
from ondatra_sched.pipeline.incremental.matching import MET, meeting
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import OPTIONAL, TESTED, Block, Leaf, Node, Source, Union
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import NotIncremental, most_rows
from ondatra_sched.warehouse.quoting import identifier
from ondatra_sched.warehouse.syntax import Tree


class Touched:
    """With `keys_only`, a keyed block tells just its keys, which takes no scan; all else is then in doubt."""

    def __init__(self, scopes: Scopes, keys_only: bool) -> None:
        self._scopes = scopes
        self._inputs = scopes.inputs
        self._keys_only = keys_only
        self._doubts: dict[Block, Doubts] = {}
        self._doubt: dict[Node, Doubt] = {}

    def doubt(self, node: Node) -> Doubt:
        if node not in self._doubt:
            self._doubt[node] = self._find_doubt(node)
        return self._doubt[node]

    def rows(self, node: Node) -> str:
        """Of a node that has changed."""
        inputs = self._inputs
        if isinstance(node, Source):
            change = inputs.change(node)
            return change.rows() if change else no_rows(inputs.sql(node))
        if isinstance(node, Union):
            return inputs.compose(
                node,
                lambda leaf: (
                    self.rows(leaf.node) if inputs.has_changed(leaf.node) else no_rows(inputs.sql(leaf.node))
                ),
            )
        if not node.is_keyed:
            return self._changed_input(node, node.tree["select_list"])
        keys = self.sure_keys(node, keys_of(self._scopes, node))
        found = self.key_set(node, keys)
        if self._keys_only:
            told = {self._position(node, key): name for key, name in zip(keys, found.names, strict=True)}
            values = (
                f"CAST({told.get(position, 'NULL')} AS {kind}) AS {identifier(name)}"
                for position, (name, kind) in enumerate(self._scopes.columns(node))
            )
            return f"SELECT {', '.join(values)} FROM {found.table}"
        condition = {
            WITHIN: found.condition([syntax.expression_sql(inputs.session, key.inner) for key in keys])
        }
        tree = within(self._possible_tree(node))
        return union(
            [
                inputs.compose(node, lambda leaf, t=time: self._possible(leaf.node, t), tree, condition)
                for time in (NEW, OLD)
            ]  # type: ignore[misc]
        )

    def sure_keys(self, block: Block, keys: list[Key]) -> list[Key]:
        if sure := [key for key in keys if not self._doubts_in(block).cover(key.inner)]:
            return sure
        raise NotIncremental("its keys come from a float sum or from a pick among tied rows")

    def key_set(self, block: Block, keys: list[Key]) -> KeySet:
        roles, names = self._inputs.roles, [f"_ondatra_key{number}" for number in range(len(keys))]
        # WHERE may use the aliases of the select list.
        scope = self._scopes.of(block)
        needed = [
            scope.resolved(item) | {"alias": name}
            for name, item in scope.aliases.items()
            if not scope.place([name])
        ]
        items = [
            i
            for i in needed
            if is_per_row(i, roles) and not has_role(i, EXPANDING, roles) and not of_class(i, "LAMBDA")
        ]
        items += [{**key.inner, "alias": name} for key, name in zip(keys, names, strict=True)]
        query = f"SELECT {', '.join(names)} FROM ({self._changed_input(block, items)})"
        return KeySet(self._inputs.session, query, len(keys), most_rows(-1, self._inputs.rows(block)))

    def _changed_input(self, block: Block, items: list[Tree]) -> str:
        """`items` for the rows of the block's FROM and WHERE that may have come or gone."""
        inputs, queries = self._inputs, []
        for leaf, times in inputs.steps(block):
            rows = self.rows(leaf.node)
            loose = self._loosened(block, leaf)
            tree = syntax.select(items, loose["from_table"]) | {"where_clause": loose["where_clause"]}
            # A row that meets a changed optional row may have had, or may now have, no partner.
            for own in [rows, no_rows(rows)] if leaf.role == OPTIONAL else [rows]:
                queries.append(
                    inputs.compose(
                        block,
                        lambda other, leaf=leaf, own=own, times=times: (
                            own if other is leaf else self._possible(other.node, times[other.slot])
                        ),  # type: ignore[misc]
                        meeting(tree, leaf) if leaf.role == OPTIONAL else tree,
                        {MET: rows},
                    )
                )
        return union(queries)

    def _possible(self, node: Node, time: str) -> str:
        """All the rows that the node may have given at that time."""
        if isinstance(node, Source) or not self.doubt(node).rows:
            return self._inputs.sql(node, time)
        tree = self._possible_tree(node) if isinstance(node, Block) else None
        return self._inputs.compose(node, lambda leaf: self._possible(leaf.node, time), tree)

    def _possible_tree(self, block: Block) -> Tree:
        doubts = self._doubts_in(block)
        tree = self._loosened(block, None) if doubts.rows else block.tree
        if doubts.rows or doubts.cover([block.tree["having"], block.tree["qualify"]]):
            return {**tree, "having": None, "qualify": None}
        return tree

    def _loosened(self, block: Block, changing: Leaf | None) -> Tree:
        """Without the conditions in doubt, and without the tests on any leaf but `changing`."""
        doubts, tree = self._doubts_in(block), syntax.copy(block.tree)
        slot = changing.slot if changing else ""

        def source(ref: Tree) -> Tree:
            if ref["type"] != "JOIN":
                return ref
            if ref["join_type"] in ("SEMI", "ANTI"):
                if ref["right"].get("table_name") != slot:
                    return source(ref["left"])
                ref["join_type"] = "SEMI"
            sure = [part for part in conjuncts(ref["condition"]) if not doubts.cover(part)]
            if (ref["condition"] and not sure) or self._is_using_in_doubt(ref, doubts):
                raise _on_doubt()
            return {
                **ref,
                "left": source(ref["left"]),
                "right": source(ref["right"]),
                "condition": conjunction(sure),
            }

        kept = []
        for part in conjuncts(tree["where_clause"]):
            test = subquery_test(part)
            if test and holds_slot(test, slot):
                if self._is_test_in_doubt(test, doubts):
                    raise _on_doubt()
                kept.append(test)
            elif not test and not doubts.cover(part):
                kept.append(part)
        return {**tree, "from_table": source(tree["from_table"]), "where_clause": conjunction(kept)}

    def _is_using_in_doubt(self, join: Tree, doubts: Doubts) -> bool:
        return any(
            name.lower() in doubts.joined_names or doubts.cover(syntax.column_ref(name))
            for name in join["using_columns"]
        )

    def _is_test_in_doubt(self, test: Tree, doubts: Doubts) -> bool:
        inner = test["subquery"]["node"]
        compared = [test["child"], inner["select_list"]] if test["subquery_type"] == "ANY" else []
        if doubts.tested_names and (
            of_class(compared, "STAR") or any(j["using_columns"] for j in joins(inner["from_table"]))
        ):
            return True
        return doubts.cover([compared, inner["from_table"], inner["where_clause"]])

    def _doubts_in(self, block: Block) -> Doubts:
        if block in self._doubts:
            return self._doubts[block]
        doubts = self._doubts[block] = Doubts(self._scopes.of(block), self._inputs.roles)
        names = {
            leaf: [column.name.lower() for column in self._scopes.leaf_columns(leaf)] for leaf in block.leaves
        }
        for leaf in block.leaves:
            doubt = self.doubt(leaf.node)
            doubtful = {names[leaf][position] for position in doubt.columns}
            doubts.rows |= doubt.rows
            doubts.joined_names |= doubtful
            if leaf.role == TESTED:
                doubts.tested_names |= doubtful
            else:
                doubts.places |= {(leaf.alias, name) for name in doubtful}
        for join in joins(block.tree["from_table"]):
            is_unsure = doubts.cover(join["condition"]) or self._is_using_in_doubt(join, doubts)
            doubts.rows |= is_unsure
            if any(
                side["type"] == "TABLE_FUNCTION" and doubts.cover(side)
                for side in (join["left"], join["right"])
            ):
                raise _on_doubt()
            optional = join["left" if join["join_type"] == "RIGHT" else "right"]
            leaf = next((leaf for leaf in block.leaves if leaf.slot == optional.get("table_name")), None)
            if join["join_type"] in ("LEFT", "RIGHT") and (
                is_unsure or (leaf and self.doubt(leaf.node).rows)
            ):
                # Whether a row found a partner is in doubt, and so is all that the partner gives.
                doubts.places |= {
                    place for place in self._scopes.of(block).types if place[0] == optional["alias"].lower()
                }
        for part in conjuncts(block.tree["where_clause"]):
            test = subquery_test(part)
            doubts.rows |= self._is_test_in_doubt(test, doubts) if test else doubts.cover(part)
        return doubts

    def _find_doubt(self, node: Node) -> Doubt:
        if isinstance(node, Source):
            return Doubt()
        if isinstance(node, Union):
            return self._doubt_of_union(node)
        doubts, outputs = self._doubts_in(node), self._scopes.of(node).outputs
        doubtful = {position for position, output in enumerate(outputs) if doubts.cover(output)}
        if any(has_role(outputs[position], EXPANDING, self._inputs.roles) for position in doubtful):
            raise _on_doubt()
        if self._keys_only and node.is_keyed and self._inputs.has_changed(node):
            told = {self._position(node, key) for key in self.sure_keys(node, keys_of(self._scopes, node))}
            return Doubt(frozenset(range(len(outputs))) - told, True)
        is_unsure = doubts.rows or doubts.cover(
            [node.tree["having"], node.tree["qualify"], node.tree["group_expressions"]]
        )
        is_grouped_by_doubt = node.is_grouped and any(
            is_per_row(outputs[p], self._inputs.roles) for p in doubtful
        )
        if is_grouped_by_doubt or (node.is_grouped and doubts.cover(node.tree["group_expressions"])):
            doubts.rows = is_unsure = True
            doubtful = {position for position, output in enumerate(outputs) if doubts.cover(output)}
        elif is_unsure:
            doubtful |= {
                p
                for p, output in enumerate(outputs)
                if of_class(self._scopes.of(node).resolved(output), "WINDOW") and node.is_grouped
            }
        return Doubt(frozenset(doubtful), is_unsure or (node.is_distinct and bool(doubtful)))

    def _doubt_of_union(self, node: Union) -> Doubt:
        names = [column.name.lower() for column in self._scopes.columns(node)]
        doubtful = set()
        for leaf in node.leaves:
            own = self._scopes.columns(leaf.node)
            doubtful |= {
                names.index(own[p].name.lower()) if node.by_name else p for p in self.doubt(leaf.node).columns
            }
        return Doubt(frozenset(doubtful), any(self.doubt(leaf.node).rows for leaf in node.leaves))

    def _position(self, block: Block, key: Key) -> int | None:
        names = [syntax.column_ref(column.name) for column in self._scopes.columns(block)]
        return names.index(key.outer) if key.outer in names else None


def _on_doubt() -> NotIncremental:
    return NotIncremental("it joins on a float sum or on a pick among tied rows")
