"""Gives each MySQL column the DuckDB type that holds its values exactly, and the SQL that fetches it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ondatra_sched.connections.mysql import quoted
from ondatra_sched.sources.databases.database import MOST_DECIMAL_DIGITS, Field, decimal_field
from ondatra_sched.sources.databases.spool import ESCAPES, NULL, UNESCAPED

INTEGERS = {
    "tinyint": "TINYINT",
    "smallint": "SMALLINT",
    "mediumint": "INTEGER",
    "int": "INTEGER",
    "bigint": "BIGINT",
}

_DATES = {"date": "DATE", "datetime": "TIMESTAMP", "timestamp": "TIMESTAMPTZ"}
_FLOATS = {"float": "FLOAT", "double": "DOUBLE"}
# A TIME runs from -838 to 838 hours.
_OTHERS = {"bit": "UBIGINT", "year": "SMALLINT", "time": "INTERVAL", "uuid": "UUID"}
_BYTES = """binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring polygon
    multipoint multilinestring multipolygon geometrycollection geomcollection"""


class MySQLColumn(NamedTuple):
    name: str
    type: str
    declared: str
    digits: int
    scale: int
    is_key: bool
    is_virtual: bool


def line_of(columns: Sequence[MySQLColumn]) -> str:
    """Returns MySQL's SQL for a row as a line of the spool, without its block."""
    values = (
        f"'\t', IF(ISNULL({quoted(column.name)}), {_literal(NULL)}, {_text(column)}), " for column in columns
    )
    return f"CONCAT({''.join(values)}'\n')"


def measures_of(column: MySQLColumn) -> list[str]:
    """Returns the aggregates that `field_of` needs, where the declared type does not say enough."""
    name = quoted(column.name)
    if column.type in _DATES:
        return [f"MAX(MONTH({name}) = 0 OR DAY({name}) = 0 OR DAY({name}) > DAY(LAST_DAY({name})))"]
    if column.type == "decimal" and column.digits > MOST_DECIMAL_DIGITS:
        fraction = f"TRIM(TRAILING '0' FROM RIGHT({name}, {column.scale}))"
        return [f"CAST(MAX(ABS({name})) AS CHAR)", f"MAX(LENGTH({fraction}))"]
    return []


def field_of(column: MySQLColumn, measured: Sequence[Any]) -> Field:
    name, kind = column.name, column.type
    if kind in INTEGERS:
        return Field(name, "U" * ("unsigned" in column.declared) + INTEGERS[kind])
    if kind == "decimal":
        exact = Field(name, f"DECIMAL({column.digits},{column.scale})")
        return decimal_field(name, "", *measured) if measured else exact
    if kind in _DATES and measured[0]:
        return Field(name, "VARCHAR", why_text="it holds a day that no calendar has, such as 0000-00-00")
    if kind in _DATES:
        return Field(name, _DATES[kind], convert="{} || '+00'" if kind == "timestamp" else "{}")
    if kind in _BYTES.split():
        return Field(name, "BLOB", convert="unhex({})")
    if kind in _FLOATS:
        return Field(name, _FLOATS[kind], convert="trim({}, '[]')")
    if kind in _OTHERS:
        return Field(name, _OTHERS[kind])
    return Field(name, "JSON" if kind == "json" else "VARCHAR", convert=UNESCAPED)


def _text(column: MySQLColumn) -> str:
    name, kind = quoted(column.name), column.type
    if kind in _FLOATS:
        # A FLOAT's own text has six digits, and MySQL cuts a DOUBLE's to 22 characters, except in JSON.
        return f"CAST(JSON_ARRAY({name} * 1e0) AS CHAR)"
    if kind == "bit":
        return f"{name} + 0"
    if kind in _BYTES.split():
        return f"HEX({name})"
    if kind in (*INTEGERS, *_DATES, "year", "time", "decimal"):
        return name
    text = f"CAST({name} AS CHAR)"
    for character, escape in ESCAPES.items():
        text = f"REPLACE({text}, {_literal(character)}, {_literal(escape)})"
    return text


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("\0", "\\0") + "'"
