"""Finds the parts of a query whose rows depend on the order in which their inputs are read."""

from collections.abc import Iterator, Mapping

from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.sql.trees import Tree, nodes

# Without an ORDER BY of their own, these follow the order of the table. `any_value` promises no order.
_SENSITIVE = {"first", "last", "list", "array_agg", "string_agg", "group_concat", "listagg"}
_SENSITIVE |= {"json_group_array", "json_group_object", "arbitrary"}
_SENSITIVE_WINDOWS = {*_SENSITIVE, "row_number", "lag", "lead", "ntile", "fill"}
_SENSITIVE_WINDOWS |= {"first_value", "last_value", "nth_value"}
# These give the same for a list in any order.
_BLIND = {"list_sort", "array_sort", "list_reverse_sort", "len", "length", "array_length", "list_unique"}
_BLIND |= {"list_contains", "list_has", "list_has_any", "list_has_all", "list_min", "list_max"}


class Order:
    """Finds where one query relies on order. `roles` are those of the query's functions."""

    def __init__(self, tree: Tree, roles: Mapping[str, str]) -> None:
        self._tree = tree
        self._roles = roles
        self._ctes: dict[str, list[Tree]] = {}
        self._unseen: set[int] = set()
        blocks, may_matter = [], False
        for node in nodes(tree):
            may_matter = may_matter or _follows_order(node)
            if node.get("function_name", "").lower() in _BLIND:
                self._unseen |= {id(argument["expression"]) for argument in node["arguments"]}
            elif node.get("subquery_type") == "EXISTS":
                self._unseen.add(id(node["subquery"]["node"]))
            elif "cte_map" in node:
                blocks.append(node)
                for entry in node["cte_map"]["map"]:
                    self._ctes.setdefault(entry["key"].lower(), []).append(entry["value"])
        self._observers = [b for b in blocks if (may_matter or _picks_unsorted(b)) and self._observes(b)]

    @property
    def matters(self) -> bool:
        return bool(self._observers)

    def unobserved(self) -> list[list[str]]:
        """Return the names of the tables that are read only where their order cannot matter."""
        waiting, observed = list(self._observers), set[str]()
        while waiting:
            for name in {path[-1].lower() for path in _paths(waiting.pop())} - observed:
                observed.add(name)
                waiting += self._ctes.get(name, ())
        return [path for path in _paths(self._tree) if path[-1].lower() not in observed]

    def _observes(self, block: Tree) -> bool:
        if _picks_unsorted(block) and id(block) not in self._unseen and not self._is_one_row(block):
            return True
        return any(_follows_order(node) and id(node) not in self._unseen for node in _own_nodes(block))

    def _is_one_row(self, block: Tree) -> bool:
        """Tell whether the block gives at most one row before its LIMIT."""
        if block["type"] != "SELECT_NODE" or block["group_sets"] or block["group_expressions"]:
            return False
        calls = [node for node in _own_nodes(block["select_list"]) if node.get("class") == "FUNCTION"]
        roles = {self._roles.get(call["function_name"].lower()) for call in calls} - {None}
        if roles - {AGGREGATE} or block["aggregate_handling"] != "STANDARD_HANDLING":
            return False
        return bool(roles) or self._gives_one_row(block["from_table"])

    def _gives_one_row(self, ref: Tree) -> bool:
        if ref["type"] == "JOIN":
            is_outer = ref["join_type"] in ("FULL", "OUTER")
            return not is_outer and self._gives_one_row(ref["left"]) and self._gives_one_row(ref["right"])
        if ref["type"] == "SUBQUERY":
            return self._is_one_row(ref["subquery"]["node"])
        path = ref.get("qualified_name", {}).get("path", ())
        if len(path) == 1 and (cte := self._top_cte(path[0].lower(), ref)):
            return self._is_one_row(cte)
        return bool(ref["type"] == "EMPTY")

    def _top_cte(self, name: str, ref: Tree) -> Tree | None:
        """Return the query of the outermost CTE that `ref` names, unless the name has other meanings."""
        entries = self._tree["cte_map"]["map"]
        names = [entry["key"].lower() for entry in entries]
        if name not in names or len(self._ctes[name]) > 1:
            return None
        up_to_it = entries[: names.index(name) + 1]
        return None if any(node is ref for node in nodes(up_to_it)) else up_to_it[-1]["value"]["query_node"]


def is_sorted(block: Tree) -> bool:
    return any(modifier["type"] == "ORDER_MODIFIER" for modifier in block.get("modifiers", ()))


def _follows_order(node: Tree) -> bool:
    name = node.get("function_name", "").lower()
    if node.get("class") == "WINDOW":
        is_by_rows = node["start"].endswith("_ROWS") or node["end"].endswith("_ROWS")
        return (name in _SENSITIVE_WINDOWS or is_by_rows) and not (node["orders"] or node.get("arg_orders"))
    if node.get("class") == "FUNCTION":
        return name in _SENSITIVE and not node["order_bys"]["orders"]
    is_rowid = [part.lower() for part in node.get("column_names", ())[-1:]] == ["rowid"]
    return is_rowid or bool(node.get("sample")) or node.get("ref_type") == "POSITIONAL"


def _picks_unsorted(block: Tree) -> bool:
    picks = any("LIMIT" in m["type"] or m.get("distinct_on_targets") for m in block["modifiers"])
    return picks and not is_sorted(block)


def _own_nodes(part: object) -> Iterator[Tree]:
    """Yield the nodes of a block, or of a part of it, but not those of the queries inside it."""
    waiting = [part]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict) and (node is part or "cte_map" not in node):
            yield node
            waiting += node.values()


def _paths(tree: Tree) -> list[list[str]]:
    return [node["qualified_name"]["path"] for node in nodes(tree) if node.get("type") == "BASE_TABLE"]
