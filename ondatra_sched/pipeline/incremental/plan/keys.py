"""The keys of a GROUP BY, DISTINCT or window: a change to rows with one key alters no result of another."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.plan.driving_table import driving_table
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    first_names,
    is_method_call,
    is_per_row,
    of_class,
    whole_number,
)
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Node, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, column_ref
from ondatra_sched.warehouse.changes import Unsupported


class Key(NamedTuple):
    inner: Tree  # over the rows of the keyed block's FROM clause
    outer: Tree  # over the columns of the result


class Chain(NamedTuple):
    """A keyed block, and keys of it that last through the SELECTs around it.

    Any of them will do, alone or together: fewer keys only mean more rows to compute again.
    """

    block: Block
    keys: list[Key]


def keyed_chain(scopes: Scopes, node: Node) -> Chain | None:
    """Return None where the node has no keyed block, or its result tells no key of the innermost."""
    if not isinstance(node, Block) or node.global_clause or not node.is_select:
        return None
    try:
        if not any(keyed_blocks(leaf.node) for leaf in node.leaves):
            block, pairs = node, [(key, key) for key in _own_keys(scopes, node)]
        elif is_around(node) and node.is_repeatable and (inner := keyed_chain(scopes, node.leaves[0].node)):
            block, pairs = (
                inner.block,
                [(key.inner, from_leaf(scopes, node, key.outer)) for key in inner.keys],
            )
            if node.is_keyed:
                own = _own_keys(scopes, node)
                pairs = [pair for pair in pairs if pair[1] in own]
        else:
            return None
        keys = [Key(key, told) for key, here in pairs if (told := over_result(scopes, node, here))]
    except Unsupported:
        return None
    return Chain(block, keys) if keys else None


def is_around(block: Block) -> bool:
    """Tell whether a block reads just one leaf, by that leaf's own column names."""
    source = block.tree.get("from_table")
    return [leaf.ref for leaf in block.leaves] == [source] and not block.leaves[0].ref["column_name_alias"]


def partition_keys(scopes: Scopes, block: Block) -> list[Tree]:
    scope = scopes.of(block)
    first, *others = (_usable(scopes, block, [*map(scope.resolved, w["partitions"])]) for w in block.windows)
    if common := [key for key in first if all(key in other for other in others)]:
        return common
    raise Unsupported("its windows have no PARTITION BY in common")


def group_keys(scopes: Scopes, block: Block) -> list[Tree]:
    """Return all that a block groups by, resolved, but for constants."""
    scope = scopes.of(block)
    if block.tree["aggregate_handling"] == "FORCE_AGGREGATES" or not block.is_grouped:
        keys = [output for output in scope.outputs if is_per_row(output, block.roles)]
    else:
        terms = block.tree["group_expressions"]
        keys = [scope.outputs[n - 1] if (n := whole_number(term)) else scope.resolved(term) for term in terms]
    return [key for key in keys if key["class"] != "CONSTANT"]


def over_input(scopes: Scopes, block: Block, items: list[Tree]) -> Block:
    """Return a block that gives `items` for each row of the FROM and WHERE, and maybe more columns after."""
    where = block.tree["where_clause"]
    tree = trees.select([*items, *aliases_in_where(scopes, block)], block.tree["from_table"])
    return Block(tree | {"where_clause": where}, block.leaves, block.roles)


def aliases_in_where(scopes: Scopes, block: Block) -> list[Tree]:
    """Return the select items that the WHERE may refer to, resolved."""
    scope, used = scopes.of(block), first_names(block.tree["where_clause"])
    items = [
        scope.resolved(item) | {"alias": name}
        for name, item in scope.aliases.items()
        if name in used and not scope.place([name])
    ]
    return [
        item for item in items if is_per_row(item, block.roles) and not calls_of(item, EXPANDING, block.roles)
    ]


def _own_keys(scopes: Scopes, block: Block) -> list[Tree]:
    if not block.is_keyed:
        return []
    # What a grouped SELECT gives besides aggregates follows from its GROUP BY, however that is written.
    keys = (
        partition_keys(scopes, block) if block.windows else _usable(scopes, block, scopes.of(block).outputs)
    )
    if block.is_repeatable:
        return keys
    places = driving.places if (driving := driving_table(scopes, block)) else set()
    return [
        key
        for key in keys
        if all(tuple(ref["column_names"][:2]) in places for ref in of_class(key, "COLUMN_REF"))
    ]


def _usable(scopes: Scopes, block: Block, resolved: Sequence[Tree]) -> list[Tree]:
    return [
        key
        for index, key in enumerate(resolved)
        if is_per_row(key, block.roles)
        and not calls_of(key, EXPANDING, block.roles)
        and not of_class(key, "LAMBDA", "STAR", "SUBQUERY")
        and (refs := of_class(key, "COLUMN_REF"))
        and all(scopes.of(block).place(ref["column_names"]) for ref in refs)
        and not any(map(is_method_call, of_class(key, "FUNCTION")))
        and key not in resolved[:index]
    ]


def from_leaf(scopes: Scopes, block: Block, expression: Tree) -> Tree:
    """Resolve, in a block, an expression over the result of its only leaf."""

    def qualified(node: Tree) -> Tree | None:
        return column_ref(block.leaves[0].alias, *node["column_names"]) if "column_names" in node else None

    return scopes.of(block).resolved(trees.transform(expression, qualified))


def over_result(scopes: Scopes, block: Block, resolved: Tree) -> Tree | None:
    """Write an expression over a block's input as one over its result; None if that lacks a column."""
    outputs, columns, missing = scopes.of(block).outputs, scopes.columns(block), []

    def named(node: Tree) -> Tree | None:
        if node in outputs:
            return column_ref(columns[outputs.index(node)].name)
        if "column_names" in node and (whole := column_ref(*node["column_names"][:2])) in outputs:
            return column_ref(columns[outputs.index(whole)].name, *node["column_names"][2:])
        if node.get("class") in ("COLUMN_REF", "SUBQUERY") or is_method_call(node):
            missing.append(node)
        return None

    found = dict(trees.transform(resolved, named))
    return None if missing else found
