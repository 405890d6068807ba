"""Which aggregates can be worked out from their own results over parts of the rows."""

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.plan.expressions import calls_of, is_per_row, name_of, of_class
from ondatra_sched.pipeline.incremental.plan.keys import group_keys, keyed_chain
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree

AVERAGES = {"avg", "mean"}
COUNTS = {"count", "count_star"}
NULL_FOR_NO_ROWS = {
    *("sum", "avg", "mean", "min", "max", "median", "mode", "bool_and", "bool_or", "arg_min", "arg_max"),
    *("min_by", "max_by", "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop"),
    *("quantile_cont", "quantile_disc", "string_agg"),
}

# Adding up partial sums is what DuckDB does itself, so floats are as right as ever.
_MERGED_BY = {
    **dict.fromkeys(("count", "count_star", "count_if", "countif", "sum"), "sum"),
    **{name: name for name in ("min", "max", "bool_and", "bool_or", "bit_and", "bit_or")},
}


def plain_call(node: Tree) -> bool:
    """Tell whether it is a call with one argument at most, and no DISTINCT."""
    is_call = node.get("class") == "FUNCTION" and len(node["arguments"]) <= 1
    return is_call and not (node.get("distinct") or node.get("export_state") or node.get("schema"))


def merged_by(output: Tree) -> str | None:
    """Return the aggregate that merges partial results of this one."""
    return _MERGED_BY.get(name_of(output)) if plain_call(output) else None


def counts_rows(output: Tree) -> bool:
    return name_of(output) == "count_star" and not output.get("filter")


def grouping(keys: list[Tree]) -> Tree:
    return trees.operator("GROUPING_FUNCTION", *keys)


def is_key(block: Block, output: Tree) -> bool:
    return is_per_row(output, block.roles) or output["type"] == "GROUPING_FUNCTION"


def merges(scopes: Scopes, block: Block) -> bool:
    """Tell whether a block gives all its keys, and besides them only aggregates that can be merged."""
    tree = block.tree
    if (
        block.is_grouped == block.is_distinct
        or block.windows
        or tree["having"]
        or keyed_blocks(block) != [block]
    ):
        return False
    outputs, keys, sets = scopes.of(block).outputs, group_keys(scopes, block), tree["group_sets"]
    if len(sets) > 1:
        are_distinct = len({*map(frozenset, sets)}) == len(sets) and len(keys) == len(
            tree["group_expressions"]
        )
        has_groups = are_distinct and grouping(keys) in outputs
    else:
        has_groups = block.is_total or bool(keyed_chain(scopes, block))
    return (
        has_groups
        and len(tree["modifiers"]) == block.is_distinct
        and block.is_repeatable
        and all(key in outputs for key in keys)
        and all(is_key(block, output) or merged_by(output) for output in outputs)
        and not (calls_of(outputs, EXPANDING, block.roles) or of_class(outputs, "STAR"))
    )
