"""Describes how one table differs from another: in columns, in rows, and by key."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ondatra_sched.sql.quoting import identifier, identifiers
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.comparing import rows_that_differ
from ondatra_sched.warehouse.result_format import is_number
from ondatra_sched.warehouse.session import Column, Session

ROWS_SHOWN = 3

Sample = list[dict[str, str | None]]


@dataclass
class TableDiff:
    """Rows are compared on the columns that both tables have."""

    rows_before: int = 0
    rows_after: int = 0
    inserted: int = 0
    deleted: int = 0
    columns_added: dict[str, str] = field(default_factory=dict)
    columns_removed: dict[str, str] = field(default_factory=dict)
    columns_retyped: dict[str, list[str]] = field(default_factory=dict)  # the old type and the new
    columns_changed: dict[str, int] = field(default_factory=dict)  # in how many rows that keep their key
    rows_added: Sample = field(default_factory=list)
    rows_removed: Sample = field(default_factory=list)


def table_diff(session: Session, old: str | None, new: str, key: Sequence[str]) -> TableDiff:
    after, before = session.columns(new), session.columns(old) if old else []
    was = {name.lower(): kind for name, kind in before}
    now = {name.lower() for name, _ in after}
    diff = TableDiff(
        rows_before=session.value(f"SELECT count(*) FROM {old}") if old else 0,
        rows_after=session.value(f"SELECT count(*) FROM {new}"),
        columns_added={name: kind for name, kind in after if name.lower() not in was},
        columns_removed={name: kind for name, kind in before if name.lower() not in now},
        columns_retyped={n: [was[n.lower()], kind] for n, kind in after if was.get(n.lower(), kind) != kind},
    )
    shared = [
        _comparable(session, name, was[name.lower()], kind) for name, kind in after if name.lower() in was
    ]
    if not (old and shared):
        diff.inserted, diff.deleted, diff.rows_added = (
            diff.rows_after,
            diff.rows_before,
            _sample(session, new),
        )
        return diff
    values = ", ".join(f"CAST({identifier(name)} AS {kind}) AS {identifier(name)}" for name, kind in shared)
    live, built = (f"(SELECT {values} FROM {table})" for table in (old, new))
    if change := rows_that_differ(session, live, built, shared, exact=False):
        diff.inserted, diff.deleted = change.inserted, change.deleted
        diff.rows_added, diff.rows_removed = (_sample(session, f"({change.rows(sign)})") for sign in (1, -1))
        if key and {name.lower() for name in key} <= now & was.keys():
            diff.columns_changed = _by_key(session, change, key)
    return diff


def _comparable(session: Session, name: str, old: str, new: str) -> Column:
    """A wider type of number, with the same values, is no change of rows."""
    if old == new:
        return Column(name, new)
    if is_number(Column(name, old)) and is_number(Column(name, new)):
        return Column(name, session.columns(f"SELECT NULL::{old} UNION ALL SELECT NULL::{new}")[0].type)
    return Column(name, "VARCHAR")


def _by_key(session: Session, change: Change, key: Sequence[str]) -> dict[str, int]:
    names = [name for name, _ in change.columns if name.lower() not in map(str.lower, key)]
    counts = "".join(f", count(*) FILTER (a.{n} IS DISTINCT FROM b.{n})" for n in map(identifier, names))
    # One row of each key, in case the key is repeated.
    old, new = (f"(SELECT DISTINCT ON ({identifiers(key)}) * FROM ({change.rows(sign)}))" for sign in (-1, 1))
    _, *found = session.rows(
        f"SELECT count(*){counts} FROM {old} AS a JOIN {new} AS b USING ({identifiers(key)})"
    )[0]
    return {name: rows for name, rows in zip(names, found, strict=True) if rows}


def _sample(session: Session, relation: str) -> Sample:
    names = [column.name for column in session.columns(f"FROM {relation}")]
    rows = session.rows(
        f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (FROM {relation} ORDER BY ALL LIMIT {ROWS_SHOWN})"
    )
    return [dict(zip(names, row, strict=True)) for row in rows]
