"""The first rows of each key, by `row_number()` or `rank()`, when rows were only added.

F(R + added) = F(F(R) + F(added))
"""

from typing import TypedDict

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.inputs import union
from ondatra_sched.pipeline.incremental.plan.expressions import calls_of, name_of, whole_number
from ondatra_sched.pipeline.incremental.plan.keys import from_leaf, is_around, over_result
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Node, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.matching import compiled_for_delta
from ondatra_sched.pipeline.incremental.plan.scope import Scope, Scopes
from ondatra_sched.pipeline.incremental.program import Query, Template, filled
from ondatra_sched.pipeline.incremental.strategies.affected_keys import sharing_keys
from ondatra_sched.pipeline.incremental.strategies.delta import delta
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse.changes import Change


class FirstRows(TypedDict):
    query: Query  # of the block with the window
    around: Template  # the SELECT that tests its rank, if that is another
    keys: list[str]  # over the result's columns, as is the test
    test: str


def prepare(scopes: Scopes, node: Node) -> FirstRows | None:
    """Suit `QUALIFY row_number() OVER (...) <= n`, or the same test in the WHERE of a SELECT around it."""
    if len(blocks := keyed_blocks(node)) != 1 or not isinstance(node, Block):
        return None
    (block,) = blocks
    if len(block.windows) != 1 or block.is_grouped or block.is_distinct or block.why_global:
        return None
    window, scope = block.windows[0], scopes.of(block)
    if name_of(window) not in ("row_number", "rank") or window.get("arg_orders"):
        return None
    ranking = scope.resolved(window)
    if node is block:
        holder, test, rank = scope, block.tree["qualify"], ranking
    elif is_around(node) and node.leaves[0].node is block and ranking in scope.outputs:
        holder, test = scopes.of(node), node.tree["where_clause"]
        named = over_result(scopes, block, ranking)
        is_shown_once = sum(ranking in trees.nodes(output) for output in scope.outputs) == 1
        rank = from_leaf(scopes, node, named) if named and is_shown_once and not block.tree["qualify"] else {}
    else:
        return None
    most = _most(holder, test, rank)
    expands = calls_of([block.tree["select_list"], node.tree["select_list"]], EXPANDING, block.roles)
    # A stored rank above 1 would be out of date.
    if not most or expands or (most > 1 and rank in trees.nodes(holder.outputs)):
        return None

    def stored(expression: Tree) -> Tree | None:
        found = over_result(scopes, block, scope.resolved(expression))
        return (
            over_result(scopes, node, from_leaf(scopes, node, found))
            if found and node is not block
            else found
        )

    partitions = [stored(expression) for expression in window["partitions"]]
    orders = [order | {"expression": stored(order["expression"])} for order in window["orders"]]
    if not all(partitions) or not all(order["expression"] for order in orders):
        return None
    return FirstRows(
        query=compiled_for_delta(scopes, block),
        around=[] if node is block else scopes.template(node.tree),
        keys=[scopes.expression_sql(key) for key in partitions if key],
        test=f"{scopes.expression_sql(window | {'partitions': partitions, 'orders': orders})} <= {most}",
    )


def apply(table: Table, first: FirstRows) -> Change | None:
    found = delta(table.inputs, first["query"])
    if found.removed or not found.added:
        return None if found.removed else table.no_change()
    added, around = union(found.added), first["around"]
    new, count = table.inputs.session.scratch(
        table.named(filled(around, {around[1]: added}) if around else added)
    )
    if not count:
        return table.no_change()
    stale = table.stale(sharing_keys(table, first["keys"], new))
    return table.replace(stale, f"FROM ({stale.rows} UNION ALL FROM {new}) QUALIFY {first['test']}")


def _most(scope: Scope, test: Tree | None, rank: Tree) -> int:
    """Return n, where the whole condition is `rank <= n`, `rank < n + 1` or `rank = 1`; otherwise 0."""
    if not test or test["class"] != "COMPARISON" or scope.resolved(test["left"]) != rank:
        return 0
    number = whole_number(test["right"])
    limits = {
        "COMPARE_EQUAL": int(number == 1),
        "COMPARE_LESSTHANOREQUALTO": number,
        "COMPARE_LESSTHAN": number - 1,
    }
    return max(limits.get(test["type"], 0), 0)
