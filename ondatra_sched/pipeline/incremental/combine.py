"""When rows were only added, sums, counts, extremes and the first rows of each key need no old input:
the query's result for the new rows is combined with the stored rows.
"""

from collections.abc import Callable
from typing import NamedTuple

from ondatra_sched.pipeline.analysis.functions import EXPANDING
from ondatra_sched.pipeline.incremental.expressions import has_role, is_per_row, whole_number
from ondatra_sched.pipeline.incremental.keys import group_keys, over_result, through
from ondatra_sched.pipeline.incremental.scope import Scope, Scopes
from ondatra_sched.pipeline.incremental.shapes import Block, Node, keyed_blocks
from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax

# Adding up partial sums is what DuckDB does itself, so floats are as right as ever. Nothing is subtracted.
_COMBINED_BY = {
    **dict.fromkeys(("count", "count_star", "count_if", "countif", "sum"), "sum"),
    **{name: name for name in ("min", "max", "bool_and", "bool_or", "bit_and", "bit_or")},
}


class Combination(NamedTuple):
    keys: list[str]  # SQL over the result's columns
    query: Callable[[str], str]  # from a relation of stored and new results


def combination(scopes: Scopes, node: Node) -> Combination | None:
    blocks = keyed_blocks(node)
    if len(blocks) != 1 or not isinstance(node, Block):
        return None
    block = blocks[0]
    if block.windows:
        return None if block.is_grouped or block.is_distinct else _first_rows(scopes, node, block)
    return _groups(scopes, block) if block is node and not (block.is_grouped and block.is_distinct) else None


def _groups(scopes: Scopes, block: Block) -> Combination | None:
    """DISTINCT is the case with no aggregates."""
    scope, roles = scopes.of(block), scopes.inputs.roles
    outputs = [scope.resolved(output) for output in scope.outputs]
    hides_a_key = any(key not in outputs for key in group_keys(scopes, block))
    if block.tree["having"] or hides_a_key or has_role(outputs, EXPANDING, roles):
        return None
    keys, items = [], []
    for output, (name, _) in zip(outputs, scopes.columns(block), strict=True):
        if is_per_row(output, roles):
            keys.append(identifier(name))
            items.append(identifier(name))
        elif function := combined_by(output):
            items.append(f"{function}({identifier(name)})")
        else:
            return None
    return Combination(keys, lambda rows: f"SELECT {', '.join(items)} FROM {rows} GROUP BY {', '.join(keys)}")


def combined_by(output: Tree) -> str | None:
    is_plain = output.get("class") == "FUNCTION" and len(output["arguments"]) <= 1
    if is_plain and not (output["distinct"] or output["export_state"] or output["schema"]):
        return _COMBINED_BY.get(output["function_name"].lower())
    return None


def _first_rows(scopes: Scopes, node: Block, block: Block) -> Combination | None:
    """`QUALIFY row_number() OVER (...) <= n`, or the same test in the WHERE of a SELECT around it."""
    window, scope, columns = block.windows[0], scopes.of(block), scopes.columns(block)
    if (
        len(block.windows) > 1
        or window["function_name"] not in ("row_number", "rank")
        or window.get("arg_orders")
    ):
        return None
    ranking = scope.resolved(window)
    if node is block:
        holder, test, rank = scope, block.tree["qualify"], ranking
    elif (
        _is_around(node, block)
        and not block.tree["qualify"]
        and (named := over_result(ranking, scope, columns))
    ):
        holder, test = scopes.of(node), node.tree["where_clause"]
        is_shown_once = sum(ranking in trees.nodes(scope.resolved(output)) for output in scope.outputs) == 1
        rank = holder.resolved(named) if is_shown_once else {}
    else:
        return None
    most = _most(holder, test, rank)
    shows_rank = any(rank in trees.nodes(holder.resolved(output)) for output in holder.outputs)
    expands = has_role([block.tree["select_list"], node.tree["select_list"]], EXPANDING, scopes.inputs.roles)
    if not most or expands or (shows_rank and most > 1):  # a stored rank above 1 would be out of date
        return None

    def stored(expression: Tree) -> Tree | None:
        found = over_result(scope.resolved(expression), scope, columns)
        return through(scopes, node, found) if found and node is not block else found

    partitions = [stored(expression) for expression in window["partitions"]]
    orders = [order | {"expression": stored(order["expression"])} for order in window["orders"]]
    if not all(partitions) or not all(order["expression"] for order in orders):
        return None
    session = scopes.inputs.session
    again = syntax.expression_sql(session, window | {"partitions": partitions, "orders": orders})
    keys = [syntax.expression_sql(session, key) for key in partitions if key]
    return Combination(keys, lambda rows: f"FROM {rows} QUALIFY {again} <= {most}")


def _is_around(node: Block, block: Block) -> bool:
    source = node.tree["from_table"]
    return (
        [leaf.node for leaf in node.leaves] == [block]
        and source["type"] == "BASE_TABLE"
        and not source["column_name_alias"]
    )


def _most(scope: Scope, test: Tree | None, rank: Tree) -> int:
    """n, where the whole condition is `rank <= n`, `rank < n + 1` or `rank = 1`; otherwise 0."""
    if not test or test["class"] != "COMPARISON" or scope.resolved(test["left"]) != rank:
        return 0
    number = whole_number(test["right"])
    limits = {
        "COMPARE_EQUAL": int(number == 1),
        "COMPARE_LESSTHANOREQUALTO": number,
        "COMPARE_LESSTHAN": number - 1,
    }
    return max(limits.get(test["type"], 0), 0)
