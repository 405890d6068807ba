"""Takes a keyed block apart, into a stage and a SELECT around it that gives the same rows."""

from typing import Any

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, EXPANDING
from ondatra_sched.pipeline.incremental.combine import combination, combined_by
from ondatra_sched.pipeline.incremental.expressions import calls_of, has_role, is_per_row, of_class
from ondatra_sched.pipeline.incremental.inputs import AVERAGES, PARTS_OF_AVERAGE
from ondatra_sched.pipeline.incremental.keys import group_keys, keyed_chain, partition_keys
from ondatra_sched.pipeline.incremental.replace import FEW_ROWS
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Block, Leaf
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, column_ref
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.session import ROW_GROUP

# Up to one row group a rebuild always gives the same float sum, and round() could show another's last bit.
ROWS_SUMMED_IN_ORDER = ROW_GROUP

_INSIDE = "_ondatra_inside"


def with_hidden_keys(scopes: Scopes, block: Block) -> Block:
    """For a block that selects none of its keys: the stage has them too."""
    keys = partition_keys(scopes, block) if block.windows else group_keys(scopes, block)
    hidden = [key | {"alias": f"_ondatra_key{number}"} for number, key in enumerate(keys)]
    inner = _variant(block, select_list=[*block.tree["select_list"], *hidden])
    if not (inner.is_keyed and keyed_chain(scopes, inner)):
        raise NotIncremental("no key of its GROUP BY or DISTINCT is a plain expression over columns")
    shown = zip(scopes.columns(inner), scopes.columns(block), strict=False)
    return _around(inner, block, [column_ref(_INSIDE, own.name, alias=name) for own, (name, _) in shown])


def with_partial_aggregates(scopes: Scopes, block: Block, rows: int) -> Block | None:
    """Where the stage, unlike the block, can combine new rows with its stored ones, and `rows` are enough.

    It holds the keys and the plain sums, counts and extremes. What is worked out from them is left outside.
    """
    scope, roles, tree = scopes.of(block), scopes.inputs.roles, block.tree
    keys = group_keys(scopes, block)
    if rows <= FEW_ROWS or not keys or _has_unsure_names(scopes, block) or combination(scopes, block):
        return None
    results = [scope.resolved(e) if e else None for e in (*scope.outputs, tree["having"], tree["qualify"])]
    calls = calls_of(results, AGGREGATE, roles)
    if has_role(keys, EXPANDING, roles) or not all(_can_split(scopes, block, call, calls) for call in calls):
        return None
    pieces = list(keys)

    def piece(expression: Tree) -> Tree:
        if expression not in pieces:
            pieces.append(expression)
        return column_ref(_INSIDE, f"_ondatra_part{pieces.index(expression)}")

    def outside(node: Tree) -> Tree | None:
        if (plain := node | {"alias": ""}) in keys or combined_by(node):
            return piece(plain)
        if node in calls:  # an average
            return trees.operation("/", *(piece(trees.renamed_call(plain, f)) for f in PARTS_OF_AVERAGE))
        return None

    *outputs, having, qualify = trees.transform(results, outside)
    if any(ref["column_names"][0] != _INSIDE for ref in of_class([outputs, having, qualify], "COLUMN_REF")):
        return None
    # WHERE may use the aliases of the select list.
    aliases = [item for item in scope.aliases.values() if is_per_row(scope.resolved(item), roles)]
    used = {ref["column_names"][0].lower() for ref in of_class(tree["where_clause"], "COLUMN_REF")}
    inner = _variant(
        block,
        select_list=[e | {"alias": f"_ondatra_part{n}"} for n, e in enumerate(pieces)]
        + [item for item in aliases if item["alias"].lower() in used and not scope.place([item["alias"]])],
        group_expressions=keys,
        group_sets=[list(range(len(keys)))],
        aggregate_handling="STANDARD_HANDLING",
        having=None,
        qualify=None,
    )
    if rows <= ROWS_SUMMED_IN_ORDER and _sums_floats(scopes, inner):
        return None
    items = [e | {"alias": name} for e, (name, _) in zip(outputs, scopes.columns(block), strict=True)]
    return _around(inner, block, items, having, qualify) if keyed_chain(scopes, inner) else None


def _can_split(scopes: Scopes, block: Block, call: Tree, calls: list[Tree]) -> bool:
    """DuckDB divides a sum by a count for an average only beside that sum; its other way rounds otherwise."""
    if call["function_name"].lower() not in AVERAGES:
        return bool(combined_by(call))
    total = trees.renamed_call(call | {"alias": ""}, "sum")
    if not combined_by(total):
        return False
    if total in calls and not call["filter"]:
        return True
    argument = Block(
        trees.select([call["arguments"][0]["expression"]], block.tree["from_table"]), block.leaves
    )
    return scopes.columns(argument)[0].type == "DOUBLE"


def _sums_floats(scopes: Scopes, block: Block) -> bool:
    parts = zip(block.tree["select_list"], scopes.columns(block), strict=True)
    return any(combined_by(item) == "sum" and column.type == "DOUBLE" for item, column in parts)


def _has_unsure_names(scopes: Scopes, block: Block) -> bool:
    """A lambda's parameter, or a name in HAVING or QUALIFY that is both a column and an alias."""
    scope, tree = scopes.of(block), block.tree
    names = {
        ref["column_names"][0].lower() for ref in of_class([tree["having"], tree["qualify"]], "COLUMN_REF")
    }
    return bool(of_class([block.results, tree["group_expressions"]], "LAMBDA")) or any(
        scope.resolved(scope.aliases[name]) != column
        for name in names & scope.aliases.keys()
        if (column := scope.resolved(column_ref(name))) in group_keys(scopes, block)
    )


def _variant(block: Block, **parts: Any) -> Block:
    tree: Tree = block.tree | parts | {"modifiers": []}
    windows = of_class([tree["select_list"], tree["qualify"]], "WINDOW")
    return Block(tree, block.leaves, block.is_grouped, False, windows)


def _around(
    inner: Block, block: Block, items: list[Tree], where: Tree | None = None, qualify: Tree | None = None
) -> Block:
    leaf = Leaf.of(inner, _INSIDE)
    tree = trees.select(items, leaf.ref) | {
        "where_clause": where,
        "qualify": qualify,
        "modifiers": block.tree["modifiers"],
    }
    return Block(tree, [leaf], False, block.is_distinct, of_class([items, qualify], "WINDOW"))
