"""What a rewrite is told about the block that it may rewrite."""

from typing import NamedTuple

from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf, Node
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree

INSIDE = "_ondatra_inside"


class Site(NamedTuple):
    scopes: Scopes
    block: Block
    is_nested: bool  # another block reads it
    may_store: bool  # a stage that is not needed, but makes a change cheaper, is welcome
    rows: int  # in the query's largest input
    keeps_order: bool  # something relies on the order of the query's result

    def around(self, inner: Node, items: list[Tree], **clauses: object) -> Block:
        """Return a SELECT from `inner` that has the block's column names. Items refer to it by `part`."""
        leaf = Leaf(inner, INSIDE, map(part_name, range(len(self.scopes.columns(inner)))))
        named = zip(items, self.scopes.columns(self.block), strict=True)
        tree = trees.select([item | {"alias": name} for item, (name, _) in named], leaf.ref)
        return Block(tree | clauses, [leaf], self.block.roles)

    def first_parts(self) -> list[Tree]:
        """Return items for an inner block whose first columns are those of this one."""
        return [part(number) for number in range(len(self.scopes.columns(self.block)))]


def part_name(number: int) -> str:
    return f"_ondatra_part{number}"


def part(number: int) -> Tree:
    """Return a reference to a column of the inner block, by position."""
    return trees.column_ref(INSIDE, part_name(number))
