"""Turns a query into shapes. Whatever is not known to be safe is refused by name."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import NamedTuple

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, OPAQUE, PURE_TABLE_FUNCTIONS
from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.expressions import conjuncts, has_role, of_class, subquery_test
from ondatra_sched.pipeline.incremental.shapes import (
    JOINED,
    OPTIONAL,
    TESTED,
    Block,
    Leaf,
    Node,
    Shape,
    Source,
    Union,
)
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse.changes import NotIncremental

MOST_LEAVES = 200

_PLAIN_EXPRESSIONS = {
    *("COLUMN_REF", "CONSTANT", "FUNCTION", "CAST", "TYPE", "COMPARISON", "CONJUNCTION", "OPERATOR"),
    *("CASE", "BETWEEN", "LAMBDA", "STAR", "WINDOW"),
}
_NAMES = {
    "PIVOT": "PIVOT",
    "RECURSIVE_CTE_NODE": "a recursive CTE",
    "LIMIT_MODIFIER": "LIMIT",
    "LIMIT_PERCENT_MODIFIER": "LIMIT",
    "POSITIONAL_REFERENCE": "a column given by number (#)",
    "SHOW_REF": "DESCRIBE or SUMMARIZE",
}


class _Cte(NamedTuple):
    value: Tree
    visible: "Mapping[str, _Cte]"
    readings: list[Node]


Ctes = Mapping[str, _Cte]


class Recogniser:
    """`look_up` gives the key of a table, or the tree of a view."""

    def __init__(self, look_up: Callable[[list[str]], str | Tree], roles: Mapping[str, str]) -> None:
        self._look_up = look_up
        self._roles = roles
        self._numbers = count()
        self.sorts_inside = False  # an ORDER BY below the top was left out

    def whole(self, tree: Tree) -> Shape:
        top = self._unsorted_query(tree, {})
        if isinstance(top, Union):
            leaf = Leaf.of(top, "branches")
            top = Block(trees.select([trees.star()], leaf.ref), [leaf])
        orders = [order for modifier in tree["modifiers"] for order in modifier.get("orders", ())]
        return Shape(_simplest(top), top, orders, self._roles)

    def _query(self, tree: Tree, ctes: Ctes) -> Node:
        self.sorts_inside |= _unsorted(tree)["modifiers"] != tree["modifiers"]
        return _simplest(self._unsorted_query(tree, ctes))

    def _unsorted_query(self, tree: Tree, ctes: Ctes) -> Block | Union:
        tree, ctes = _without_ctes(_unsorted(tree), ctes)
        if tree["type"] == "SELECT_NODE":
            return self._block(tree, ctes)
        if tree["type"] != "SET_OPERATION_NODE":
            raise _unknown(tree["type"])
        if not (tree["setop_type"].startswith("UNION") and tree["setop_all"]):
            is_union = tree["setop_type"].startswith("UNION")
            raise NotIncremental("UNION without ALL" if is_union else tree["setop_type"])
        if _is_distinct(tree):
            raise NotIncremental("DISTINCT on a union")
        leaves = [
            self._leaf(self._query(child, ctes), {"alias": "branch"}, JOINED) for child in tree["children"]
        ]
        return Union(leaves, tree["setop_type"] == "UNION_BY_NAME")

    def _block(self, tree: Tree, ctes: Ctes) -> Block:
        block = Block(tree, is_distinct=_is_distinct(tree))
        results = block.results
        self._expressions([results, tree["group_expressions"]])
        self._from_and_where(tree, ctes, block, JOINED)
        block.windows = of_class(results, "WINDOW")
        aggregates = has_role(results, AGGREGATE, self._roles) or bool(tree["having"])
        by_all = tree["aggregate_handling"] == "FORCE_AGGREGATES"
        block.is_grouped = aggregates or by_all or bool(tree["group_sets"])
        if len(tree["group_sets"]) > 1:
            raise NotIncremental("ROLLUP, CUBE or GROUPING SETS")
        if block.is_grouped and not (by_all or tree["group_expressions"]):
            raise NotIncremental("an aggregate with no GROUP BY")
        if not all(window["partitions"] for window in block.windows):
            raise NotIncremental("a window with no PARTITION BY")
        return block

    def _from_and_where(self, tree: Tree, ctes: Ctes, block: Block, role: str) -> None:
        if tree["sample"]:
            raise NotIncremental("a sample")
        first = len(block.leaves)
        tree["from_table"] = self._source(tree["from_table"], ctes, block, role)
        aliases = [leaf.alias for leaf in block.leaves[first:]]
        if len(set(aliases)) < len(aliases):
            raise NotIncremental("two tables under one name")
        for conjunct in conjuncts(tree["where_clause"]):
            # Within a test, only one that more rows can never fail.
            if (test := subquery_test(conjunct)) and (role == JOINED or test is conjunct):
                self._expressions(test.get("child"))
                test["subquery"]["node"] = self._tested(test, ctes, block)
            else:
                self._expressions(conjunct)

    def _tested(self, test: Tree, ctes: Ctes, block: Block) -> Tree:
        """A plain subquery stays where it is, since it may refer to the outer row."""
        inner, ctes = _without_ctes(test["subquery"]["node"], ctes)
        if test["subquery_type"] == "EXISTS":
            inner["modifiers"] = [one for one in inner["modifiers"] if not _leaves_a_row(one)]
        is_plain = (
            inner["type"] == "SELECT_NODE"
            and not any(inner[part] for part in ("modifiers", "group_sets", "having", "qualify"))
            and inner["aggregate_handling"] == "STANDARD_HANDLING"
            and not of_class(inner["select_list"], "WINDOW", "SUBQUERY")
            and (test["subquery_type"] == "EXISTS" or not of_class(inner["where_clause"], "SUBQUERY"))
            and not any(
                has_role(inner["select_list"], role, self._roles) for role in set(self._roles.values())
            )
        )
        if is_plain:
            self._expressions(inner["select_list"])
            self._from_and_where(inner, ctes, block, TESTED)
            return inner
        if test["subquery_type"] == "EXISTS":
            raise NotIncremental("EXISTS with more than a join and a filter in it")
        block.leaves.append(leaf := self._leaf(self._query(inner, ctes), {"alias": ""}, TESTED))
        return trees.select([trees.star()], leaf.ref)

    def _source(self, ref: Tree, ctes: Ctes, block: Block, role: str) -> Tree:
        kind = ref["type"]
        if ref.get("sample") or ref.get("at_clause"):
            raise NotIncremental("a sample" if ref.get("sample") else "AT")
        if kind == "JOIN":
            return self._join(ref, ctes, block, role)
        if kind in ("EMPTY", "EXPRESSION_LIST", "TABLE_FUNCTION"):
            name = ref["function"].get("function_name", "").lower() if kind == "TABLE_FUNCTION" else None
            if name is not None and name not in PURE_TABLE_FUNCTIONS:
                raise NotIncremental(f"the table function {name}()")
            self._expressions([ref.get("values"), ref.get("function")])
            return {**ref, "alias": ref["alias"] or name or ""}
        if kind == "SUBQUERY":
            node = self._query(ref["subquery"]["node"], ctes)
        elif kind == "BASE_TABLE":
            node, ref = self._named(ref, ctes)
        else:
            raise _unknown(kind)
        block.leaves.append(leaf := self._leaf(node, ref, role))
        return leaf.ref

    def _named(self, ref: Tree, ctes: Ctes) -> tuple[Node, Tree]:
        path = ref["qualified_name"]["path"]
        ref = {**ref, "alias": ref["alias"] or path[-1]}
        if len(path) == 1 and (cte := ctes.get(path[0].lower())):
            names = ref["column_name_alias"]
            ref["column_name_alias"] = names + cte.value["aliases"][len(names) :]
            # Each reading counts towards the limit, but DuckDB computes it once, and so do we.
            cte.readings.append(self._query(cte.value["query_node"], cte.visible))
            return cte.readings[0], ref
        found = self._look_up(path)
        return Source(found) if isinstance(found, str) else self._query(found, {}), ref

    def _join(self, join: Tree, ctes: Ctes, block: Block, role: str) -> Tree:
        kind = join["join_type"]
        if join["ref_type"] not in ("REGULAR", "CROSS"):
            raise NotIncremental(f"{join['ref_type']} JOIN")
        if kind not in ("INNER", "LEFT", "RIGHT", "SEMI", "ANTI"):
            raise NotIncremental(f"{'FULL' if kind == 'OUTER' else kind} JOIN")
        if role != JOINED and kind != "INNER":
            raise NotIncremental(f"{kind} JOIN in a subquery of WHERE")
        self._expressions(join["condition"])
        for side in ("left", "right"):
            is_other = kind != "INNER" and (side == "left") == (kind == "RIGHT")
            if is_other and join[side]["type"] == "JOIN":
                raise NotIncremental(f"a join within the {side} side of a {kind} JOIN")
            side_role = (OPTIONAL if kind in ("LEFT", "RIGHT") else TESTED) if is_other else role
            join[side] = self._source(join[side], ctes, block, side_role)
        return join

    def _leaf(self, node: Node, ref: Tree, role: str) -> Leaf:
        number = next(self._numbers)
        if number >= MOST_LEAVES:
            raise NotIncremental(f"it reads more than {MOST_LEAVES} tables and subqueries")
        slot = f"{SLOT}{number}_"
        placed = trees.table_ref(slot, ref["alias"] or f"unnamed_subquery{number}")
        placed["column_name_alias"] = ref.get("column_name_alias", [])
        return Leaf(slot, node, placed, role)

    def _expressions(self, expressions: object) -> None:
        for node in nodes(expressions):
            kind = node.get("class")
            if node.get("type") == "OPERATOR_NOT" and node["children"][0].get("subquery_type") == "ANY":
                raise NotIncremental("NOT IN with a subquery")
            if kind == "SUBQUERY":
                is_scalar = node["subquery_type"] == "SCALAR"
                raise NotIncremental(
                    "a scalar subquery" if is_scalar else "a subquery that is not a plain condition of WHERE"
                )
            if node.get("type") == "GROUPING_FUNCTION":
                raise NotIncremental("GROUPING()")
            if kind and kind not in _PLAIN_EXPRESSIONS:
                raise _unknown(kind)
            if kind == "FUNCTION" and self._roles.get(node["function_name"].lower()) == OPAQUE:
                raise NotIncremental(f"the subquery or window in macro {node['function_name']}")
            if kind == "COLUMN_REF":
                if node["column_names"][-1].lower() == "rowid":
                    raise NotIncremental("rowid")
                node["column_names"] = self._without_schema(node["column_names"])

    def _without_schema(self, parts: list[str]) -> list[str]:
        """`raw.orders.id` has to become `orders.id` once a subquery stands in for the table."""
        if len(parts) > 2:
            try:
                self._look_up(parts[:2])
            except NotIncremental:
                return parts
            return parts[1:]
        return parts


def _without_ctes(tree: Tree, ctes: Ctes) -> tuple[Tree, Ctes]:
    """A copy that can be changed, since a CTE or a view may be read in several places."""
    for entry in tree["cte_map"]["map"]:
        ctes = {**ctes, entry["key"].lower(): _Cte(entry["value"], ctes, [])}
    return trees.copy({**tree, "cte_map": {"map": []}}), ctes


def _unsorted(tree: Tree) -> Tree:
    return tree | {
        "modifiers": [modifier for modifier in tree["modifiers"] if modifier["type"] != "ORDER_MODIFIER"]
    }


def _leaves_a_row(modifier: Tree) -> bool:
    """Whether a result that has any row still has one after it, as with DISTINCT or LIMIT 1."""
    if modifier["type"] == "LIMIT_MODIFIER" and modifier.get("limit_type") == "ROW_COUNT":
        return not modifier["offset"] and (modifier["limit"] or {}).get("literal", {}).get("text") == "1"
    return bool(modifier["type"] == "DISTINCT_MODIFIER" and not modifier.get("distinct_on_targets"))


def _simplest(node: Block | Union) -> Node:
    return node.leaves[0].node if isinstance(node, Block) and _only_passes_on(node) else node


def _only_passes_on(block: Block) -> bool:
    """Whether it is a bare `SELECT * FROM x`, as a chain of CTEs often ends."""
    (item, *others), source = block.tree["select_list"], block.tree["from_table"]
    extras = ("expr", "columns", "exclude_list", "qualified_exclude_list", "replace_list", "rename_list")
    return (
        item["class"] == "STAR"
        and source["type"] == "BASE_TABLE"
        and not any((others, block.is_keyed, block.tree["where_clause"], source["column_name_alias"]))
        and not any(item.get(extra) for extra in (*extras, "relation_name"))
    )


def _is_distinct(tree: Tree) -> bool:
    for modifier in tree["modifiers"]:
        if modifier["type"] != "DISTINCT_MODIFIER":
            raise _unknown(modifier["type"])
        if modifier.get("distinct_on_targets"):
            raise NotIncremental("DISTINCT ON")
    return bool(tree["modifiers"])


def _unknown(kind: str) -> NotIncremental:
    return NotIncremental(_NAMES.get(kind, kind))
