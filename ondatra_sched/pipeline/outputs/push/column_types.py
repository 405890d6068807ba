"""Chooses the type of each pushed column, and converts values to it. Types have DuckDB's names."""

import re

from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.sql.types import MOST_DIGITS, is_decimal, is_number, wider_type
from ondatra_sched.warehouse.export import as_json
from ondatra_sched.warehouse.session import Column

TEXT = "VARCHAR"
ZONED = "TIMESTAMP WITH TIME ZONE"

_PORTABLE = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT"), "INTEGER"),
    **dict.fromkeys(("BIGINT", "UINTEGER"), "BIGINT"),
    **dict.fromkeys(("HUGEINT", "UHUGEINT"), "DECIMAL(38,0)"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "DOUBLE"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
    "UBIGINT": "DECIMAL(20,0)",
    **{name: name for name in ("BOOLEAN", "BLOB", "DATE", "TIME", ZONED, "INTERVAL", "UUID", "JSON")},
}
_NESTED = re.compile(r"(STRUCT|MAP|UNION|TUPLE)\(.*|.*\]|VARIANT", re.DOTALL)
_MOMENTS = ("DATE", "TIMESTAMP_S", "TIMESTAMP", ZONED)
_SHORT = re.compile(r"DECIMAL\((1[0-5]|\d),\d+\)")  # a DOUBLE holds each of its values


def portable(model_type: str) -> str:
    """Return the type, among the few that databases share, that holds every value of a model's column."""
    if _NESTED.fullmatch(model_type):
        return "JSON"
    return model_type if is_decimal(model_type) else _PORTABLE.get(model_type, TEXT)


def widened(held: str, wanted: str) -> str:
    """Return the type that a column of type `held` must have to take values of type `wanted`."""
    if held == wanted:
        return held
    if held in _MOMENTS and wanted in _MOMENTS:
        return "TIMESTAMP" if wanted == "DATE" else wanted
    numbers = [name for name in (held, wanted) if name != "BOOLEAN"]
    if not all(map(is_number, numbers)):
        return TEXT
    wider = wider_type(*numbers) or TEXT
    # Where no type holds both, the old rows are about to be replaced anyway.
    if wider == "DOUBLE" and wanted not in ("DOUBLE", "BOOLEAN", "INTEGER") and not _SHORT.fullmatch(wanted):
        return wanted
    return wanted if wanted.startswith(f"DECIMAL({MOST_DIGITS},") and is_decimal(wider) else wider


def converted(column: Column, to: str) -> str:
    """Return SQL for a model's column as the type `to`. It raises where a value would be rounded."""
    value = identifier(column.name)
    if _NESTED.fullmatch(column.type):
        return f"CAST({as_json(column)} AS {to})"
    if column.type == ZONED and to == "TIMESTAMP":
        return in_utc(value)
    # Through its text, a number becomes the nearest DOUBLE, and the FLOAT 0.1 does not gain digits.
    source = f"CAST({value} AS VARCHAR)" if to == "DOUBLE" and column.type != to else value
    cast = value if column.type == to != TEXT else f"CAST({source} AS {to})"
    if column.type == "TIMESTAMP_NS" and to == "TIMESTAMP":
        return refusing(cast, f"{value} <> CAST({cast} AS TIMESTAMP_NS)", column.name, "nanoseconds")
    if is_decimal(column.type) and to == "DOUBLE":
        is_rounded = f"TRY_CAST(CAST({cast} AS VARCHAR) AS {column.type}) IS DISTINCT FROM {value}"
        return refusing(cast, is_rounded, column.name, "more than 15 digits")
    return cast


def in_utc(value: str) -> str:
    """Return SQL for a TIMESTAMP in UTC. It is many times faster than `timezone()`."""
    return f"CASE WHEN isfinite({value}) THEN make_timestamp(epoch_us({value})) ELSE {value}::TIMESTAMP END"


def refusing(value: str, condition: str, name: str, what: str) -> str:
    """Return SQL for `value` that raises where `condition` says that the target cannot hold it."""
    message = f"{name} has a value with {what}, which the target cannot hold. Cast or round it in the model."
    return f"CASE WHEN {condition} THEN error({literal(message)}) ELSE {value} END"
