"""Follows column names through the select lists of some queries.

It goes by names alone, whatever their scope, so it may take in too many columns.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ondatra_sched.sql.trees import Tree, column_ref, nodes

ANY = "*"  # stands for a column whose name is not known here


class Item(NamedTuple):
    """One column of a select list."""

    name: str
    reads: set[str]
    functions: set[str]
    passes: str  # the column that it only renames or casts, if so
    is_cast: bool


def items_of(trees: Iterable[Tree]) -> list[Item]:
    return [_item(name, value) for node in nodes(list(trees)) for name, value in _named(node)]


def derived(items: list[Item], names: Collection[str], seeds: Iterable[Item]) -> set[str]:
    """Return the seeds' names, and those of all that is made from them or computed from `names`."""
    found = {item.name for item in seeds}

    def is_derived(item: Item) -> bool:
        reads = item.reads & found or (found and ANY in item.reads)
        computes = names and not item.passes and (ANY in item.reads or item.reads.intersection(names))
        return bool(reads or computes)

    while more := {item.name for item in items if item.name not in found and is_derived(item)}:
        found |= more
    return found


def passed_on(items: list[Item], name: str) -> set[str]:
    """Return the names under which a column may come out."""
    found = {name}
    while more := {item.name for item in items if item.passes in found} - found:
        found |= more
    return found


def _named(node: Tree) -> Iterator[tuple[str, Tree]]:
    for value in node.get("select_list", ()):
        if value["class"] != "STAR":
            yield value["alias"], value
    if node.get("class") == "STAR":
        yield from ((entry["key"], entry["value"]) for entry in node["replace_list"])
        yield from ((entry["value"], column_ref(entry["key"]["column"])) for entry in node["rename_list"])
    # These name columns by their places.
    for name in (*node.get("column_name_alias", ()), *node.get("aliases", ())):
        yield name, {"class": "POSITIONAL_REFERENCE"}
    if node.get("type") == "PIVOT":
        yield "", node


def _item(name: str, value: Tree) -> Item:
    inner = value["child"] if value.get("class") == "CAST" else value
    passes = inner["column_names"][-1].lower() if inner.get("class") == "COLUMN_REF" else ""
    reads, functions = set(), set()
    for node in nodes(value):
        reads |= {part.lower() for part in node.get("column_names", ())}
        reads |= {ANY} if node.get("class") in ("STAR", "POSITIONAL_REFERENCE") else set()
        functions |= {node["function_name"].lower()} if "function_name" in node else set()
    name = name.lower() or (passes if inner is value else "") or ANY
    return Item(name, reads, functions, passes, inner is not value)
