"""Sums a table's rows up in a number that does not depend on their order, and that changes add to."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.types import FLOATS
from ondatra_sched.warehouse.session import Column, Session

_HASHED_WELL = {
    *("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"),
    *("DATE", "TIME", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"),
}
_BYTEWISE = 'COLLATE "binary"'


class Fingerprint(NamedTuple):
    rows: int
    digest: int  # the sum of the rows' hashes: XOR would miss duplicates

    def plus(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, self.digest + other.digest)


EMPTY = Fingerprint(0, 0)


def is_plain(type_name: str) -> bool:
    """Tell whether values of this type are fixed-width, and equal only if they are the same."""
    if type_name.startswith("DECIMAL(") and type_name.endswith(")"):
        return int(type_name[8:].split(",")[0]) <= 18
    return type_name in _HASHED_WELL


def row_hash(columns: Sequence[Column], table: str = "", *, with_tags: bool = True) -> str:
    """Return SQL for a hash that tells apart even what `=` does not: 0.0 and -0.0, a month and 30 days.

    Sums of it are stored, so it must not change. Format 1 of the warehouse left out the tags of unions.
    """
    values = [(f"{table and f'{table}.'}{identifier(name)}", kind) for name, kind in columns]
    values += [(f"to_json({value})", "JSON") for value, kind in values if with_tags and _has_tags(kind)]
    return f"hash(hash({', '.join(_hashable(value, kind) for value, kind in values)}))"


def _has_tags(type_name: str) -> bool:
    return "UNION(" in type_name


def _hashable(value: str, type_name: str) -> str:
    if is_plain(type_name):
        return value
    if type_name in FLOATS:
        return f"{value}, signbit({value}) AND {value} = 0"
    text = value if type_name == "VARCHAR" else f"CAST({value} AS VARCHAR)"
    # hash() reads text in words of 8 bytes, and a change in the last byte of one word can cancel
    # one in the next: 16-digit numbers collide. A second look, half a word along, settles it.
    return f"{text} {_BYTEWISE}, concat('....', {text}) {_BYTEWISE}"


def fingerprint(session: Session, relation: str, columns: Sequence[Column]) -> Fingerprint:
    return _sum(session, relation, row_hash(columns))


def was_taken_without_tags(
    session: Session, table: str, columns: Sequence[Column], stored: Fingerprint
) -> bool:
    """Tell whether `stored` is what format 1 made of these very rows, where that differs from today."""
    has_tags = any(_has_tags(column.type) for column in columns)
    return has_tags and _sum(session, table, row_hash(columns, with_tags=False)) == stored


def _sum(session: Session, relation: str, hashed: str) -> Fingerprint:
    return Fingerprint(*session.rows(f"SELECT count(*), coalesce(sum({hashed}), 0) FROM {relation}")[0])
