"""A pick among tied rows may fall otherwise each time, so all that one pick reaches is replaced together.

Replacing only some of it would keep one row of a key from the old pick and add another from the new.
A column *confines* the picks under it if all the rows that one pick can reach have one value in it.
"""

from collections.abc import Iterator

from ondatra_sched.pipeline.dag.functions import EXPANDING
from ondatra_sched.pipeline.incremental.certainty import Certainty
from ondatra_sched.pipeline.incremental.doubts import has_pick
from ondatra_sched.pipeline.incremental.expressions import (
    conjuncts,
    has_role,
    is_method_call,
    joins,
    of_class,
)
from ondatra_sched.pipeline.incremental.keys import Key, keys_of
from ondatra_sched.pipeline.incremental.scope import Place, Scope, Scopes, visible
from ondatra_sched.pipeline.incremental.shapes import TESTED, Block, Leaf, Node, Union
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.syntax import Tree


class Picks:
    def __init__(self, scopes: Scopes, certainty: Certainty) -> None:
        self._scopes = scopes
        self._certainty = certainty
        self._roles = scopes.inputs.roles
        self._places: dict[Block, list[set[Place]]] = {}

    def confining_keys(self, block: Block, keys: list[Key]) -> list[Key]:
        if found := [key for key in keys if self._confines(block, key.inner)]:
            return found
        raise unconfined()

    def confining_columns(self, node: Node) -> set[int]:
        """All of them, where nothing is picked."""
        positions = set(range(len(self._scopes.columns(node))))
        if not has_pick(node, self._roles):
            return positions
        if isinstance(node, Union):
            for leaf in node.leaves:
                positions &= self._of_branch(node, leaf) if has_pick(leaf.node, self._roles) else positions
        elif isinstance(node, Block):
            scope = self._scopes.of(node)
            keys = [key.inner for key in keys_of(self._scopes, node)] if node.is_keyed else None
            positions = {
                position
                for position, output in enumerate(map(scope.resolved, scope.outputs))
                if (keys is None or output in keys) and self._confines(node, output)
            }
        return positions - self._certainty.of_result(node).columns

    def _of_branch(self, union: Union, leaf: Leaf) -> set[int]:
        found = self.confining_columns(leaf.node)
        if not union.by_name:
            return found
        names = {self._scopes.columns(leaf.node)[position].name.lower() for position in found}
        return {at for at, column in enumerate(self._scopes.columns(union)) if column.name.lower() in names}

    def _confines(self, block: Block, expression: Tree) -> bool:
        """Of a resolved expression, for the picks in the block's leaves."""
        scope = self._scopes.of(block)
        if block not in self._places:
            picking = [leaf for leaf in block.leaves if has_pick(leaf.node, self._roles)]
            self._places[block] = [self._confining_places(block, leaf) for leaf in picking]
        used = {scope.place(ref["column_names"]) for ref in of_class(expression, "COLUMN_REF")}
        is_opaque = has_role(expression, EXPANDING, self._roles) or any(
            node["class"] == "STAR" or is_method_call(node)
            for node in of_class(expression, "STAR", "FUNCTION")
        )
        return all(bool(used) and used <= places and not is_opaque for places in self._places[block])

    def _confining_places(self, block: Block, leaf: Leaf) -> set[Place]:
        if leaf.role == TESTED:
            return set()
        scope, columns = self._scopes.of(block), self._scopes.leaf_columns(leaf)
        places = {(leaf.alias, columns[at].name.lower()) for at in self.confining_columns(leaf.node)}
        # Several texts can equal one number.
        pairs = [(a, b) for a, b in _equalities(block, scope) if _is_text(scope, a) == _is_text(scope, b)]
        while more := {other for one, other in pairs if one in places} - places:
            places |= more
        return places


def _is_text(scope: Scope, place: Place) -> bool:
    return scope.types[place] == "VARCHAR"


def _equalities(block: Block, scope: Scope) -> Iterator[tuple[Place, Place]]:
    """Pairs of columns where a row with a value in the first has that value in the second."""
    for one, other in _equated(scope, block.tree["where_clause"]):
        yield from ((one, other), (other, one))
    for join in joins(block.tree["from_table"]):
        if join["join_type"] in ("SEMI", "ANTI"):
            continue
        sides = ("right", "left") if join["join_type"] == "RIGHT" else ("left", "right")
        kept, optional = ([ref["alias"].lower() for ref in visible(join[side])] for side in sides)
        pairs = _equated(scope, join["condition"])
        for name in map(str.lower, join["using_columns"]):
            owners = [[(a, name) for a in side if (a, name) in scope.types] for side in (kept, optional)]
            pairs.append((scope.first_of(owners[0]), owners[1][0]))
        for one, other in (*pairs, *(pair[::-1] for pair in pairs)):
            if one[0] in optional and other[0] in kept:
                yield one, other
                if join["join_type"] == "INNER":
                    yield other, one


def _equated(scope: Scope, condition: Tree | None) -> list[tuple[Place, Place]]:
    pairs = []
    for part in conjuncts(condition):
        if part["type"] == "COMPARE_EQUAL":
            one, other = (tuple(scope.resolved(part[s]).get("column_names", ())) for s in ("left", "right"))
            if one in scope.types and other in scope.types:
                pairs.append((one, other))
    return pairs


def unconfined() -> NotIncremental:
    return NotIncremental("a pick among tied rows in a subquery, whose key the result does not keep")
