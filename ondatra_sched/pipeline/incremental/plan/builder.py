"""Builds the logical plan of a parse tree. It refuses only what it cannot even take apart."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ondatra_sched.pipeline.analysis.functions import AGGREGATE, OPAQUE, PURE_TABLE_FUNCTIONS
from ondatra_sched.pipeline.incremental.plan.correlation import outer_references
from ondatra_sched.pipeline.incremental.plan.expressions import (
    calls_of,
    modifier,
    name_of,
    of_class,
    unsorted,
    whole_number,
)
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf, Node, Source
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse.changes import Unsupported


@dataclass
class _Cte:
    value: Tree
    context: "_Context"
    node: Node | None = None  # DuckDB computes it once for all its readers, and so do we


@dataclass(frozen=True)
class _Context:
    ctes: Mapping[str, _Cte | None]  # None for a recursive one, inside itself
    has_outer: bool = False  # a name may mean a column of a query around this one
    is_recursive: bool = False


class Builder:
    def __init__(self, scopes: Scopes, look_up: Callable[[list[str]], str | Tree | None]) -> None:
        """`look_up` gives the key of a table, or the tree of a view."""
        self._scopes = scopes
        self._look_up = look_up
        self._named: dict[str, set[tuple[str, ...]]] = {}  # the tables that go by each name
        self._shortened: set[str] = set()
        self._views: dict[tuple[str, ...], Node] = {}
        self.sorts_inside = False  # there is an ORDER BY below the top

    def build(self, tree: Tree) -> Block:
        """Return the block of a whole query, which is a SELECT and keeps its ORDER BY."""
        top = self._block(tree, _Context({}))
        if any(len(self._named.get(name, ())) > 1 for name in self._shortened):
            raise Unsupported("two tables under one name")
        return top if top.is_select else self._select_from(top, [])

    def _block(self, tree: Tree, context: _Context) -> Block:
        for entry in tree["cte_map"]["map"]:
            cte = _Cte(entry["value"], replace(context, is_recursive=False))
            context = replace(context, ctes={**context.ctes, entry["key"].lower(): cte})
        leaves: list[Leaf] = []
        tree = tree | {"cte_map": {"map": []}}
        if tree["type"] == "SELECT_NODE":
            return Block(self._select(tree, context, leaves), leaves, self._scopes.roles)
        if tree["type"] != "SET_OPERATION_NODE":
            raise Unsupported(tree["type"])
        children = [self._as_select(child, context, leaves) for child in tree["children"]]
        block = Block(tree | {"children": children, "modifiers": []}, leaves, self._scopes.roles)
        if not tree["modifiers"]:
            return block
        if (
            context.is_recursive
            or self._is_correlated(block, context)
            or not self._sorts_by_name(block, tree)
        ):
            raise Unsupported("ORDER BY or LIMIT on a set operation")
        return self._select_from(block, tree["modifiers"])

    def _sorts_by_name(self, block: Block, tree: Tree) -> bool:
        """Tell whether the modifiers of a set operation mean the same on a SELECT around it."""
        names = [[column.name.lower()] for column in self._scopes.columns(block)]
        return not of_class(tree["modifiers"], "SUBQUERY", "FUNCTION") and all(
            [part.lower() for part in ref["column_names"]] in names
            for ref in of_class(tree["modifiers"], "COLUMN_REF")
        )

    def _select_from(self, block: Block, modifiers: list[Tree]) -> Block:
        leaf = Leaf(block)
        return Block(trees.select([trees.star()], leaf.ref) | {"modifiers": modifiers}, [leaf], block.roles)

    def _select(self, tree: Tree, context: _Context, leaves: list[Leaf]) -> Tree:
        if tree["sample"]:
            raise Unsupported("a sample")
        # DuckDB names a column after its expression, and a subquery's text is about to change.
        items = [
            item | {"alias": item["alias"] or self._scopes.expression_sql(item)}
            if item["class"] != "STAR" and of_class(item, "SUBQUERY")
            else item
            for item in tree["select_list"]
        ]
        source = self._source(tree["from_table"], context, leaves)
        if len({leaf.alias for leaf in leaves}) < len(leaves):
            raise Unsupported("two tables under one name")
        rest = self._expressions(tree | {"select_list": items, "from_table": None}, context, leaves)
        return rest | {"from_table": source}

    def _subquery(self, tree: Tree, context: _Context, leaves: list[Leaf]) -> Node | Tree:
        """Return a node. A correlated subquery stays where it is: return its tree, and add its leaves."""
        self.sorts_inside |= bool(modifier(tree, "ORDER"))
        block = self._block(unsorted(tree, self._scopes.roles), context)
        if not (context.is_recursive or self._is_correlated(block, context)):
            return simplest(block)
        leaves += block.leaves
        return block.tree

    def _is_correlated(self, block: Block, context: _Context) -> bool:
        outer = {
            *map(id, outer_references(self._scopes, block.tree, block.leaves) if context.has_outer else ())
        }
        for call in calls_of(block.tree, AGGREGATE, block.roles) if outer else ():
            if (refs := of_class(call, "COLUMN_REF")) and outer.issuperset(map(id, refs)):
                raise Unsupported("a subquery with an aggregate of the query around it")
        return bool(outer)

    def _as_select(self, tree: Tree, context: _Context, leaves: list[Leaf]) -> Tree:
        if isinstance(found := self._subquery(tree, context, leaves), dict):
            return found
        leaves.append(leaf := Leaf(found))
        return trees.select([trees.star()], leaf.ref)

    def _source(self, ref: Tree, context: _Context, leaves: list[Leaf]) -> Tree:
        kind = ref["type"]
        if ref.get("sample") or ref.get("at_clause"):
            raise Unsupported("a sample" if ref.get("sample") else "AT")
        if kind == "BASE_TABLE":
            return self._table(ref, context, leaves)
        if kind == "SUBQUERY":
            if isinstance(found := self._subquery(ref["subquery"]["node"], context, leaves), dict):
                return ref | {"subquery": {"node": found}}
            leaves.append(leaf := Leaf(found, ref["alias"], ref.get("column_name_alias", ())))
            return leaf.ref
        if kind == "TABLE_FUNCTION":
            if (name := name_of(ref["function"])) not in PURE_TABLE_FUNCTIONS:
                raise Unsupported(f"the table function {name}()")
            ref = ref | {"alias": ref["alias"] or name}
        elif kind == "PIVOT":
            ref = ref | {"alias": ref["alias"] or f"unnamed_pivot_{len(leaves)}"}
        elif kind not in ("EMPTY", "EXPRESSION_LIST", "JOIN"):
            raise Unsupported("DESCRIBE or SUMMARIZE" if kind == "SHOW_REF" else kind)
        inner = {
            side: self._source(
                ref[side], replace(context, has_outer=True) if side == "right" else context, leaves
            )
            for side in ("left", "right", "source")
            if side in ref
        }
        return self._expressions(ref | dict.fromkeys(inner), context, leaves) | inner

    def _table(self, ref: Tree, context: _Context, leaves: list[Leaf]) -> Tree:
        path = tuple(part.lower() for part in ref["qualified_name"]["path"])
        alias, names = ref["alias"] or ref["qualified_name"]["path"][-1], ref["column_name_alias"]
        self._named.setdefault(alias.lower(), set()).add(path)
        if len(path) > 1 or path[0] not in context.ctes:
            node = self._views[path] = self._views.get(path) or self._table_or_view(
                ref["qualified_name"]["path"]
            )
        elif cte := context.ctes[path[0]]:
            node = cte.node = cte.node or self._cte(path[0], cte)
            names = names + cte.value["aliases"][len(names) :]
        elif context.is_recursive:
            return ref
        else:
            raise Unsupported("a recursive CTE")
        leaves.append(leaf := Leaf(node, alias, names))
        return leaf.ref

    def _table_or_view(self, path: list[str]) -> Node:
        if not (found := self._look_up(path)):
            raise Unsupported(f"{'.'.join(path)}, which is neither a table nor a model")
        return Source(found) if isinstance(found, str) else self._uncorrelated(found, _Context({}))

    def _cte(self, name: str, cte: _Cte) -> Node:
        query = cte.value["query_node"]
        if query["type"] != "RECURSIVE_CTE_NODE":
            return self._uncorrelated(query, cte.context)
        if cte.context.has_outer or query["cte_map"]["map"]:
            raise Unsupported("a recursive CTE")
        inside, leaves = _Context({**cte.context.ctes, name: None}, is_recursive=True), list[Leaf]()
        query = query | {side: self._as_select(query[side], inside, leaves) for side in ("left", "right")}
        definition = {"key": name, "value": cte.value | {"query_node": query}}
        tree = trees.select([trees.star()], trees.table_ref(name, "")) | {"cte_map": {"map": [definition]}}
        return Block(tree, leaves, self._scopes.roles)

    def _uncorrelated(self, tree: Tree, context: _Context) -> Node:
        if isinstance(found := self._subquery(tree, context, []), dict):
            raise Unsupported("a correlated CTE")
        return found

    def _expressions(self, holder: Tree, context: _Context, leaves: list[Leaf]) -> Tree:
        def rewritten(node: Tree) -> Tree | None:
            if node.get("class") == "SUBQUERY":
                inner = node["subquery"]["node"]
                if node["subquery_type"] == "EXISTS":
                    inner = inner | {"modifiers": [m for m in inner["modifiers"] if not _leaves_a_row(m)]}
                inner = self._as_select(inner, replace(context, has_outer=True), leaves)
                return node | {
                    "child": trees.transform(node.get("child"), rewritten),
                    "subquery": {"node": inner},
                }
            if "cte_map" in node and node is not holder:
                raise Unsupported("a subquery in PIVOT")
            if self._scopes.roles.get(name_of(node)) == OPAQUE:
                raise Unsupported(f"the subquery or window in macro {node['function_name']}")
            if node.get("class") == "COLUMN_REF":
                return trees.column_ref(*self._without_schema(node["column_names"]), alias=node["alias"])
            return None

        return dict(trees.transform(holder, rewritten))

    def _without_schema(self, parts: list[str]) -> list[str]:
        """Make `raw.orders.id` into `orders.id`, since a subquery will stand in for the table."""
        if parts[-1].lower() == "rowid":
            raise Unsupported("rowid")
        for length in (3, 2):
            name = parts[length - 1].lower() if len(parts) > length else ""
            if name in self._named and self._look_up(parts[:length]):
                self._shortened.add(name)
                return parts[length - 1 :]
        return parts


def _leaves_a_row(modifier: Tree) -> bool:
    """Tell whether a result that has any row still has one after this modifier."""
    if modifier["type"] == "LIMIT_MODIFIER" and modifier.get("limit_type") == "ROW_COUNT":
        return not modifier["offset"] and whole_number(modifier["limit"]) > 0
    return bool(modifier["type"] == "DISTINCT_MODIFIER" and not modifier.get("distinct_on_targets"))


def simplest(block: Block) -> Node:
    """Return what a bare `SELECT * FROM x` reads, as a chain of CTEs often ends; or else the block."""
    if not block.is_select or block.is_keyed or len(block.leaves) != 1 or block.tree["where_clause"]:
        return block
    (item, *others), (leaf,) = block.tree["select_list"], block.leaves
    is_bare_star = item["class"] == "STAR" and not any(
        value for node in nodes(item) for key, value in node.items() if key not in ("class", "type")
    )
    is_bare = is_bare_star and not others and block.tree["from_table"] == leaf.ref
    return leaf.node if is_bare and not leaf.ref["column_name_alias"] else block
