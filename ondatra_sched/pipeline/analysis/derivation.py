"""Follows column names through the select lists of some queries.

It goes by names alone, whatever their scope, so it may take in too many columns.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ondatra_sched.sql.trees import Tree, column_ref, nodes

ANY = "*"  # stands for a column whose name is not known here
_BY_PLACE = {"class": "POSITIONAL_REFERENCE"}


class Item(NamedTuple):
    """One column of a select list."""

    name: str
    reads: set[str]
    functions: set[str]
    passes: str  # the column that it only renames or casts, if so
    is_cast: bool


def items_of(trees: Iterable[Tree]) -> list[Item]:
    every = list(nodes(list(trees)))
    relations = {
        (node.get("alias") or node.get("table_name", "")).lower() for node in every if "sample" in node
    }
    bare = {node["column_names"][0].lower() for node in every if len(node.get("column_names", ())) == 1}
    items = [_item(name, value) for node in every for name, value in _named(node)]
    return items + [by_place(name) for name in relations & bare]  # a table's name stands for its whole row


def by_place(name: str) -> Item:
    """Return the item of a name that any column may be given."""
    return _item(name, _BY_PLACE)


def macro_item(name: str, tree: Tree) -> Item:
    """Return the item that each call of a scalar macro reads."""
    return _item(f"{name}()", tree)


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
        yield name, _BY_PLACE
    if node.get("type") == "PIVOT":
        yield from ((name, node) for name in ("", *node["unpivot_names"]))
    if node.get("type") == "TABLE_FUNCTION":  # as unnest(tags), whose column has the function's name
        yield node["function"]["function_name"], node["function"]
    if node.get("type") == "SET_OPERATION_NODE" and node["setop_type"] != "UNION_BY_NAME":
        first, *others = _branches(node)
        for place, value in enumerate(first):
            for other in others if value["class"] != "STAR" else ():
                has_star = any(one["class"] == "STAR" for one in (*first, *other))
                name = _item(value["alias"], value).name
                yield name, _BY_PLACE if has_star or len(other) != len(first) else other[place]


def _branches(node: Tree) -> list[list[Tree]]:
    """Return the select lists of a set operation, of which the first names the columns of all."""
    if node["type"] != "SET_OPERATION_NODE":
        return [node.get("select_list", [])]
    return [branch for child in node["children"] for branch in _branches(child)]


def _item(name: str, value: Tree) -> Item:
    inner = value["child"] if value.get("class") == "CAST" else value
    passes = inner["column_names"][-1].lower() if inner.get("class") == "COLUMN_REF" else ""
    reads, functions = set(), set()
    for node in nodes(value):
        reads |= {part.lower() for part in node.get("column_names", ())}
        reads |= {ANY} if node.get("class") in ("STAR", "POSITIONAL_REFERENCE") else set()
        functions |= {node["function_name"].lower()} if "function_name" in node else set()
    reads |= {f"{function}()" for function in functions}
    name = name.lower() or (passes if inner is value else "") or ANY
    return Item(name, reads, functions, passes, inner is not value)
