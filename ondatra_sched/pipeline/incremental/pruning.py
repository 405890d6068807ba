"""Leaves out of a stage the columns that nothing reads, as DuckDB does with a subquery's `*`."""

import re

from ondatra_sched.pipeline.incremental.expressions import is_method_call
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Block, Leaf, Node, Shape, Source, Union, all_nodes
from ondatra_sched.sql.trees import nodes

_REPEAT_SUFFIX = re.compile(r"(_\d+)+$")  # DuckDB calls a subquery's second `id` column `id_1`


class Pruner:
    """Made before the shape is cut."""

    def __init__(self, shape: Shape) -> None:
        parts = all_nodes(shape.root)
        trees = [shape.orders, *(part.tree for part in parts if isinstance(part, Block))]
        texts = (
            text.lower()
            for node in nodes(trees)
            for value in node.values()
            for text in (value if type(value) is list else [value])
            if type(text) is str
        )
        self._names = {name for text in texts for name in (text, _REPEAT_SUFFIX.sub("", text))}
        self._read_by_name = set(parts)
        self._mark(shape.root, True)

    def prune(self, scopes: Scopes, node: Node) -> None:
        if (
            isinstance(node, Block)
            and node in self._read_by_name
            and not (node.is_grouped or node.is_distinct)
        ):
            items = [
                output | {"alias": name}
                for output, (name, _) in zip(scopes.of(node).outputs, scopes.columns(node), strict=True)
                if output["class"] != "COLUMN_REF" or name.lower() in self._names
            ]
            node.tree = node.tree | {"select_list": items}
            scopes.forget()

    def _mark(self, node: Node, is_read_whole: bool) -> None:
        if is_read_whole:
            self._read_by_name.discard(node)
        if not isinstance(node, Source):
            for leaf in node.leaves:
                self._mark(leaf.node, _reads_whole(node, leaf, is_read_whole))


def _reads_whole(parent: Block | Union, leaf: Leaf, is_read_whole: bool) -> bool:
    """Whether columns of the leaf may count without being named."""
    if isinstance(parent, Union) or leaf.ref["column_name_alias"]:
        return True
    only_passes_on = not (is_read_whole or parent.is_grouped or parent.is_distinct)
    for node in nodes(parent.tree):
        if node.get("class") == "STAR":
            is_item = any(node is item for item in parent.tree["select_list"])
            if not (is_item and only_passes_on) or node.get("columns") or node.get("expr"):
                return True
        elif is_method_call(node) or [part.lower() for part in node.get("column_names", ())] == [leaf.alias]:
            return True
    return False
