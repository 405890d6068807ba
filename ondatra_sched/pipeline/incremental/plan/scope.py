"""What the names in one SELECT stand for, and which columns a node gives."""

from collections.abc import Iterator, Mapping, Sequence

from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.pipeline.incremental.inputs import Inputs
from ondatra_sched.pipeline.incremental.plan.expressions import joins, modifier, whole_number
from ondatra_sched.pipeline.incremental.plan.logical_plan import Block, Leaf, Node, Source
from ondatra_sched.pipeline.incremental.program import Template, filled, slot_name, template_of
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, column_ref
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import Unsupported, empty
from ondatra_sched.warehouse.session import Column

Place = tuple[str, str]  # a table's alias and one of its columns, in lower case


class Scopes:
    """Asks DuckDB for each node's columns and each tree's text, once."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.session = inputs.session
        # The functions that have a role: first those that rewrites put in, then the query's own.
        self.roles: dict[str, str] = dict.fromkeys(("sum", "count", "count_star", "max"), AGGREGATE)
        self._columns: dict[Block, Sequence[Column]] = {}
        self._scopes: dict[Block, Scope] = {}
        self._templates: dict[int, tuple[Tree, Template]] = {}

    def forget(self) -> None:
        self._columns.clear()
        self._scopes.clear()

    def of(self, block: Block) -> "Scope":
        if block not in self._scopes:
            self._scopes[block] = Scope(self, block)
        return self._scopes[block]

    def columns(self, node: Node) -> Sequence[Column]:
        if isinstance(node, Source):
            return self.inputs[node.key].columns
        if node not in self._columns:
            empties = {slot_name(leaf.slot): self._stand_in(leaf.node) for leaf in node.leaves}
            self._columns[node] = self.session.columns(f"FROM ({filled(self.template(node.tree), empties)})")
        return self._columns[node]

    def leaf_columns(self, leaf: Leaf) -> list[Column]:
        columns, names = self.columns(leaf.node), leaf.ref["column_name_alias"]
        renamed = [Column(name, column.type) for name, column in zip(names, columns, strict=False)]
        return [*renamed, *columns[len(names) :]]

    def types(self, block: Block, items: list[Tree]) -> list[Column]:
        """Return the columns that expressions over the block's FROM clause give."""
        return list(
            self.columns(Block(trees.select(items, block.tree["from_table"]), block.leaves, self.roles))
        )

    def template(self, tree: Tree) -> Template:
        if id(tree) not in self._templates:  # the tree is kept, so that its id is not used again
            self._templates[id(tree)] = (tree, template_of(syntax.to_sql(self.session, tree)))
        return self._templates[id(tree)][1]

    def expression_sql(self, expression: Tree) -> str:
        return syntax.expression_sql(self.session, expression)

    def parsed(self, sql: str, *leaves: Leaf, is_stage: bool = False) -> Block:
        """Return the block of a query in which `{0}`, `{1}` and so on stand for the leaves."""
        refs: Mapping[str, Tree] = {leaf.slot: leaf.ref for leaf in leaves}
        tree = syntax.parse(self.session, sql.format(*refs)).tree
        tree = trees.transform(tree, lambda node: refs.get(node.get("table_name", "")))
        return Block(tree, leaves, self.roles, is_stage=is_stage)

    def verbatim(self, sql: str, leaf: Leaf) -> Block:
        """Return a block for a query over the leaf's slot that has no parse tree. It can only be run."""
        tree = trees.select([trees.star()], leaf.ref)
        self._templates[id(tree)] = (tree, template_of(sql))
        return Block(tree, [leaf], self.roles)

    def _stand_in(self, node: Node) -> str:
        return self.inputs.sql(node.key) if isinstance(node, Source) else empty(self.columns(node))


class Scope:
    def __init__(self, scopes: Scopes, block: Block) -> None:
        self._scopes = scopes
        self._block = block
        self.types: dict[Place, str] = {}  # of the columns that the select list can see, in order
        self._hidden: set[Place] = set()  # the second column of each pair in USING
        self._merged: set[str] = set()  # names in USING that need not have the left side's value
        source = block.tree["from_table"]
        for ref in _visible(source):
            self.types |= {(ref["alias"].lower(), name.lower()): kind for name, kind in self._columns(ref)}
        for join in joins(source):
            if join["ref_type"] == "NATURAL":
                raise Unsupported("NATURAL JOIN")
            names = [name.lower() for name in join["using_columns"]]
            if join["join_type"] not in ("SEMI", "ANTI"):
                self._hidden |= {(ref["alias"].lower(), n) for ref in _visible(join["right"]) for n in names}
            if join["join_type"] in ("RIGHT", "FULL"):
                self._merged.update(names)
        self._owners = {name: (table, name) for table, name in reversed(self.types)}
        self.aliases = {item["alias"].lower(): item for item in block.tree["select_list"] if item["alias"]}
        self._outputs: list[Tree] = []  # cached_property would hold a lock on which workers deadlock

    @property
    def outputs(self) -> list[Tree]:
        """One resolved expression for each column of the result."""
        items = self._block.tree["select_list"]
        self._outputs = self._outputs or [self.resolved(one) for item in items for one in self._expand(item)]
        if len(self._outputs) != len(self._scopes.columns(self._block)):
            raise Unsupported("a select item that gives several columns")
        return self._outputs

    def place(self, parts: Sequence[str]) -> Place | None:
        """Return the input column that a name begins with. A column comes before a select alias."""
        names = [part.lower() for part in parts]
        if len(names) > 1 and (names[0], names[1]) in self.types:
            return names[0], names[1]
        return ("", names[0]) if names[0] in self._merged else self._owners.get(names[0])

    def type_of(self, expression: Tree) -> str | None:
        """Return the type of an expression that is just an input column."""
        names = tuple(self.resolved(expression).get("column_names", ()))
        return self.types.get((names[0], names[1])) if len(names) == 2 else None

    def resolved(self, expression: Tree, depth: int = 0) -> Tree:
        """Qualify every column and write out every alias, so that equal trees mean the same."""

        def qualified(node: Tree) -> Tree | None:
            if "cte_map" in node:
                return node  # a subquery has a scope of its own
            parts = node.get("column_names", ())
            if parts and (place := self.place(parts)):
                has_table = len(parts) > 1 and (parts[0].lower(), parts[1].lower()) == place
                return column_ref(*filter(None, place), *parts[1 + has_table :])
            if len(parts) == 1 and parts[0].lower() in self.aliases and depth < len(self.aliases):
                return self.resolved(self.aliases[parts[0].lower()], depth + 1)
            return None

        return {**trees.transform(expression, qualified), "alias": ""}

    def sort_key(self, expression: Tree) -> Tree:
        """Resolve a term of ORDER BY or DISTINCT ON, where a position or a result's name comes first."""
        if 0 < (position := whole_number(expression)) <= len(self.outputs):
            return self.outputs[position - 1]
        names = [[column.name.lower()] for column in self._scopes.columns(self._block)]
        name = [part.lower() for part in expression.get("column_names", ())]
        if name in names and names.count([f"{name[0]}_1"]) == 0:
            return self.outputs[names.index(name)]
        if name in names or expression["class"] in ("CONSTANT", "STAR", "SUBQUERY", "POSITIONAL_REFERENCE"):
            raise Unsupported("a term of ORDER BY that is not a plain expression")
        return self.resolved(expression)

    def orders(self) -> list[Tree]:
        """Return the terms of its ORDER BY, resolved."""
        orders = modifier(self._block.tree, "ORDER").get("orders", [])
        if (
            len(orders) == 1
            and orders[0]["expression"]["class"] == "STAR"
            and not orders[0]["expression"]["expr"]
        ):
            return [orders[0] | {"expression": output} for output in self.outputs]  # ALL
        return [order | {"expression": self.sort_key(order["expression"])} for order in orders]

    def _expand(self, item: Tree) -> Iterator[Tree]:
        if any(node.get("columns") for node in trees.nodes(item, subqueries=False)) or item.get("expr"):
            raise Unsupported("COLUMNS(...)")
        if item["class"] != "STAR":
            yield item
            return
        only = item.get("relation_name", "").lower()
        excluded = {("", name.lower()) for name in item.get("exclude_list", ())}
        excluded |= {
            (entry["table"].lower(), entry["column"].lower())
            for entry in item.get("qualified_exclude_list", ())
        }
        replaced = {entry["key"].lower(): entry["value"] for entry in item.get("replace_list", ())}
        for place in self.types:
            is_shown = place[0] == only if only else place not in self._hidden
            if is_shown and place not in excluded and ("", place[1]) not in excluded:
                is_merged = not only and place[1] in self._merged
                yield replaced.get(place[1]) or (column_ref(place[1]) if is_merged else column_ref(*place))

    def _columns(self, ref: Tree) -> Sequence[Column]:
        block = self._block
        if leaf := next((leaf for leaf in block.leaves if leaf.slot == ref.get("table_name")), None):
            return self._scopes.leaf_columns(leaf)
        if not ref["alias"]:
            raise Unsupported("a correlated subquery with no alias")
        # A table function may refer to the tables before it.
        return self._scopes.types(block, [{**trees.star(), "relation_name": ref["alias"]}])


def _visible(ref: Tree) -> Iterator[Tree]:
    if ref["type"] == "JOIN":
        if ref.get("alias"):
            raise Unsupported("a join with an alias")
        yield from _visible(ref["left"])
        if ref["join_type"] not in ("SEMI", "ANTI"):
            yield from _visible(ref["right"])
    elif ref["type"] != "EMPTY":
        yield ref
