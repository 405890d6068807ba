"""What JSON values have in common, as JSON itself, so that it can be remembered and merged in any order.

A shape is the name of a scalar, a list of one shape, or a dict of shapes. A dict with the single key
ANY_KEY is a map.
"""

from functools import reduce
from typing import Any

Shape = Any

NULL, NUMBER, STRING, BOOLEAN = "null", "number", "string", "boolean"
MIXED = "mixed"  # scalars of several sorts, kept as text
JSON = "json"  # anything else, kept as JSON
ANY_KEY = ""
_MOST_FIELDS = 200  # as in DuckDB, an object with more is taken for a map
_NAMES = {"NULL": NULL, "VARCHAR": STRING, "BOOLEAN": BOOLEAN, "JSON": JSON}


def shape_of(structure: Any, *, top: bool = False) -> Shape:
    """From the result of DuckDB's json_structure, with an empty object given as {"": null}."""
    if isinstance(structure, list):
        return [shape_of(structure[0])]
    if isinstance(structure, dict):
        fields = {key: shape_of(field) for key, field in structure.items() if key or field != "NULL"}
        return _fields(fields, top)
    return _NAMES.get(structure, NUMBER)


def merge(one: Shape, other: Shape, *, top: bool = False) -> Shape:
    if one == other or other == NULL:
        return one
    if one == NULL:
        return other
    if isinstance(one, list) and isinstance(other, list):
        return [merge(one[0], other[0])]
    if isinstance(one, dict) and isinstance(other, dict):
        return _fields(one | {key: merge(one.get(key, NULL), field) for key, field in other.items()}, top)
    are_scalars = isinstance(one, str) and isinstance(other, str) and JSON not in (one, other)
    return MIXED if are_scalars else JSON


def keys_in(shape: Shape) -> Shape:
    """The shape without its scalars. Two are equal whatever the order of their keys."""
    if isinstance(shape, dict):
        return {key: keys_in(field) for key, field in shape.items()}
    return [keys_in(shape[0])] if isinstance(shape, list) else None


def _fields(fields: dict[str, Shape], top: bool) -> Shape:
    """A STRUCT can have no empty name, and no two that differ only in case."""
    if top:
        return fields
    if ANY_KEY in fields or len(fields) > _MOST_FIELDS or len({key.lower() for key in fields}) < len(fields):
        return {ANY_KEY: reduce(merge, fields.values())}
    return fields
