"""A grouped block becomes a stage of keys and aggregates, and a SELECT that works out the rest from them.

Where it can, the stage holds only sums, counts and extremes, with which a change can be merged.
"""

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, EXPANDING
from ondatra_sched.pipeline.incremental.plan.aggregates import (
    AVERAGES,
    counts_rows,
    grouping,
    merged_by,
    merges,
    plain_call,
)
from ondatra_sched.pipeline.incremental.plan.correlation import outer_references
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    column_uses,
    first_names,
    modifier,
    name_of,
    of_class,
)
from ondatra_sched.pipeline.incremental.plan.keys import aliases_in_where, group_keys, keyed_chain
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, keyed_blocks, sources
from ondatra_sched.pipeline.incremental.plan.matching import compiled
from ondatra_sched.pipeline.incremental.rewrites.site import INSIDE, Site, part, part_name
from ondatra_sched.pipeline.incremental.rewrites.split_distinct import counts_distinct, split_distinct
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, column_ref
from ondatra_sched.warehouse.session import ROW_GROUP

# Up to one row group a rebuild always gives the same float sum, and round() could show another's last bit.
ROWS_SUMMED_IN_ORDER = ROW_GROUP

_EXACT_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DECIMAL")


def rewrite(site: Site) -> Block | None:
    scopes, block, tree = site.scopes, site.block, site.block.tree
    is_distinct = block.is_distinct and not (block.is_grouped or block.windows or block.why_global)
    if not (block.is_grouped or is_distinct) or len(tree["modifiers"]) > block.is_distinct:
        return None
    if modifier(tree, "DISTINCT").get("distinct_on_targets") or _has_unsure_names(site):
        return None
    if any(keyed_blocks(leaf.node) for leaf in block.leaves) and keyed_chain(scopes, block):
        return None  # it is maintained together with the window under it
    scope, keys = scopes.of(block), group_keys(scopes, block)
    results = [*scope.outputs, *(tree[name] and scope.resolved(tree[name]) for name in ("having", "qualify"))]
    calls = _unique(calls_of(results, AGGREGATE, block.roles))
    has_sets = len(tree["group_sets"]) > 1
    if calls_of(keys, EXPANDING, block.roles) or (
        has_sets and not 0 < len(_unique(keys)) == len(tree["group_expressions"])
    ):
        return None
    distinct = [*filter(counts_distinct, calls)] if block.is_total or has_sets else []
    averages = (
        _split_averages(site, calls, distinct)
        if site.may_store and (site.is_nested or not merges(scopes, block))
        else None
    )
    # Otherwise only a subquery or a window that has no key is worth a stage.
    if averages is None and not (of_class(results, "SUBQUERY") or (block.windows and block.why_global)):
        return None
    parts = list(keys)

    def stored(expression: Tree) -> Tree:
        parts.extend([] if expression in parts else [expression])
        return part(parts.index(expression))

    def outside(node: Tree) -> Tree | None:
        if "cte_map" in node:
            return node
        plain = node | {"alias": ""}
        if averages is not None and plain in calls and name_of(plain) in AVERAGES:
            pair = {name: stored(trees.renamed_call(plain, name)) for name in ("sum", "count")}
            formula = scopes.parsed(f"SELECT {averages[calls.index(plain)]}").tree["select_list"][0]
            return dict(trees.transform(formula, lambda one: pair.get(one.get("column_names", [""])[0])))
        return (
            stored(plain)
            if plain in keys or plain in calls or node.get("type") == "GROUPING_FUNCTION"
            else None
        )

    *outputs, having, qualify = rest = trees.transform(results, outside)
    subqueries = [test["subquery"]["node"] for test in of_class(rest, "SUBQUERY")]
    if any(use.get("column_names", [""])[0] != INSIDE for use in column_uses(rest)) or any(
        outer_references(scopes, subquery, block.leaves) for subquery in subqueries
    ):
        return None
    if averages is not None:  # these tell when a group is gone, and when a sum is NULL again
        for total in [one for one in parts if name_of(one) == "sum" and one not in keys]:
            stored(trees.renamed_call(total, "count"))
        stored(next((one for one in calls if counts_rows(one)), trees.call("count_star")))
    if has_sets:
        stored(grouping(keys))
    inner = block.variant(
        select_list=[one | {"alias": part_name(n)} for n, one in enumerate(parts)]
        + aliases_in_where(scopes, block),
        group_expressions=keys,
        group_sets=tree["group_sets"] if has_sets else [list(range(len(keys)))] * bool(keys),
        aggregate_handling="STANDARD_HANDLING",
        having=None,
        qualify=None,
        modifiers=[],
        is_stage=True,
    )
    if not (block.is_total or has_sets or keyed_chain(scopes, inner)):
        return None
    if averages is not None and site.rows <= ROWS_SUMMED_IN_ORDER and _sums_floats(site, inner):
        return None
    if averages is not None and distinct:
        inner = split_distinct(site, inner, parts)
    modifiers = [] if is_distinct else tree["modifiers"]
    outer = site.around(inner, outputs, where_clause=having, qualify=qualify, modifiers=modifiers)
    return Block(outer.tree, [*outer.leaves, *block.leaves], block.roles)


def _split_averages(site: Site, calls: list[Tree], distinct: list[Tree]) -> dict[int, str] | None:
    """Return each average as SQL over `sum` and `count`; None if some aggregate cannot be merged.

    DuckDB either divides the two as DOUBLEs or keeps the average whole, which rounds otherwise. Its choice
    depends on the other aggregates and on statistics, so its plan is asked.
    """
    averages = {index: call for index, call in enumerate(calls) if not (merged_by(call) or call in distinct)}
    if not all(name_of(call) in AVERAGES and plain_call(call) for call in averages.values()):
        return None
    scopes, arguments = site.scopes, [call["arguments"][0]["expression"] for call in averages.values()]
    kinds = [column.type for column in scopes.types(site.block, arguments)] if averages else []
    if all(kind == "DOUBLE" for kind in kinds):
        return dict.fromkeys(averages, '"sum" / "count"')
    is_built = all(scopes.inputs[key].rows for key in sources(site.block))
    if not is_built or not all(kind.startswith((*_EXACT_TYPES, "DOUBLE")) for kind in kinds):
        return None
    plan = scopes.session.rows(f"EXPLAIN (FORMAT json) {scopes.inputs.sql(compiled(scopes, site.block))}")[0][
        1
    ]
    whole = sum(plan.count(f'"{name}(') for name in AVERAGES)
    if whole == len(averages):
        return {index: _whole_average(kind) for index, kind in zip(averages, kinds, strict=True)}
    return dict.fromkeys(averages, '"sum" / "count"') if not whole and '"sum' in plan else None


def _whole_average(kind: str) -> str:
    if kind == "DOUBLE":
        return '"sum" / "count"'
    # The state holds a decimal's digits with no point.
    digits = """replace("sum"::VARCHAR, '.', '')::HUGEINT"""
    state = f'struct_pack("count" := "count"::UBIGINT, "value" := {digits})'
    return f"finalize(to_aggregate_state({state}, 'avg', ['{kind.replace('TINYINT', 'SMALLINT')}']))"


def _sums_floats(site: Site, inner: Block) -> bool:
    parts = zip(inner.tree["select_list"], site.scopes.columns(inner), strict=True)
    return any(merged_by(item) == "sum" and column.type == "DOUBLE" for item, column in parts)


def _has_unsure_names(site: Site) -> bool:
    """Tell of a lambda's parameter, or a name in HAVING or QUALIFY that is both a column and an alias."""
    scope, tree = site.scopes.of(site.block), site.block.tree
    return bool(of_class([site.block.results, tree["group_expressions"]], "LAMBDA")) or any(
        scope.resolved(scope.aliases[name]) != column
        for name in first_names([tree["having"], tree["qualify"]]) & scope.aliases.keys()
        if (column := scope.resolved(column_ref(name))) in group_keys(site.scopes, site.block)
    )


def _unique(expressions: list[Tree]) -> list[Tree]:
    plain = [expression | {"alias": ""} for expression in expressions]
    return [expression for index, expression in enumerate(plain) if expression not in plain[:index]]
