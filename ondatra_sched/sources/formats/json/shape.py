"""Describes what JSON values have in common, in a way that can be stored, and merged in any order.

A shape is the name of a scalar, a list of one shape, or a dict of shapes. A dict with the single key
ANY_KEY is a map.
"""

from functools import reduce
from typing import Any

Shape = Any

NULL, NUMBER, STRING, BOOLEAN = "null", "number", "string", "boolean"
WHOLE, FRACTION = "whole", "fraction"  # numbers of at most 15 digits, which need no guard
_NUMBERS = (WHOLE, FRACTION, NUMBER)  # each takes in those before it
MIXED = "mixed"  # scalars of several sorts, kept as text
JSON = "json"  # anything else, kept as JSON
ANY_KEY = ""
_MOST_FIELDS = 200  # as in DuckDB, an object with more is taken for a map
_NAMES = {"NULL": NULL, "VARCHAR": STRING, "BOOLEAN": BOOLEAN, "JSON": JSON}


def shape_of(structure: Any, is_long: bool, *, top: bool = False) -> Shape:
    """Convert the result of DuckDB's json_structure, in which an empty object is given as {"": null}."""
    if isinstance(structure, list):
        return [shape_of(structure[0], is_long)]
    if isinstance(structure, dict):
        fields = {key: shape_of(field, is_long) for key, field in structure.items() if key or field != "NULL"}
        return _fields(fields, top)
    return _NAMES.get(structure, NUMBER if is_long else WHOLE if "INT" in structure else FRACTION)


def merge(one: Shape, other: Shape, *, top: bool = False) -> Shape:
    if one == other or other == NULL:
        return one
    if one == NULL:
        return other
    if isinstance(one, list) and isinstance(other, list):
        return [merge(one[0], other[0])]
    if isinstance(one, dict) and isinstance(other, dict):
        return _fields(one | {key: merge(one.get(key, NULL), field) for key, field in other.items()}, top)
    if one in _NUMBERS and other in _NUMBERS:
        return max(one, other, key=_NUMBERS.index)
    are_scalars = isinstance(one, str) and isinstance(other, str) and JSON not in (one, other)
    return MIXED if are_scalars else JSON


def keys_in(shape: Shape) -> Shape:
    """Return the shape without its scalars. Two are equal whatever the order of their keys."""
    if isinstance(shape, dict):
        return {key: keys_in(field) for key, field in shape.items()}
    return [keys_in(shape[0])] if isinstance(shape, list) else None


def _fields(fields: dict[str, Shape], top: bool) -> Shape:
    """Make a map of fields that no STRUCT can have: an empty name, or two that differ only in case."""
    if top:
        return fields
    if ANY_KEY in fields or len(fields) > _MOST_FIELDS or len({key.lower() for key in fields}) < len(fields):
        return {ANY_KEY: reduce(merge, fields.values())}
    return fields
