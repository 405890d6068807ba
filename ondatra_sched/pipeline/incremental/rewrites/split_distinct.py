"""Under a total or grouping sets, `count(DISTINCT x)` becomes a count of a stage that also groups by x.

    SELECT count(DISTINCT x) FROM t  ->  SELECT count(x) FROM (SELECT x, count(*) FROM t GROUP BY x)

Every change reaches the group of all rows, so computing that group again would be a rebuild.
"""

from ondatra_sched.pipeline.incremental.plan.aggregates import grouping, plain_call
from ondatra_sched.pipeline.incremental.plan.expressions import name_of, of_class
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf
from ondatra_sched.pipeline.incremental.rewrites.site import Site, part_name
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.changes import Unsupported


def counts_distinct(call: Tree) -> bool:
    is_count = name_of(call) == "count" and call.get("distinct") and plain_call(call | {"distinct": False})
    return bool(is_count and not call.get("filter"))


def split_distinct(site: Site, stage: Block, parts: list[Tree]) -> Block:
    """The stage selects these parts, its keys first, and then the aliases that its WHERE uses."""
    keys, items = stage.tree["group_expressions"], stage.tree["select_list"]
    # A row count holds the place of each distinct count.
    others = [trees.call("count_star") | {"alias": i["alias"]} if counts_distinct(i) else i for i in items]
    leaves = [Leaf(stage.variant(select_list=others, is_stage=True), "others")]
    outputs, joins = [f"others.{part_name(number)}" for number in range(len(parts))], ""
    for number, call in enumerate(parts):
        if counts_distinct(call):
            alias = f"counts{number}"
            leaves.append(Leaf(_counts(site, stage, call, items[len(parts) :]), alias))
            same = [f"others.{part_name(n)} IS NOT DISTINCT FROM {alias}.key{n}" for n in range(len(keys))]
            same += [f"others.{part_name(parts.index(grouping(keys)))} = {alias}.level"] if keys else []
            joins += f" LEFT JOIN {{{len(leaves) - 1}}} ON {' AND '.join(same) or 'true'}"
            outputs[number] = f"coalesce({alias}.n, 0)"
    listed = ", ".join(f"{output} AS {part_name(number)}" for number, output in enumerate(outputs))
    return site.scopes.parsed(f"SELECT {listed} FROM {{0}}{joins}", *leaves)


def _counts(site: Site, stage: Block, call: Tree, aliases: list[Tree]) -> Block:
    """Return a stage with the count, `n`, for each group that has rows."""
    keys, counted = stage.tree["group_expressions"], call["arguments"][0]["expression"]
    is_tuple = name_of(counted) == "row"  # which is never NULL, and which no table can hold
    values = [argument["expression"] for argument in counted["arguments"]] if is_tuple else [counted]
    by = [*keys, *values]
    if len({str(one).lower() for one in by}) < len(by) or not all(of_class(v, "COLUMN_REF") for v in values):
        raise Unsupported("a distinct count of a key or a constant")
    # A set that is given twice would have each value counted twice.
    sets = dict.fromkeys(tuple(sorted(one)) for one in stage.tree["group_sets"] or [[]])
    selected = [*by, *[grouping(by)] * bool(keys), trees.call("count_star")]
    each_value = stage.variant(
        select_list=[one | {"alias": part_name(n)} for n, one in enumerate(selected)] + aliases,
        group_expressions=by,
        group_sets=[[*one, *range(len(keys), len(by))] for one in sets],
        is_stage=True,
    )
    groups = [f"{part_name(number)} AS key{number}" for number in range(len(keys))]
    groups += [f"{part_name(len(by))} >> {len(values)} AS level"] if keys else []
    counts = [f"count({'*' if is_tuple else part_name(len(keys))}) AS n", "count(*) AS n_groups"]
    sql = f"SELECT {', '.join(groups + counts)} FROM {{0}}" + " GROUP BY ALL" * bool(keys)
    return site.scopes.parsed(sql, Leaf(each_value), is_stage=True)
