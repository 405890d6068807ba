"""Writes Python values as JSON that DuckDB reads back exactly, and finds the column type that they need."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from math import isnan
from typing import Any
from uuid import UUID

from ondatra_sched.sql.types import MOST_DIGITS, integer_type, wider_type

_COMPACT_DIGITS = 18
_EXACT_IN_DOUBLE = 1 << 53
_NOTHING = type(None)


class UnfitValue(Exception):
    """No column can hold a value. The text says why."""


class Nested(str):
    """A list or dict, as JSON."""


class Nanoseconds(str):
    """A time finer than `datetime` holds."""


# Values of exactly these types cannot change after they are yielded.
IMMUTABLE = frozenset(
    {_NOTHING, bool, int, float, str, bytes, Decimal, datetime, date, time, timedelta, UUID}
)

_TYPES = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    bytes: "BLOB",
    Decimal: "DECIMAL",
    datetime: "TIMESTAMP",
    date: "DATE",
    time: "TIME",
    timedelta: "INTERVAL",
    UUID: "UUID",
    Nested: "JSON",
    Nanoseconds: "TIMESTAMP_NS",
}
_ZONED = {datetime: "TIMESTAMP WITH TIME ZONE", time: "TIME WITH TIME ZONE"}
_SPELLINGS: dict[type, Callable[[Any], str]] = {
    bytes: bytes.hex,
    Decimal: lambda value: format(value, "f") if abs(value.adjusted()) <= MOST_DIGITS else str(value),
    datetime: datetime.isoformat,
    date: date.isoformat,
    time: time.isoformat,
    timedelta: lambda span: f"{span.days} days {span.seconds} seconds {span.microseconds} microseconds",
    UUID: str,
}
_BASES: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes,
    bytearray: bytes,
    memoryview: bytes,
    Decimal: Decimal,
    datetime: lambda value: datetime.combine(value.date(), value.timetz()),
    date: lambda value: date(value.year, value.month, value.day),
    time: lambda value: time.fromisoformat(time.isoformat(value)),
    timedelta: lambda value: timedelta(value.days, value.seconds, value.microseconds),
    UUID: lambda value: UUID(int=value.int),
}


def freeze(value: Any) -> object:
    """Convert a value to one of the IMMUTABLE types, or to `Nested` or `Nanoseconds`."""
    if isinstance(value, dict | list | tuple | Mapping):
        try:
            return Nested(_encode_nested(value))
        except (TypeError, ValueError, RecursionError) as error:
            raise UnfitValue(f"it cannot be written as JSON ({error})") from None
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):  # pandas' two kinds of None
        return None
    if getattr(value, "nanosecond", 0) and value.tzinfo is None:
        return Nanoseconds(value.isoformat())
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise UnfitValue("DuckDB would drop its nanoseconds")
    # NumPy gives a time in nanoseconds as a bare number.
    if isinstance(value, Enum) or (kind.__module__ == "numpy" and "ns]" not in str(value.dtype)):
        inner = value.value if isinstance(value, Enum) else value.tolist()
        if type(inner) is not kind:
            return inner if type(inner) in IMMUTABLE else freeze(inner)
    for base, convert in _BASES.items():
        if isinstance(value, base):
            return convert(value)
    raise UnfitValue(f"no column holds the type {kind.__name__}")


def _inside_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if spell := _SPELLINGS.get(type(value)):
        return spell(value)
    frozen = freeze(value)
    return json.loads(frozen) if isinstance(frozen, Nested) else frozen


_encode_nested = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_inside_json).encode
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _is_nan(value: object) -> bool:
    return type(value) is float and isnan(value)


class Profile:
    """Records what one column has held. Its type is chosen from all its values, never from a sample."""

    def __init__(self) -> None:
        self.has_nan = False
        self._types: set[str] = set()
        self._low = self._high = 0  # of its integers
        self._whole = self._scale = 0  # digits of its decimals

    def encode(self, values: list[Any]) -> tuple[str, list[int]]:
        """Take note of frozen values. Return them as a JSON array, and a 1 for each NaN if there is any.

        NaN is a number among numbers and a missing value among others, so the array has null for it.
        """
        kinds, nans = set(map(type, values)), []
        # A sum is the quickest way to rule NaN out.
        if float in kinds and (len(kinds) > 1 or isnan(sum(values))) and any(map(_is_nan, values)):
            self.has_nan, nans = True, [int(_is_nan(value)) for value in values]
            values = [None if nan else value for value, nan in zip(values, nans, strict=True)]
            kinds = set(map(type, values))
        for kind in kinds - {_NOTHING}:
            self._note(kind, values if len(kinds) == 1 else [v for v in values if type(v) is kind])
        if "BLOB" in self._types and len(self._types) > 1:
            raise UnfitValue("it mixes bytes with other values")
        if not kinds.isdisjoint(_SPELLINGS):
            values = [spell(v) if (spell := _SPELLINGS.get(type(v))) else v for v in values]
        if Nested in kinds:
            return f"[{','.join(v if type(v) is Nested else _encode(v) for v in values)}]", nans
        return _encode(values), nans

    def column_type(self) -> str | None:
        """Return a type that holds every value exactly, at worst text; None if there was no value."""
        types, largest = self._types, max(self._high, -self._low)
        if self.has_nan and types <= {"BIGINT"}:
            types = types | {"DOUBLE"}
        if not types:
            return None
        if "JSON" in types:
            return "JSON"
        if types == {"BIGINT"}:
            return integer_type(self._low, self._high, "BIGINT", "HUGEINT") or "VARCHAR"
        if types <= {"BIGINT", "DECIMAL"}:
            digits = max(self._whole, len(str(largest))) + self._scale
            width = _COMPACT_DIGITS if digits <= _COMPACT_DIGITS else MOST_DIGITS
            return f"DECIMAL({width},{self._scale})" if digits <= width else "VARCHAR"
        return (largest <= _EXACT_IN_DOUBLE and wider_type(*types)) or "VARCHAR"

    def _note(self, kind: type, values: list[Any]) -> None:
        if kind in _ZONED:
            zoned = {value.utcoffset() is not None for value in values}
            self._types |= {_ZONED[kind] if is_zoned else _TYPES[kind] for is_zoned in zoned}
            return
        self._types.add(_TYPES[kind])
        if kind is int:
            self._low, self._high = min(self._low, min(values)), max(self._high, max(values))
        elif kind is Decimal and not all(map(Decimal.is_finite, values)):
            self._types.add("VARCHAR")
        elif kind is Decimal:
            self._whole = max(self._whole, max(map(Decimal.adjusted, values)) + 1)
            self._scale = max(self._scale, -min(value.as_tuple().exponent for value in values))
