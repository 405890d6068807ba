"""The shapes of query that can be maintained, as a tree over the tables that they read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ondatra_sched.pipeline.analysis.splicing import SLOT
from ondatra_sched.sql.trees import Tree, table_ref


@dataclass(eq=False)
class Source:
    key: str


@dataclass(eq=False)
class Leaf:
    """One place where a query reads a table, a CTE, a view or a subquery."""

    slot: str  # stands for it in its parent's tree
    node: "Node"
    ref: Tree  # the table reference that holds the slot
    # What the parent does with its rows. More rows in a JOINED leaf only ever add rows to the result.
    role: str = "joined"

    @staticmethod
    def of(node: "Node", alias: str) -> "Leaf":
        """The only leaf of a SELECT that we put around `node`."""
        slot = f"{SLOT}inside_"
        return Leaf(slot, node, table_ref(slot, alias) | {"column_name_alias": []})

    @property
    def alias(self) -> str:
        return str(self.ref["alias"]).lower()


JOINED = "joined"
OPTIONAL = "optional"  # the side of an outer join that may be missing
TESTED = "tested"  # in a semi or anti join, EXISTS or IN


@dataclass(eq=False)
class Union:
    leaves: list[Leaf]
    by_name: bool


@dataclass(eq=False)
class Block:
    """One SELECT."""

    tree: Tree
    leaves: list[Leaf] = field(default_factory=list)
    is_grouped: bool = False
    is_distinct: bool = False
    windows: list[Tree] = field(default_factory=list)

    @property
    def results(self) -> list[Tree | list[Tree] | None]:
        """Where its aggregates and windows stand."""
        return [self.tree["select_list"], self.tree["having"], self.tree["qualify"]]

    @property
    def is_keyed(self) -> bool:
        """Whether a row of its result depends on several rows of its FROM clause."""
        return self.is_grouped or self.is_distinct or bool(self.windows)


Node = Source | Union | Block


@dataclass
class Shape:
    """A whole query."""

    root: Node
    top: Block  # the root, or a bare `SELECT *` around it
    orders: list[Tree]  # its ORDER BY, over `top`
    roles: Mapping[str, str]
    relies_on_order: bool = False


def all_leaves(node: Node) -> Iterator[Leaf]:
    for leaf in () if isinstance(node, Source) else node.leaves:
        yield leaf
        yield from all_leaves(leaf.node)


def all_nodes(node: Node) -> list[Node]:
    """Parents first."""
    return [node, *(leaf.node for leaf in all_leaves(node))]


def sources(node: Node) -> set[str]:
    return {part.key for part in all_nodes(node) if isinstance(part, Source)}


def keyed_blocks(node: Node) -> list[Block]:
    return [part for part in all_nodes(node) if isinstance(part, Block) and part.is_keyed]
