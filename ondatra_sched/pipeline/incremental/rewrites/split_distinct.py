"""Under a total or grouping sets, `count(DISTINCT x)` becomes a count of a stage that also groups by x.

    SELECT count(DISTINCT x) FROM t  ->  SELECT count(x) FROM (SELECT x, count(*) FROM t GROUP BY x)

A change reaches the group of all rows, so computing that again would be a rebuild.
"""

from ondatra_sched.pipeline.incremental.plan.aggregates import plain_call
from ondatra_sched.pipeline.incremental.plan.expressions import name_of, of_class
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf
from ondatra_sched.pipeline.incremental.rewrites.site import Site, part_name
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.changes import Unsupported


def counts_distinct(call: Tree) -> bool:
    is_count = name_of(call) == "count" and call.get("distinct") and plain_call(call | {"distinct": False})
    return bool(is_count and not call.get("filter") and of_class(call, "COLUMN_REF"))


def split_distinct(site: Site, stage: Block, parts: list[Tree]) -> Block:
    """The stage selects these parts, its keys first, and then the aliases that its WHERE uses."""
    keys, items = stage.tree["group_expressions"], stage.tree["select_list"]
    names = [part_name(number) for number in range(len(parts))]
    rows = trees.call("count_star")
    # Each distinct count keeps its place, and is not read.
    others = [rows | {"alias": item["alias"]} if counts_distinct(item) else item for item in items]
    leaves = [Leaf(stage.variant(select_list=others, is_stage=True), "others")]
    outputs, joins = [f"others.{name}" for name in names], ""
    for number, call in enumerate(parts):
        if counts_distinct(call):
            alias, by = f"counts{number}", [*keys, call["arguments"][0]["expression"]]
            if by[-1] in keys:
                raise Unsupported("a distinct count of a key")
            selected = [*by, rows, *[_grouping(by)] * bool(keys)]
            values = stage.variant(
                select_list=[one | {"alias": part_name(n)} for n, one in enumerate(selected)]
                + items[len(parts) :],
                group_expressions=by,
                group_sets=[[*one, len(keys)] for one in stage.tree["group_sets"] or [[]]],
                is_stage=True,
            )
            leaves.append(Leaf(_counts(site, values, names[: len(keys)]), alias))
            same = [f"others.{name} IS NOT DISTINCT FROM {alias}.{name}" for name in names[: len(keys)]]
            same += [f"others.{names[parts.index(_grouping(keys))]} * 2 = {alias}.level"] if keys else []
            joins += f" LEFT JOIN {{{len(leaves) - 1}}} ON {' AND '.join(same) or 'true'}"
            outputs[number] = f"coalesce({alias}.n, 0)"
    listed = ", ".join(f"{output} AS {name}" for output, name in zip(outputs, names, strict=True))
    return site.scopes.parsed(f"SELECT {listed} FROM {{0}}{joins}", *leaves)


def _grouping(keys: list[Tree]) -> Tree:
    return trees.operator("GROUPING_FUNCTION", *keys)


def _counts(site: Site, values: Block, keys: list[str]) -> Block:
    groups = "".join(f"{key}, " for key in keys) + f"{part_name(len(keys) + 2)} AS level, " * bool(keys)
    sql = f"SELECT {groups}count({part_name(len(keys))}) AS n, count(*) AS n_values FROM {{0}}"
    return site.scopes.parsed(sql + " GROUP BY ALL" * bool(keys), Leaf(values), is_stage=True)
