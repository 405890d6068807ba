"""The keys of a GROUP BY, DISTINCT or window: a change to rows with one key alters no result of another."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.expressions import (
    conjunction,
    conjuncts,
    has_role,
    is_method_call,
    is_per_row,
    of_class,
    whole_number,
)
from ondatra_sched.pipeline.incremental.scope import Scope, Scopes
from ondatra_sched.pipeline.incremental.shapes import JOINED, Block, Node, keyed_blocks
from ondatra_sched.sql.trees import Tree, column_ref, transform
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.session import Column

WITHIN = f"{SLOT}within_"  # the slot for a condition on the keys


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
    """None where the node has no keyed block, or its result tells no key of the innermost."""
    if not isinstance(node, Block):
        return None
    if not any(keyed_blocks(leaf.node) for leaf in node.leaves):
        if not node.is_keyed:
            return None
        block, pairs = node, [(key, key) for key in _own_keys(scopes, node)]
    else:
        leaf, *others = node.leaves
        is_alone = not others and leaf.role == JOINED and not leaf.ref["column_name_alias"]
        if not (inner := keyed_chain(scopes, leaf.node) if is_alone else None):
            return None
        block, pairs = inner.block, [(key.inner, _from_leaf(scopes, node, key.outer)) for key in inner.keys]
        if node.is_keyed:
            own = _own_keys(scopes, node)
            pairs = [pair for pair in pairs if pair[1] in own]
    scope, columns = scopes.of(node), scopes.columns(node)
    keys = [Key(key, told) for key, here in pairs if (told := over_result(here, scope, columns))]
    return Chain(block, keys) if keys else None


def partition_keys(scopes: Scopes, block: Block) -> list[Tree]:
    first, *others = (_usable(scopes, block, window["partitions"]) for window in block.windows)
    if common := [key for key in first if all(key in other for other in others)]:
        return common
    raise NotIncremental("its windows have no PARTITION BY in common")


def group_keys(scopes: Scopes, block: Block) -> list[Tree]:
    """All that it groups by, resolved, but for constants."""
    scope = scopes.of(block)
    if block.tree["aggregate_handling"] == "FORCE_AGGREGATES":
        keys = [e for e in scope.outputs if is_per_row(scope.resolved(e), scopes.inputs.roles)]
    else:
        keys = [
            scope.outputs[n - 1] if (n := whole_number(e)) else e for e in block.tree["group_expressions"]
        ]
    return [key for key in map(scope.resolved, keys) if key["class"] != "CONSTANT"]


def _own_keys(scopes: Scopes, block: Block) -> list[Tree]:
    # What a grouped SELECT gives besides aggregates follows from its GROUP BY, however that is written.
    return (
        partition_keys(scopes, block) if block.windows else _usable(scopes, block, scopes.of(block).outputs)
    )


def _usable(scopes: Scopes, block: Block, expressions: Sequence[Tree]) -> list[Tree]:
    scope, roles = scopes.of(block), scopes.inputs.roles
    found = [scope.resolved(e) for e in expressions]
    return [
        e
        for index, e in enumerate(found)
        if is_per_row(e, roles)
        and not has_role(e, EXPANDING, roles)
        and not of_class(e, "LAMBDA", "STAR")
        and (refs := of_class(e, "COLUMN_REF"))
        and all(scope.place(ref["column_names"]) for ref in refs)
        and not any(map(is_method_call, of_class(e, "FUNCTION")))
        and e not in found[:index]
    ]


def _from_leaf(scopes: Scopes, block: Block, expression: Tree) -> Tree:
    def qualified(node: Tree) -> Tree | None:
        return column_ref(block.leaves[0].alias, *node["column_names"]) if "column_names" in node else None

    return scopes.of(block).resolved(transform(expression, qualified))


def through(scopes: Scopes, block: Block, expression: Tree) -> Tree | None:
    """An expression over the result of a block's only leaf, as one over the block's result."""
    return over_result(_from_leaf(scopes, block, expression), scopes.of(block), scopes.columns(block))


def within(tree: Tree) -> Tree:
    """With the WITHIN slot as one more condition of its WHERE."""
    return {**tree, "where_clause": conjunction([*conjuncts(tree["where_clause"]), column_ref(WITHIN)])}


def over_result(key: Tree, scope: Scope, columns: Sequence[Column]) -> Tree | None:
    """A resolved expression over a block's input, as one over its result; None if that lacks a column."""
    outputs = [
        (scope.resolved(output), column.name) for output, column in zip(scope.outputs, columns, strict=True)
    ]

    def rewritten(node: Tree) -> Tree | None:
        if name := next((name for output, name in outputs if output == node), None):
            return column_ref(name)
        if node.get("class") == "COLUMN_REF":
            whole = column_ref(*node["column_names"][:2])
            name = next(name for output, name in outputs if output == whole)
            return column_ref(name, *node["column_names"][2:])
        return None

    try:
        return dict(transform(key, rewritten))
    except StopIteration:
        return None
