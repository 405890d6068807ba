"""A subquery that is tied to the outer row by `=` becomes a look-up in a stage that groups by those columns.

    (SELECT f(sum(x)) FROM t WHERE t.k = o.k)  ->  (SELECT f(max(s)) FROM stage WHERE stage.k = o.k)

The look-up finds one row at most. It is an aggregate, so that a count of no rows is still 0.
"""

from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.pipeline.incremental.plan.aggregates import COUNTS, NULL_FOR_NO_ROWS
from ondatra_sched.pipeline.incremental.plan.correlation import outer_references
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    conjunction,
    conjuncts,
    first_names,
    name_of,
    of_class,
)
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf
from ondatra_sched.pipeline.incremental.rewrites.site import INSIDE, Site, part, part_name
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree

_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}


def rewrite(site: Site) -> Block | None:
    block = site.block
    for test in of_class([block.results, block.tree.get("where_clause")], "SUBQUERY"):
        if found := _look_up(site, test):
            leaf, query = found
            return _with_subquery(block, test, query, leaf)
    return None


def _with_subquery(block: Block, test: Tree, query: Tree, leaf: Leaf) -> Block:
    tree = trees.transform(block.tree, lambda node: query if node is test["subquery"]["node"] else None)
    return Block(tree, [*block.leaves, leaf], block.roles)


def _look_up(site: Site, test: Tree) -> tuple[Leaf, Tree] | None:
    scopes, tree = site.scopes, test["subquery"]["node"]
    inner = Block(tree, site.block.leaves, site.block.roles)
    if not inner.is_select or inner.windows or tree["modifiers"] or tree["having"] or tree["group_sets"]:
        return None
    if tree["from_table"].get("alias") == INSIDE:
        return None  # it is a look-up already
    # A test of one table is as quick as a test of its stage. One of a join is not.
    is_exists = test["subquery_type"] == "EXISTS" and not inner.is_keyed and len(inner.leaves) > 1
    if not (inner.is_total or (is_exists and site.may_store)):
        return None
    items = [trees.TRUE] if is_exists else tree["select_list"]
    calls = calls_of(items, AGGREGATE, inner.roles)
    outer = {*map(id, outer_references(scopes, tree, inner.leaves))}
    ties = [one for one in conjuncts(tree["where_clause"]) if outer & {*map(id, trees.nodes(one))}]
    if (
        {*map(name_of, calls)} - COUNTS - NULL_FOR_NO_ROWS
        or len(ties) != len(outer)
        or not ties
        or not all(tie["type"] == "COMPARE_EQUAL" for tie in ties)
        or of_class(items, "SUBQUERY")
        or first_names(tree["where_clause"]) & {item["alias"].lower() for item in tree["select_list"]}
    ):
        return None
    sides = [("right", "left") if id(tie["left"]) in outer else ("left", "right") for tie in ties]
    for tie, (own, other) in zip(ties, sides, strict=True):
        # A cast between other types could make two groups equal to one outer value.
        kinds = {scopes.of(inner).type_of(tie[own]), scopes.of(site.block).type_of(tie[other])}
        if id(tie[other]) not in outer or None in kinds or not (len(kinds) == 1 or kinds <= _INTEGERS):
            return None
    keys = [scopes.of(inner).resolved(tie[own]) for tie, (own, _) in zip(ties, sides, strict=True)]
    parts = [*keys, *calls]
    grouped = inner.variant(
        select_list=[one | {"alias": part_name(number)} for number, one in enumerate(parts)],
        where_clause=conjunction([one for one in conjuncts(tree["where_clause"]) if one not in ties]),
        group_expressions=keys,
        group_sets=[list(range(len(keys)))],
    )

    def looked_up(node: Tree) -> Tree | None:
        if node not in calls:
            return None
        value = trees.call("max", part(parts.index(node)))
        zero = trees.constant("INTEGER", "0")
        return trees.operator("OPERATOR_COALESCE", value, zero) if name_of(node) in COUNTS else value

    leaf = Leaf(grouped, INSIDE)
    where = [
        tie | {own: part(number)} for number, (tie, (own, _)) in enumerate(zip(ties, sides, strict=True))
    ]
    return leaf, trees.select(trees.transform(items, looked_up), leaf.ref) | {
        "where_clause": conjunction(where)
    }
