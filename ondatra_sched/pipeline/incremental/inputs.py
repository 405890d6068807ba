"""The tables that a query reads, as they are and as they were, and SQL for any node over either."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ondatra_sched.pipeline.analysis.functions import AGGREGATE
from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.pipeline.incremental.shapes import Block, Leaf, Node, Source, Union, sources
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import Change, NotIncremental, locate
from ondatra_sched.warehouse.session import Column, Session

NEW = "new"
OLD = "old"
AVERAGES = {"avg", "mean"}
PARTS_OF_AVERAGE = ("sum", "count")

_SLOT = re.compile(rf"{SLOT}\w+?_")
_LONGEST_QUERY = 4_000_000


@dataclass
class Input:
    table: str  # or a read of files, which has no past
    columns: Sequence[Column]
    rows: int
    change: Change | None = None  # None if it is unchanged
    has_past: bool = True

    def note(self, change: Change) -> None:
        self.change = change if change.size else None


class Inputs:
    def __init__(self, session: Session, tables: dict[str, Input], roles: Mapping[str, str]) -> None:
        self.session = session
        self.tables = tables
        self.roles = {**dict.fromkeys(PARTS_OF_AVERAGE, AGGREGATE), **roles}
        self._printed: dict[int, tuple[Tree, str]] = {}
        self._old: dict[str, str] = {}

    def change(self, source: Source) -> Change | None:
        return self.tables[source.key].change

    def has_changed(self, node: Node) -> bool:
        return any(self.tables[key].change for key in sources(node))

    def has_lost_rows(self, node: Node) -> bool:
        return any((change := self.tables[key].change) and change.deleted for key in sources(node))

    def rows(self, node: Node) -> int:
        return max((self.tables[key].rows for key in sources(node)), default=0)

    def steps(self, block: Block) -> Iterator[tuple[Leaf, dict[str, str]]]:
        """Changes a block's leaves one at a time: each with the time, NEW or OLD, at which the others stand.

        The largest goes first, so that its past is never needed.
        """
        changed = sorted(
            (leaf for leaf in block.leaves if self.has_changed(leaf.node)),
            key=lambda leaf: -self.rows(leaf.node),
        )
        for index, leaf in enumerate(changed):
            yield leaf, {other.slot: OLD if other in changed[index + 1 :] else NEW for other in block.leaves}

    def sql(self, node: Node, time: str = NEW) -> str:
        if isinstance(node, Source):
            return (
                self._past(node.key)
                if time == OLD and self.change(node)
                else f"FROM {self.tables[node.key].table}"
            )
        return self.compose(node, lambda leaf: self.sql(leaf.node, time))

    def compose(
        self,
        node: Union | Block,
        leaf_sql: Callable[[Leaf], str],
        tree: Tree | None = None,
        texts: Mapping[str, str] | None = None,
    ) -> str:
        """`node`, or `tree` in its place, with a query for each leaf and a text for each other slot."""
        if isinstance(node, Union):
            return union([leaf_sql(leaf) for leaf in node.leaves], node.by_name)
        return self.fill(
            tree or node.tree, {leaf.slot: leaf_sql(leaf) for leaf in node.leaves} | dict(texts or {})
        )

    def fill(self, tree: Tree, texts: Mapping[str, str]) -> str:
        if id(tree) not in self._printed:
            self._printed[id(tree)] = (tree, syntax.to_sql(self.session, tree))
        filled = _SLOT.sub(lambda slot: f"({texts[slot[0]]})", self._printed[id(tree)][1])
        if len(filled) > _LONGEST_QUERY:
            raise NotIncremental("too many of its subqueries changed at once")
        return filled

    def _past(self, key: str) -> str:
        found = self.tables[key]
        if not (found.has_past and found.change):
            raise NotIncremental("it needs the earlier rows of files that it reads in place")
        if key not in self._old:
            kept = f"FROM {found.table}"
            if found.change.inserted:
                kept += f" WHERE rowid NOT IN (FROM {locate(self.session, found.table, found.change, 1)})"
            self._old[key] = union([kept, found.change.rows(-1)])
        return self._old[key]


def union(queries: Sequence[str], by_name: bool = False) -> str:
    return f" UNION ALL {'BY NAME ' if by_name else ''}".join(f"({query})" for query in queries)


def no_rows(query: str) -> str:
    return f"FROM ({query}) WHERE false"
