"""Finds which columns of a connection's table a query reads. In doubt it reads them all.

DuckDB's binder would know, but only once all the query's other inputs are built.
"""

from collections.abc import Iterator, Sequence

from ondatra_sched.sources.databases.table_read import TableRead
from ondatra_sched.sql.trees import Tree, nodes

_STAR_OPTIONS = ("columns", "expr", "exclude_list", "qualified_exclude_list", "replace_list", "rename_list")


def table_read(name: Sequence[str], tree: Tree, ref: Tree | None) -> TableRead:
    """Describe what the query reads of the table `name` at `ref`. With no `ref`, that is every column."""
    named, left_out = _read(list(nodes(tree)), ref) if ref else (set(), set())
    return TableRead(
        name[0], tuple(name[1:]), tuple(sorted(named)), left_out is not None, tuple(sorted(left_out or ()))
    )


def _read(everything: list[Tree], ref: Tree) -> tuple[set[str], set[str] | None]:
    """Return the names that may be its columns and, if all the others are read too, those left out."""
    alias = _alias(ref)
    block = next((n for n in everything if any(leaf is ref for leaf in _joined(n.get("from_table")))), None)
    if not block or ref["column_name_alias"] or any(_hides_columns(node, alias) for node in everything):
        return set(), set()
    parts = [value for key, value in block.items() if key != "cte_map"]
    others = {_alias(leaf) for node in nodes([block]) for leaf in _joined(node.get("from_table"))} - {alias}
    paths = ([part.lower() for part in path] for node in nodes(parts) for path in _names_in(node))
    named = {part for path in paths if len(path) == 1 or path[0] not in others for part in path}
    stars = [n for n in nodes(parts, subqueries=False) if n.get("class") == "STAR" and not n["relation_name"]]
    stars += [node for node in nodes(parts) if alias and node.get("relation_name", "").lower() == alias]
    if _is_only_tested(block, everything):
        stars = [star for star in stars if not _is_plain_item(star, block)]
    readers = _readers(block, everything) if _only_hands_on(block, ref, stars) else None
    further = [_read(everything, reader) for reader in readers or ()]
    if not stars or (further and all(left_out is None for _, left_out in further)):
        return named.union(*(names for names, _ in further)), None
    return named, set.intersection(*map(_left_out, stars))


def _left_out(star: Tree) -> set[str]:
    return {name.lower() for name in (*star["exclude_list"], *(e["key"] for e in star["replace_list"]))}


def _is_only_tested(block: Tree, everything: list[Tree]) -> bool:
    """Tell whether EXISTS asks only if the block has a row, whatever its columns are."""
    is_simple = not (block["modifiers"] or block["group_sets"])
    return (
        is_simple
        and block["aggregate_handling"] == "STANDARD_HANDLING"
        and any(n.get("subquery_type") == "EXISTS" and n["subquery"]["node"] is block for n in everything)
    )


def _is_plain_item(star: Tree, block: Tree) -> bool:
    return any(star is item for item in block["select_list"]) and not any(map(star.get, _STAR_OPTIONS))


def _alias(ref: Tree) -> str:
    return str(ref.get("alias") or ref.get("table_name", "")).lower()


def _names_in(node: Tree) -> list[list[str]]:
    receiver = node["qualified_name"]["path"][:-1] if "function_name" in node else []
    paths = [node.get("column_names"), receiver, *([name] for name in node.get("using_columns", ()))]
    return [path for path in paths if path]


def _joined(ref: Tree | None) -> Iterator[Tree]:
    if ref and ref["type"] == "JOIN" and not ref.get("alias") and ref["ref_type"] != "NATURAL":
        yield from _joined(ref["left"])
        yield from _joined(ref["right"])
    elif ref:
        yield ref


def _hides_columns(node: Tree, alias: str) -> bool:
    """Tell whether it takes a column by its number, or the whole row by the table's name."""
    names = node.get("column_names") or [node.get("schema", "") if "function_name" in node else ""]
    return node.get("class") == "POSITIONAL_REFERENCE" or names[-1].lower() == (alias or "unnamed_subquery")


def _only_hands_on(block: Tree, ref: Tree, stars: list[Tree]) -> bool:
    """Tell whether the block's rows stay the same when a column that its `*` takes is left out."""
    return (
        block["from_table"] is ref
        and len(stars) == 1
        and stars == block["select_list"]
        and not any(stars[0].get(option) for option in _STAR_OPTIONS)
        and not (block["modifiers"] or block["group_sets"])
        and block["aggregate_handling"] == "STANDARD_HANDLING"
    )


def _readers(block: Tree, everything: list[Tree]) -> list[Tree] | None:
    """Return where FROM clauses read the block, or None if its rows go anywhere else."""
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
