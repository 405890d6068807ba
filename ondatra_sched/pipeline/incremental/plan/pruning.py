"""Leaves out of a stage the columns that nothing reads, as DuckDB does with a subquery's `*`."""

import re
from contextlib import suppress

from ondatra_sched.pipeline.incremental.plan.logical_plan import (
    Block,
    Leaf,
    Node,
    all_nodes,
    blocks,
    sees_whole_rows,
)
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.sql.trees import nodes
from ondatra_sched.warehouse.changes import Unsupported

_REPEAT_SUFFIX = re.compile(r"(_\d+)+$")  # DuckDB calls a subquery's second `id` column `id_1`


class Pruner:
    """It has to be made before the plan is cut."""

    def __init__(self, top: Block) -> None:
        parts = blocks(top)
        # Any other stage is grouped, and keeps its columns.
        self._read_by_name: set[Node] = set(parts if any(part.windows for part in parts) else ())
        texts = (
            text.lower()
            for node in nodes([part.tree for part in parts] if self._read_by_name else [])
            for value in node.values()
            for text in (value if type(value) is list else [value])
            if type(text) is str
        )
        self._names = {name for text in texts for name in (text, _REPEAT_SUFFIX.sub("", text))}
        self._read_by_name.discard(top)
        while read_whole := {
            leaf.node
            for part in parts
            for leaf in part.leaves
            if leaf.node in self._read_by_name and self._reads_whole(part, leaf)
        }:
            self._read_by_name -= read_whole

    def keep_all_under(self, node: Node) -> None:
        """Note that a rewrite has counted on the columns that these nodes have now."""
        self._read_by_name.difference_update(all_nodes(node))

    def prune(self, scopes: Scopes, block: Block) -> None:
        if block not in self._read_by_name or not _passes_columns_on(block):
            return
        with suppress(Unsupported):
            items = [
                output | {"alias": name}
                for output, (name, _) in zip(scopes.of(block).outputs, scopes.columns(block), strict=True)
                if output["class"] != "COLUMN_REF" or name.lower() in self._names
            ]
            block.tree = block.tree | {"select_list": items or block.tree["select_list"]}
            scopes.forget()

    def _reads_whole(self, parent: Block, leaf: Leaf) -> bool:
        """Tell whether columns of the leaf may count without being named."""
        if parent.why_global or not parent.is_select or leaf.ref["column_name_alias"]:
            return True
        only_passes_on = parent in self._read_by_name and _passes_columns_on(parent)
        for node in nodes(parent.tree):
            if node.get("class") == "STAR":
                is_item = any(node is item for item in parent.tree["select_list"])
                if not (is_item and only_passes_on) or node.get("columns") or node.get("expr"):
                    return True
            elif sees_whole_rows(node, [leaf]):
                return True
        return False


def _passes_columns_on(block: Block) -> bool:
    return block.is_select and not (block.is_grouped or block.is_distinct or block.why_global)
