"""Pushes filters on keys down into the blocks that will be stored, as DuckDB does within one query."""

from contextlib import suppress
from graphlib import TopologicalSorter

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    column_uses,
    conjunction,
    conjuncts,
    is_per_row,
    of_class,
)
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf, blocks, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.matching import is_joined
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.changes import Unsupported

Filter = tuple[int, Tree]  # a column's position, and a comparison of that column with constants


def push_filters_down(scopes: Scopes, top: Block) -> None:
    """A block is left with the rows that at least one of its readers keeps."""
    wanted: dict[Block, list[list[Filter]]] = {}
    under = {
        block: [leaf.node for leaf in block.leaves if isinstance(leaf.node, Block)] for block in blocks(top)
    }
    for block in reversed([*TopologicalSorter(under).static_order()]):
        readers = wanted.get(block, [[]])
        if block.is_select and all(readers):
            with suppress(Unsupported):
                _add_condition(scopes, block, readers)
        for leaf in block.leaves:
            if isinstance(leaf.node, Block) and keyed_blocks(leaf.node):
                passed: list[list[Filter]] = [[]]
                with suppress(Unsupported):
                    if block.is_select:
                        passed = [_filters_on(scopes, block, leaf)]
                    elif all(readers) and _passes_filters_on(scopes, block, leaf):
                        passed = readers
                wanted.setdefault(leaf.node, []).extend(passed)


def _passes_filters_on(scopes: Scopes, union: Block, leaf: Leaf) -> bool:
    if (
        union.why_global
        or union.tree["setop_type"] != "UNION"
        or len(union.leaves) != len(union.tree["children"])
    ):
        return False
    return [kind for _, kind in scopes.columns(leaf.node)] == [kind for _, kind in scopes.columns(union)]


def _filters_on(scopes: Scopes, block: Block, leaf: Leaf) -> list[Filter]:
    if not (
        block.tree["where_clause"] and block.is_repeatable and is_joined(block.tree["from_table"], leaf.slot)
    ):
        return []
    columns = [[leaf.alias, name.lower()] for name, _ in scopes.leaf_columns(leaf)]
    found = []
    for part in map(scopes.of(block).resolved, conjuncts(block.tree["where_clause"])):
        column = (
            part.get("left") or part.get("input") or (part["type"] == "COMPARE_IN" and part["children"][0])
        )
        if (
            column
            and column.get("column_names") in columns
            and column_uses(part) + of_class(part, "SUBQUERY") == [column]
        ):
            found.append((columns.index(column["column_names"]), part))
    return found


def _add_condition(scopes: Scopes, block: Block, readers: list[list[Filter]]) -> None:
    if block.why_global or block.windows or calls_of(block.results, EXPANDING, block.roles):
        return
    outputs = scopes.of(block).outputs

    def inside(position: int, comparison: Tree) -> Tree:
        return dict(
            trees.transform(comparison, lambda node: outputs[position] if "column_names" in node else None)
        )

    def is_plain(output: Tree) -> bool:
        # A constant has another type in a comparison than it has as a column.
        is_simple = output["class"] != "CONSTANT" and not of_class(output, "SUBQUERY", "LAMBDA")
        return is_simple and is_per_row(output, block.roles)

    options = [
        conjunction([inside(*one) for one in filters if is_plain(outputs[one[0]])]) for filters in readers
    ]
    if all(options):
        either = {"class": "CONJUNCTION", "type": "CONJUNCTION_OR", "alias": "", "children": options}
        added = conjuncts(options[0] if len(options) == 1 else either)
        block.tree = block.tree | {"where_clause": conjunction(conjuncts(block.tree["where_clause"]) + added)}
