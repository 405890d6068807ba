"""A query's ORDER BY, for a build that reads its stages."""

from itertools import takewhile

from ondatra_sched.pipeline.incremental.expressions import is_per_row, of_class
from ondatra_sched.pipeline.incremental.keys import over_result
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Shape
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax


def order_by(scopes: Scopes, shape: Shape) -> str:
    """Over the columns of the result, as far as they tell it. Nothing relies on this order."""
    if not shape.orders:
        return ""
    scope, columns = scopes.of(shape.top), scopes.columns(shape.top)
    names = [[column.name.lower()] for column in columns]

    def told(expression: Tree) -> Tree | None:
        is_by_name = [*map(str.lower, expression.get("column_names", ()))] in names
        if is_by_name or expression["class"] in ("STAR", "CONSTANT"):  # ALL, or a position
            return expression
        found = over_result(scope.resolved(expression), scope, columns)
        is_plain = (
            found and is_per_row(found, scopes.inputs.roles) and not of_class(found, "SUBQUERY", "LAMBDA")
        )
        return found if is_plain else None

    orders = (order | {"expression": told(order["expression"])} for order in shape.orders)
    if not (usable := list(takewhile(lambda order: order["expression"], orders))):
        return ""
    tree = trees.select([trees.star()]) | {"modifiers": [{"type": "ORDER_MODIFIER", "orders": usable}]}
    return syntax.to_sql(scopes.inputs.session, tree).removeprefix("SELECT *")
