"""What the names in one SELECT stand for."""

from collections.abc import Iterator, Sequence

from ondatra_sched.pipeline.incremental.expressions import joins
from ondatra_sched.pipeline.incremental.inputs import Inputs
from ondatra_sched.pipeline.incremental.shapes import Block, Leaf, Node, Source
from ondatra_sched.sql import trees
from ondatra_sched.sql.trees import Tree, column_ref
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.session import Column

Place = tuple[str, str]  # a table's alias and one of its columns, in lower case


class Scopes:
    """Asks DuckDB for each node's columns, once."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._columns: dict[Node, Sequence[Column]] = {}
        self._scopes: dict[Block, Scope] = {}

    def know(self, node: Node, columns: Sequence[Column]) -> None:
        self._columns[node] = columns

    def forget(self) -> None:
        self._columns.clear()
        self._scopes.clear()

    def columns(self, node: Node) -> Sequence[Column]:
        if isinstance(node, Source):
            return self.inputs.tables[node.key].columns
        if node not in self._columns:
            self._columns[node] = self.inputs.session.columns(f"FROM ({self.inputs.sql(node)})")
        return self._columns[node]

    def leaf_columns(self, leaf: Leaf) -> list[Column]:
        columns, names = self.columns(leaf.node), leaf.ref["column_name_alias"]
        return [Column(name, column.type) for name, column in zip(names, columns, strict=False)] + list(
            columns[len(names) :]
        )

    def of(self, block: Block) -> "Scope":
        if block not in self._scopes:
            self._scopes[block] = Scope(self, block)
        return self._scopes[block]


class Scope:
    def __init__(self, scopes: Scopes, block: Block) -> None:
        self.types: dict[Place, str] = {}  # of the columns that the select list can see, in order
        self._merged: set[Place] = set()  # the second column of each pair in USING
        source = block.tree["from_table"]
        for ref in visible(source):
            self.types |= {
                (ref["alias"].lower(), name.lower()): kind for name, kind in _columns(scopes, block, ref)
            }
        for join in joins(source):
            if join["join_type"] not in ("SEMI", "ANTI"):
                self._merged |= {
                    (ref["alias"].lower(), name.lower())
                    for ref in visible(join["right"])
                    for name in join["using_columns"]
                }
        self._right_using = {  # the side that gives each such column its value
            name.lower(): (join["right"].get("alias", "").lower(), name.lower())
            for join in joins(source)
            if join["join_type"] == "RIGHT"
            for name in join["using_columns"]
        }
        self._owners: dict[str, list[Place]] = {}
        for place in self.types:
            self._owners.setdefault(place[1], []).append(place)
        items = block.tree["select_list"]
        self.aliases = {item["alias"].lower(): item for item in items if item["alias"]}
        # One expression for each column of the result.
        self.outputs = [output for item in items for output in self._expand(item)]
        if len(self.outputs) != len(scopes.columns(block)):
            raise NotIncremental("a select item that gives several columns")

    def place(self, parts: Sequence[str]) -> Place | None:
        """The input column that a name begins with. A column comes before an alias of the select list."""
        names = [part.lower() for part in parts]
        if len(names) > 1 and (names[0], names[1]) in self.types:
            return names[0], names[1]
        owners = self._owners.get(names[0])
        return self.first_of(owners) if owners else None

    def first_of(self, owners: Sequence[Place]) -> Place:
        """The one that a bare name stands for, among columns that USING has merged."""
        if not (chosen := self._right_using.get(owners[0][1])):
            return owners[0]
        return chosen if chosen in owners else owners[-1]

    def resolved(self, expression: Tree, depth: int = 0) -> Tree:
        """With every column qualified and every alias written out, so that equal means the same."""

        def qualified(node: Tree) -> Tree | None:
            parts = node.get("column_names", ())
            if parts and (place := self.place(parts)):
                has_table = len(parts) > 1 and (parts[0].lower(), parts[1].lower()) == place
                return column_ref(*place, *parts[1 + has_table :])
            if len(parts) == 1 and parts[0].lower() in self.aliases and depth < len(self.aliases):
                return self.resolved(self.aliases[parts[0].lower()], depth + 1)
            return None

        return {**trees.transform(expression, qualified), "alias": ""}

    def _expand(self, item: Tree) -> Iterator[Tree]:
        if item["class"] != "STAR":
            yield item
            return
        if item.get("columns") or item.get("expr"):
            raise NotIncremental("COLUMNS(...)")
        only = item.get("relation_name", "").lower()
        excluded = {("", name.lower()) for name in item.get("exclude_list", ())}
        excluded |= {
            (entry["table"].lower(), entry["column"].lower())
            for entry in item.get("qualified_exclude_list", ())
        }
        replaced = {entry["key"].lower(): entry["value"] for entry in item.get("replace_list", ())}
        for place in self.types:
            is_shown = place[0] == only if only else place not in self._merged
            if is_shown and place not in excluded and ("", place[1]) not in excluded:
                is_merged = not only and place[1] in self._right_using
                yield replaced.get(place[1]) or (column_ref(place[1]) if is_merged else column_ref(*place))


def visible(ref: Tree) -> Iterator[Tree]:
    if ref["type"] == "JOIN":
        yield from visible(ref["left"])
        if ref["join_type"] not in ("SEMI", "ANTI"):
            yield from visible(ref["right"])
    elif ref["type"] != "EMPTY":
        yield ref


def _columns(scopes: Scopes, block: Block, ref: Tree) -> Sequence[Column]:
    if leaf := next((leaf for leaf in block.leaves if leaf.slot == ref.get("table_name")), None):
        return scopes.leaf_columns(leaf)
    # A table function may refer to the tables before it.
    tree = trees.select([{**trees.star(), "relation_name": ref["alias"]}], block.tree["from_table"])
    inputs = scopes.inputs
    return inputs.session.columns(inputs.compose(block, lambda leaf: inputs.sql(leaf.node), tree))
