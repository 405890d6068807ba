"""Gives each PostgreSQL column the DuckDB type that holds its values exactly."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ondatra_sched.connections.postgres import PostgresConnection
from ondatra_sched.sources.databases.database import MOST_DECIMAL_DIGITS, Field, decimal_field
from ondatra_sched.sources.databases.spool import UNESCAPED
from ondatra_sched.sql.quoting import identifier

_FIRST_USER_OID = 16384
# PostgreSQL ends a date before Christ with BC. DuckDB wants (BC), after the day.
_DATED = r"CASE WHEN ends_with({}, 'BC') THEN regexp_replace({}, '^(\S+)(.*) BC$', '\1 (BC)\2') ELSE {} END"
_SCALARS = {
    "bool": ("BOOLEAN", "{}"),
    "int2": ("SMALLINT", "{}"),
    "int4": ("INTEGER", "{}"),
    "int8": ("BIGINT", "{}"),
    "oid": ("UINTEGER", "{}"),
    "float4": ("FLOAT", "{}"),
    "float8": ("DOUBLE", "{}"),
    "date": ("DATE", _DATED),
    "timestamp": ("TIMESTAMP", _DATED),
    "timestamptz": ("TIMESTAMPTZ", _DATED),
    "time": ("TIME", "{}"),
    "timetz": ("TIMETZ", "{}"),
    "interval": ("INTERVAL", "replace({}, '+', '')"),
    "uuid": ("UUID", "{}"),
    "bytea": ("BLOB", r"unhex(ltrim({}, '\x'))"),
    "json": ("JSON", "{}"),
    "jsonb": ("JSON", "{}"),
}
_TYPES = """WITH RECURSIVE used AS (
        SELECT unnest(%s::oid[]) AS oid
        UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM used JOIN pg_type USING (oid))
    SELECT oid, typname, typtype, typbasetype, typtypmod,
        CASE WHEN typoutput = 'array_out'::regproc THEN typelem END,
        ARRAY(SELECT concat(e.oid, ' ', enumlabel) FROM pg_enum AS e WHERE enumtypid = t.oid ORDER BY e.oid)
    FROM used JOIN pg_type AS t USING (oid) ORDER BY oid"""


class Attribute(NamedTuple):
    name: str
    type: int
    modifier: int


class _Type(NamedTuple):
    oid: int
    name: str
    kind: str
    base: int  # of a domain
    modifier: int  # of a domain
    element: int | None  # of an array
    labels: list[str]  # of an enum

    @property
    def builtin(self) -> str:
        return self.name if self.oid < _FIRST_USER_OID else ""

    @property
    def shows_the_catalog(self) -> bool:
        """Whether the text of a stored value can change through DDL that we do not follow."""
        is_name = self.builtin.startswith("reg") or self.builtin in ("aclitem", "money")
        return is_name or self.kind == "c" or (self.kind in "rm" and not self.builtin)


class _Plan(NamedTuple):
    name: str
    value: str  # PostgreSQL's SQL for it
    scalar: str  # the name of its type, or of its elements' type, if that is built in
    decimal: str  # the declared size of a numeric, if DuckDB has it
    is_array: bool

    @property
    def measures(self) -> list[str]:
        """Returns four aggregates, for what the values must say: their size, scale and dimensions."""
        value, found = self.value, ["NULL"] * 4
        if self.scalar == "numeric" and not self.decimal:
            each = f"(SELECT max({{}}(e)) FROM unnest({value}) AS e)" if self.is_array else f"{{}}({value})"
            largest, scale = (each.replace("{}", function, 1) for function in ("abs", "scale"))
            found[:2] = f"max({largest})::text", f"max({scale})"
        if self.is_array:
            found[2:] = (
                f"array_agg(DISTINCT array_ndims({value})) FILTER (WHERE cardinality({value}) > 0)",
                rf"bool_or(array_dims({value}) !~ '^(\[1:\d+\])+$')",
            )
        return found


class Types:
    def __init__(self, connection: PostgresConnection, attributes: Sequence[Attribute]) -> None:
        self._connection = connection
        rows = connection.execute(_TYPES, [[attribute.type for attribute in attributes]])
        self._types = {row[0]: _Type(*row) for row in rows}
        self._plans = [self._plan(attribute) for attribute in attributes]
        self.labels = [found.labels for found in self._types.values()]
        self.are_self_contained = not any(found.shows_the_catalog for found in self._types.values())

    def fields(self, table: str) -> list[Field]:
        asked = [measure for plan in self._plans for measure in plan.measures if measure != "NULL"]
        query = f"SELECT {', '.join(asked)} FROM {table} AS t"
        answers = (
            dict(zip(asked, self._connection.execute(query).fetchall()[0], strict=True)) if asked else {}
        )
        return [_field(plan, *map(answers.get, plan.measures)) for plan in self._plans]

    def _plan(self, attribute: Attribute) -> _Plan:
        found, modifier = self._without_domains(attribute.type, attribute.modifier)
        value, element = f"t.{identifier(attribute.name)}", found.element
        if element:
            found, modifier = self._without_domains(element, modifier)
        elif found.builtin == "money":
            return _Plan(attribute.name, f"{value}::numeric", "numeric", "", False)
        digits, scale = divmod(modifier - 4, 1 << 16)
        fits = modifier >= 4 and scale <= digits <= MOST_DECIMAL_DIGITS
        return _Plan(attribute.name, value, found.builtin, f"DECIMAL({digits},{scale})" * fits, bool(element))

    def _without_domains(self, oid: int, modifier: int) -> tuple[_Type, int]:
        found = self._types[oid]
        return self._without_domains(found.base, found.modifier) if found.kind == "d" else (found, modifier)


def _field(plan: _Plan, largest: Any, scale: Any, dimensions: Any, is_shifted: Any) -> Field:
    name, value = plan.name, plan.value
    if is_shifted or len(dimensions or ()) > 1:
        return Field(
            name, "VARCHAR", value, UNESCAPED, "its arrays differ in dimensions or do not start at 1"
        )
    if plan.scalar == "numeric":
        field = (
            Field(name, plan.decimal, value) if plan.decimal else decimal_field(name, value, largest, scale)
        )
    else:
        kind, convert = _SCALARS.get(plan.scalar, ("VARCHAR", "{}"))
        field = Field(name, kind, value, convert)
    if not plan.is_array:
        return field._replace(convert=UNESCAPED) if field.type in ("VARCHAR", "JSON") else field
    depth = dimensions[0] if dimensions else 1
    convert = field.convert
    for level in range(depth):
        convert = f"list_transform({{}}, lambda _e{level}: {convert.replace('{}', f'_e{level}')})"
    shape = "[" * depth + '"VARCHAR"' + "]" * depth
    texts = f"from_json({UNESCAPED}, '{shape}')"
    select = f"to_json({value}::text[])"
    return Field(name, field.type + "[]" * depth, select, convert.replace("{}", texts), field.why_text)
