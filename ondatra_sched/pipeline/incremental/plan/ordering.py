"""A query's ORDER BY, written over the columns of its result."""

from itertools import takewhile

from ondatra_sched.pipeline.incremental.plan.expressions import is_per_row, of_class
from ondatra_sched.pipeline.incremental.plan.keys import over_result
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax


def result_order(scopes: Scopes, block: Block) -> tuple[str, bool]:
    """Return the clause, as far as the result's columns tell it, and whether that is all of it."""

    def told(expression: Tree) -> Tree | None:
        found = over_result(scopes, block, expression)
        return found if found and is_per_row(found, block.roles) and not of_class(found, "LAMBDA") else None

    orders = [order | {"expression": told(order["expression"])} for order in scopes.of(block).orders()]
    if not (usable := list(takewhile(lambda order: order["expression"], orders))):
        return "", False
    tree = trees.select([trees.star()]) | {"modifiers": [{"type": "ORDER_MODIFIER", "orders": usable}]}
    return syntax.to_sql(scopes.session, tree).removeprefix("SELECT *"), usable == orders
