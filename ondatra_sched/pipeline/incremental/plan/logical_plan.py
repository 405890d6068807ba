"""The logical plan: a query as blocks, each of which reads tables and other blocks through slots."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count

from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    is_grouped,
    is_method_call,
    modifier,
    name_of,
    of_class,
)
from ondatra_sched.sql.trees import Tree, nodes, table_ref

_PLAIN_EXPRESSIONS = {
    *("COLUMN_REF", "CONSTANT", "FUNCTION", "CAST", "TYPE", "COMPARISON", "CONJUNCTION", "OPERATOR"),
    *("CASE", "BETWEEN", "LAMBDA", "STAR", "WINDOW", "SUBQUERY"),
}
# These give the same value each time, which a float sum or a pick among tied rows does not.
_REPEATABLE_AGGREGATES = {"count", "count_star", "min", "max", "bool_and", "bool_or"}
_NAMES = {"POSITIONAL_REFERENCE": "a column given by number (#)", "RECURSIVE_CTE_NODE": "a recursive CTE"}
_slots = count()


@dataclass(eq=False)
class Source:
    """A table, a stage, or files."""

    key: str


class Leaf:
    """One place where a block reads a table, a CTE, a view or a subquery."""

    def __init__(self, node: "Node", alias: str = "", names: Iterable[str] = ()) -> None:
        number = next(_slots)
        self.node = node
        self.slot = f"{SLOT}{number}_"  # stands for it in the block's tree
        self.ref = table_ref(self.slot, alias or f"unnamed_subquery_{number}")
        self.ref["column_name_alias"] = list(names)
        self.alias = str(self.ref["alias"]).lower()


class Block:
    """One SELECT or set operation. Its correlated subqueries are part of it; the others are leaves."""

    def __init__(
        self, tree: Tree, leaves: Iterable[Leaf], roles: Mapping[str, str], *, is_stage: bool = False
    ) -> None:
        """Of `leaves` it keeps those in `tree`. With `is_stage`, it is stored and not rewritten further."""
        slots = {node.get("table_name") for node in nodes(tree)}
        self.tree = tree
        self.leaves = [leaf for leaf in leaves if leaf.slot in slots]
        self.roles = roles
        self.is_stage = is_stage
        self.is_select = tree["type"] == "SELECT_NODE"
        self.is_grouped = is_grouped(tree, roles)
        self.is_distinct = bool(modifier(tree, "DISTINCT"))
        self.windows = of_class(self.results, "WINDOW")
        unrepeatable = _unrepeatable_part(tree, roles)
        self.is_repeatable = not unrepeatable  # its FROM clause and its subqueries are
        # Why a changed row may alter any row of its result, as far as the delta rules can tell.
        self.global_clause = self._global_clause()
        self.why_global = self.global_clause or unrepeatable

    @property
    def results(self) -> list[Tree | list[Tree] | None]:
        """The clauses in which its aggregates and windows stand."""
        return [self.tree.get(part) for part in ("select_list", "having", "qualify")]

    @property
    def is_keyed(self) -> bool:
        """Whether a row of its result depends on several rows of its FROM clause."""
        return self.is_grouped or self.is_distinct or bool(self.windows or self.why_global)

    @property
    def is_total(self) -> bool:
        """Whether it is an aggregate with no GROUP BY, which gives one row even for no input."""
        is_by_all = self.tree.get("aggregate_handling") == "FORCE_AGGREGATES"
        return self.is_grouped and not (is_by_all or self.tree["group_expressions"])

    def variant(self, *, is_stage: bool = False, **clauses: object) -> "Block":
        """Return the block with other clauses."""
        return Block(self.tree | clauses, self.leaves, self.roles, is_stage=is_stage)

    def _global_clause(self) -> str:
        tree = self.tree
        if tree["type"] == "SET_OPERATION_NODE":
            is_union = tree["setop_type"].startswith("UNION")
            return "" if is_union and tree["setop_all"] else str(tree["setop_type"])
        reasons = {
            "LIMIT": modifier(tree, "LIMIT"),
            "DISTINCT ON": modifier(tree, "DISTINCT").get("distinct_on_targets"),
            "an ORDER BY that counts": modifier(tree, "ORDER"),
            "ROLLUP, CUBE or GROUPING SETS": len(tree.get("group_sets", ())) > 1,
            "an aggregate with no GROUP BY": self.is_total,
            "a window with no PARTITION BY": not all(window["partitions"] for window in self.windows),
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


Node = Source | Block


def _unrepeatable_part(tree: Tree, roles: Mapping[str, str]) -> str:
    """Name a part that is not known to give the same rows each time, from the same rows."""
    for node in nodes(tree):
        kind = node.get("class") or node.get("type")
        if node.get("ref_type", "CROSS") not in ("REGULAR", "CROSS", "NATURAL"):
            return f"{node['ref_type']} JOIN"
        if kind == "PIVOT" and not node["unpivot_names"]:
            return "PIVOT"
        if kind == "RECURSIVE_CTE_NODE" or ("class" in node and kind not in _PLAIN_EXPRESSIONS):
            return _NAMES.get(str(kind), str(kind))
        is_inner_query = "cte_map" in node and node is not tree
        if is_inner_query and (
            modifier(node, "LIMIT")
            or modifier(node, "DISTINCT").get("distinct_on_targets")
            or of_class(node, "WINDOW")
            or {*map(name_of, calls_of(node, AGGREGATE, roles))} - _REPEATABLE_AGGREGATES
        ):
            return "a correlated subquery"
    return ""


def sees_whole_rows(node: Tree, leaves: Iterable[Leaf]) -> bool:
    """Tell whether a part of a tree, other than a `*`, may use columns of a leaf without naming them."""
    names = [part.lower() for part in node.get("column_names", ())]
    return (
        is_method_call(node)
        or node.get("ref_type") == "NATURAL"
        or node.get("type") == "PIVOT"
        or (len(names) == 1 and any(leaf.alias == names[0] for leaf in leaves))
    )


def all_nodes(root: Node) -> list[Node]:
    """Return each node once, however many blocks read it."""
    found, seen = [root], {root}
    for node in found:
        for leaf in node.leaves if isinstance(node, Block) else ():
            if leaf.node not in seen:
                seen.add(leaf.node)
                found.append(leaf.node)
    return found


def blocks(root: Node) -> list[Block]:
    return [node for node in all_nodes(root) if isinstance(node, Block)]


def sources(root: Node) -> set[str]:
    return {node.key for node in all_nodes(root) if isinstance(node, Source)}


def keyed_blocks(root: Node) -> list[Block]:
    return [block for block in blocks(root) if block.is_keyed]
