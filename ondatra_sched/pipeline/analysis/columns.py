"""Finds which columns of a connection's table a query reads. In doubt it reads them all.

DuckDB's binder would know, but only once all the query's other inputs are built.
"""

from collections.abc import Iterator, Sequence

from ondatra_sched.sources.databases.table_read import TableRead
from ondatra_sched.sql.trees import Tree, nodes

_STAR_OPTIONS = ("columns", "expr", "exclude_list", "qualified_exclude_list", "replace_list", "rename_list")


def table_read(name: Sequence[str], tree: Tree, ref: Tree | None) -> TableRead:
    """Describes what the query reads of the table `name` at `ref`. With no `ref`, that is every column."""
    everything = list(nodes(tree))
    named = {part.lower() for node in everything for part in _names_in(node)}
    excluded = _left_out(everything, ref) if ref else set()
    return TableRead(
        name[0], tuple(name[1:]), tuple(sorted(named)), excluded is not None, tuple(sorted(excluded or ()))
    )


def _names_in(node: Tree) -> list[str]:
    receiver = node["qualified_name"]["path"][:-1] if "function_name" in node else []
    return [*node.get("column_names", ()), *node.get("using_columns", ()), *receiver]


def _left_out(everything: list[Tree], ref: Tree) -> set[str] | None:
    """Returns the columns that are left out where all the others are read, or None if only named ones are."""
    alias = (ref["alias"] or ref.get("table_name", "")).lower()
    block = next((n for n in everything if any(leaf is ref for leaf in _joined(n.get("from_table")))), None)
    if not block or ref["column_name_alias"] or any(_hides_columns(node, alias) for node in everything):
        return set()
    own = nodes([value for key, value in block.items() if key != "cte_map"], subqueries=False)
    stars = [node for node in own if node.get("class") == "STAR" and not node["relation_name"]]
    stars += [node for node in everything if alias and node.get("relation_name", "").lower() == alias]
    readers = _readers(block, everything) if _only_hands_on(block, ref, stars) else None
    if not stars or (readers and all(_left_out(everything, reader) is None for reader in readers)):
        return None
    return set.intersection(*({name.lower() for name in star["exclude_list"]} for star in stars))


def _joined(ref: Tree | None) -> Iterator[Tree]:
    if ref and ref["type"] == "JOIN" and not ref.get("alias") and ref["ref_type"] != "NATURAL":
        yield from _joined(ref["left"])
        yield from _joined(ref["right"])
    elif ref:
        yield ref


def _hides_columns(node: Tree, alias: str) -> bool:
    """Returns whether it takes a column by its number, or the whole row by the table's name."""
    names = node.get("column_names") or [node.get("schema", "") if "function_name" in node else ""]
    return node.get("class") == "POSITIONAL_REFERENCE" or names[-1].lower() == (alias or "unnamed_subquery")


def _only_hands_on(block: Tree, ref: Tree, stars: list[Tree]) -> bool:
    """Returns whether the block's rows stay the same when a column that its `*` takes is left out."""
    return (
        block["from_table"] is ref
        and len(stars) == 1
        and stars == block["select_list"]
        and not any(stars[0].get(option) for option in _STAR_OPTIONS)
        and not (block["modifiers"] or block["group_sets"])
        and block["aggregate_handling"] == "STANDARD_HANDLING"
    )


def _readers(block: Tree, everything: list[Tree]) -> list[Tree] | None:
    """Returns where FROM clauses read the block, or None if its rows go anywhere else."""
    for node in everything:
        if node.get("type") == "SUBQUERY" and "class" not in node and node["subquery"]["node"] is block:
            return [node]
        for entry in node.get("cte_map", {}).get("map", ()):
            if entry["value"]["query_node"] is block and not entry["value"]["aliases"]:
                name = entry["key"].lower()
                return [
                    ref
                    for ref in everything
                    if ref.get("type") == "BASE_TABLE"
                    and [part.lower() for part in ref["qualified_name"]["path"]] == [name]
                    and ref["query_location"] > block["from_table"]["query_location"]
                ]
    return None
