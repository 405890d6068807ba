"""Values that may come out otherwise when computed again: float sums, and picks among tied rows.

The stored table was made from one such outcome, so nothing that finds its changed rows may rely on them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ondatra_sched.pipeline.dag.functions import AGGREGATE
from ondatra_sched.pipeline.incremental.expressions import is_method_call, joins, of_class
from ondatra_sched.pipeline.incremental.scope import Place, Scope
from ondatra_sched.pipeline.incremental.shapes import Node, keyed_blocks
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.fingerprint import is_plain
from ondatra_sched.warehouse.syntax import Tree, column_ref, nodes

_REPEATABLE = {
    *("count", "count_star", "count_if", "countif", "min", "max", "bool_and", "bool_or", "bit_and", "bit_or"),
    *("bit_xor", "median", "quantile", "quantile_cont", "quantile_disc"),
    *("rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist"),
}
_REPEATABLE_ON_EXACT_NUMBERS = {"sum", "avg", "mean"}
_ARITHMETIC = (
    *("sum", "avg", "mean", "fsum", "favg", "kahan_sum", "product", "stddev", "var_", "variance"),
    *("corr", "covar_", "regr_", "skewness", "kurtosis"),
)


class Doubt(NamedTuple):
    """Of one node's result."""

    columns: frozenset[int] = frozenset()
    rows: bool = False  # whether it is in doubt which rows there are


class Doubts:
    """Of the expressions in one block."""

    def __init__(self, scope: Scope, roles: Mapping[str, str]) -> None:
        self._scope = scope
        self._roles = roles
        self.places: set[Place] = set()
        self.optional: set[Place] = set()  # those of `places` that are right whenever they have a row
        self.tested_names: set[str] = set()  # doubtful columns of the leaves that the select list cannot see
        self.joined_names: set[str] = set()  # doubtful columns of any leaf
        self.rows = False

    def cover(self, expression: Any, depth: int = 0) -> bool:
        return any(self._is_doubtful(node, depth) for node in nodes(expression) if "class" in node)

    def cover_results(self, tree: Tree) -> bool:
        """Of HAVING and QUALIFY, where an alias may win over the column of that name."""
        conditions = [tree["having"], tree["qualify"]]
        names = [ref["column_names"][0].lower() for ref in of_class(conditions, "COLUMN_REF")]
        return self.cover([conditions, [self._scope.aliases.get(name) for name in names]])

    def cover_using(self, join: Tree) -> bool:
        names = [name.lower() for name in join["using_columns"]]
        return any(name in self.joined_names or self.cover(column_ref(name)) for name in names)

    def allow_matching(self, condition: Tree) -> bool:
        """Whether a condition of a join, tried on all possible rows, finds each pair that really met.

        `a = b` does even on an optional side: it held only where that side had a row.
        """
        sides = [condition["left"], condition["right"]] if condition["type"] == "COMPARE_EQUAL" else []
        return not self.cover(condition) or (bool(sides) and all(map(self._is_right_or_null, sides)))

    def allow_using(self, join: Tree) -> bool:
        names = [name.lower() for name in join["using_columns"]]
        return all(
            name not in self.joined_names and self._is_right_or_null(column_ref(name)) for name in names
        )

    def cover_test(self, test: Tree) -> bool:
        """Of EXISTS or IN."""
        inner = test["subquery"]["node"]
        compared = [test["child"], inner["select_list"]] if test["subquery_type"] == "ANY" else []
        is_unnamed = of_class(compared, "STAR") or any(
            join["using_columns"] for join in joins(inner["from_table"])
        )
        return (
            bool(self.tested_names and is_unnamed)
            or self.cover([compared, inner["from_table"], inner["where_clause"]])
            or any(map(self.cover_test, of_class(inner["where_clause"], "SUBQUERY")))
        )

    def _is_right_or_null(self, expression: Tree) -> bool:
        parts = expression.get("column_names", [])
        is_own = bool(parts) and not any(part.lower() in self.tested_names for part in parts)
        return not self.cover(expression) or (is_own and self._scope.place(parts) in self.optional)

    def _is_doubtful(self, node: Tree, depth: int) -> bool:
        name = node.get("function_name", "").lower()
        if node["class"] == "WINDOW" or self._roles.get(name) == AGGREGATE:
            is_exact = name in _REPEATABLE_ON_EXACT_NUMBERS and self._is_exact(node["arguments"])
            return self.rows or _counts_rows(node) or not (name in _REPEATABLE or is_exact)
        if node["class"] == "STAR":
            return bool(self.places)
        if is_method_call(node):
            return self._names_doubt(node["qualified_name"]["path"][:-1], depth)
        return node["class"] == "COLUMN_REF" and self._names_doubt(node["column_names"], depth)

    def _names_doubt(self, parts: list[str], depth: int) -> bool:
        if any(part.lower() in self.tested_names for part in parts):
            return True
        if place := self._scope.place(parts):
            return place in self.places
        first = parts[0].lower()
        if first in self._scope.aliases and depth < len(self._scope.aliases):
            return self.cover(self._scope.aliases[first], depth + 1)
        return any(alias == first for alias, _ in self.places)  # a whole row

    def _is_exact(self, arguments: list[Tree]) -> bool:
        for node in of_class(arguments, "COLUMN_REF", "FUNCTION", "CAST", "CONSTANT"):
            if node["class"] == "COLUMN_REF":
                place = self._scope.place(node["column_names"])
                is_exact = place is not None and (
                    is_plain(kind := self._scope.types[place])
                    or kind.startswith(("DECIMAL", "HUGEINT", "VARCHAR"))
                )
            elif node["class"] == "CONSTANT":
                is_exact = (
                    node["literal"].get("kind") != "NUMERIC" or "e" not in node["literal"]["text"].lower()
                )
            else:
                is_exact = node.get("function_name") in ("+", "-", "*")
            if not is_exact:
                return False
        return True


def has_pick(node: Node, roles: Mapping[str, str]) -> bool:
    return any(
        _follows_order(call)
        for block in keyed_blocks(node)
        for call in of_class(block.results, "FUNCTION", "WINDOW")
        if call["class"] == "WINDOW" or roles.get(call["function_name"].lower()) == AGGREGATE
    )


def _follows_order(call: Tree) -> bool:
    """Whether an aggregate or window may differ by more than rounding when its rows come in another order."""
    name = call.get("function_name", "").lower()
    return _counts_rows(call) or not (name in _REPEATABLE or name.startswith(_ARITHMETIC))


def _counts_rows(call: Tree) -> bool:
    return any(call.get(edge, "").endswith("_ROWS") for edge in ("start", "end"))


def joins_on_doubt() -> NotIncremental:
    return NotIncremental("it joins on a float sum or on a pick among tied rows")
