"""The keys of a GROUP BY, DISTINCT or window: a change to rows with one key alters no result of another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ondatra_sched.pipeline.dag.functions import EXPANDING
from ondatra_sched.pipeline.dag.rewriting import SLOT
from ondatra_sched.pipeline.incremental.expressions import (
    conjunction,
    conjuncts,
    has_role,
    is_method_call,
    is_per_row,
    of_class,
)
from ondatra_sched.pipeline.incremental.scope import Scope, Scopes
from ondatra_sched.pipeline.incremental.shapes import JOINED, Block, Node
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.syntax import Tree, column_ref

WITHIN = f"{SLOT}within_"  # the slot for a condition on the keys


class Key(NamedTuple):
    inner: Tree  # over the rows of the keyed block's FROM clause
    outer: Tree | None  # over the columns of the result, if they tell it


def keys_of(scopes: Scopes, block: Block) -> list[Key]:
    """Any of them will do, alone or together: fewer keys only mean more rows to recompute."""
    scope, roles = scopes.of(block), scopes.inputs.roles

    def usable(expressions: Sequence[Tree]) -> list[Tree]:
        found = [scope.resolved(e) for e in expressions]
        return [
            e
            for e in found
            if is_per_row(e, roles)
            and not has_role(e, EXPANDING, roles)
            and not of_class(e, "LAMBDA", "STAR")
            and (refs := of_class(e, "COLUMN_REF"))
            and all(scope.place(ref["column_names"]) for ref in refs)
            and not any(map(is_method_call, of_class(e, "FUNCTION")))
        ]

    if block.windows:
        partitions = [usable(window["partitions"]) for window in block.windows]
        inner = [key for key in partitions[0] if all(key in other for other in partitions)]
        if not inner:
            raise NotIncremental("its windows have no PARTITION BY in common")
    else:
        # What a grouped SELECT gives besides aggregates follows from its GROUP BY, however that is written.
        inner = usable(scope.outputs)
        if not inner:
            raise NotIncremental("no key of its GROUP BY or DISTINCT is selected")
    inner = [key for index, key in enumerate(inner) if key not in inner[:index]]
    return [Key(key, over_result(key, scope, scopes.columns(block))) for key in inner]


def lone_keyed_block(scopes: Scopes, node: Node) -> tuple[Block, list[Key]] | None:
    """The keyed block that `node` is, or only filters and projects, and those keys that its result tells."""
    if not isinstance(node, Block):
        return None
    if node.is_keyed:
        found: tuple[Block, list[Key]] | None = (node, keys_of(scopes, node))
    elif (
        len(node.leaves) == 1
        and (leaf := node.leaves[0]).role == JOINED
        and not leaf.ref["column_name_alias"]
    ):
        if found := lone_keyed_block(scopes, leaf.node):
            outer = [key.outer and through(scopes, node, key.outer) for key in found[1]]
            found = (found[0], [Key(key.inner, told) for key, told in zip(found[1], outer, strict=True)])
    else:
        return None
    told = [key for key in found[1] if key.outer] if found else []
    return (found[0], told) if found and told else None


def through(scopes: Scopes, block: Block, expression: Tree) -> Tree | None:
    """An expression over the result of a block's only leaf, as one over the block's result."""
    scope = scopes.of(block)
    return over_result(
        scope.resolved(_qualified(expression, block.leaves[0].alias)), scope, scopes.columns(block)
    )


def within(tree: Tree) -> Tree:
    """With the WITHIN slot as one more condition of its WHERE."""
    return {**tree, "where_clause": conjunction([*conjuncts(tree["where_clause"]), column_ref(WITHIN)])}


def _qualified(expression: Any, alias: str) -> Any:
    if type(expression) is list:
        return [_qualified(item, alias) for item in expression]
    if type(expression) is not dict:
        return expression
    if expression.get("class") == "COLUMN_REF":
        return column_ref(alias, *expression["column_names"])
    return {key: _qualified(value, alias) for key, value in expression.items()}


def over_result(key: Tree, scope: Scope, columns: Sequence[Column]) -> Tree | None:
    """A resolved expression over a block's input, as one over its result; None if that lacks a column."""
    outputs = [
        (scope.resolved(output), column.name) for output, column in zip(scope.outputs, columns, strict=True)
    ]

    def rewritten(node: Any) -> Any:
        if type(node) is list:
            return [rewritten(item) for item in node]
        if type(node) is not dict:
            return node
        if name := next((name for output, name in outputs if output == node), None):
            return column_ref(name)
        if node.get("class") == "COLUMN_REF":
            whole = column_ref(*node["column_names"][:2])
            name = next(name for output, name in outputs if output == whole)
            return column_ref(name, *node["column_names"][2:])
        return {part: rewritten(value) for part, value in node.items()}

    try:
        return dict(rewritten(key))
    except StopIteration:
        return None
