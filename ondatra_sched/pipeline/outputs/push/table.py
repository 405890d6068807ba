"""Brings a target's table to a model's version, in one transaction."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.outputs.push.column_types import converted, portable, widened
from ondatra_sched.pipeline.outputs.push.rows import compare, write_change
from ondatra_sched.pipeline.outputs.push.target import HeldTable, Record, Rows, Target
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import Change, net
from ondatra_sched.warehouse.session import Column


class ModelTable(NamedTuple):
    """What is to be pushed."""

    relation: str
    columns: Sequence[Column]
    record: Record  # as the target is to have it afterwards
    change_since: Callable[[str], Change | None]


def push_table(target: Target, model: ModelTable, last: Record | None, *, distrust: bool) -> list[Column]:
    """Write what differs, and return the columns that were widened.

    `last` is the target's record. With `distrust`, the rows are compared whatever it says.
    """
    held, new = target.held(), model.record
    if not held:
        columns = [Column(name, target.stored_type(portable(kind))) for name, kind in model.columns]
        rows = _as_stored(target, model, columns, f"FROM {model.relation}")
        target.save(new._replace(version=""))  # where CREATE commits by itself, a kill must not disown it
        target.create(rows, new.key)
        target.mark()
        target.save(new)
        return []
    columns = _stored_columns(target, model, held, last)
    key = _spelt_as_held(new.key, columns)
    added = [column for column in columns if column.name not in dict(held.columns)]
    wider = [column for column in columns if column not in held.columns and column not in added]
    # A key that the table had before it was adopted is not ours to change.
    drops_key = bool(last and held.key and held.key != key and held.key == last.key)
    new = new._replace(columns=[column.name for column in columns[: len(model.columns)]], key=key)
    is_known = bool(last and held.is_marked and last.owner == new.owner and not distrust)
    if added or wider or drops_key or not is_known:
        is_known = False
        # Where the steps below commit by themselves, this says that the rows are yet to follow.
        names = [column.name for column in columns]
        target.save(new._replace(version="", columns=names, key=held.key if drops_key else key))
        target.mark()
        if drops_key:
            target.set_key(())
        target.add_columns(added)
        if wider:
            _widen(target, wider)
    start = last.version if last and is_known and last.columns == new.columns else ""
    if start and last and target.is_empty() != (last.rows == 0):
        start = ""
    _write_rows(target, model, columns, key, start, by_key=held.key == key)
    if new != last or not is_known:
        target.save(new)
    if key and (drops_key or not held.key):
        target.set_key(key)
    return wider


def difference_from(target: Target, model: ModelTable, held: HeldTable) -> Change | str:
    """Return the change that would make the target equal to the model, or why there is none."""
    columns = _stored_columns(target, model, held, None)
    if unfit := [column.name for column in columns if column not in held.columns]:
        return f"its column {unfit[0]} is missing, or too narrow"
    rows = _as_stored(target, model, columns, f"FROM {model.relation}")
    return compare(target, rows) or "it holds a value of the wrong type"


def _widen(target: Target, columns: list[Column]) -> None:
    """Give columns new types. A database that refuses an old value seldom says in which column."""
    try:
        target.widen(columns)
    except target.connection.Error as error:
        reason = str(error.args[-1]).partition("\n")[0]
        raise OndatraError(
            f"cannot change its columns to {', '.join(target.definitions(columns))}: {reason}.",
            "If a value that it holds does not fit, empty the table, and the next run fills it again.",
        ) from None


def _write_rows(
    target: Target, model: ModelTable, columns: list[Column], key: list[str], start: str, *, by_key: bool
) -> None:
    """Try the known change, then a comparison, then all the rows. Each mends what the last one left."""
    session = target.session
    rows = _as_stored(target, model, columns, f"FROM {model.relation}")
    if start == model.record.version:
        return
    if known := start and model.change_since(start):
        # Netted again, since values that differ in the model may be stored alike.
        added, removed = (_as_stored(target, model, columns, known.rows(sign)).query for sign in (1, -1))
        change = net(session, columns, [added], [removed])
        if write_change(target, change, rows, key if by_key else ()):
            return
    if (found := compare(target, rows)) and write_change(target, found, rows, key if by_key else ()):
        return
    target.delete("1 = 1")
    target.load(target.table, rows)


def _stored_columns(target: Target, model: ModelTable, held: HeldTable, last: Record | None) -> list[Column]:
    """Return the model's columns as the table is to have them, and then those that the model has lost."""
    spelt = {column.name.lower(): column for column in held.columns}
    columns = []
    for name, kind in model.columns:
        wanted = target.stored_type(portable(kind))
        found = spelt.pop(name.lower(), Column(name, wanted))
        if not found.type:
            raise OndatraError(
                f"its column {found.name} has a type that a push does not write.",
                f"Change it to {target.declared_type(wanted)}, or leave it out of the model.",
            )
        columns.append(Column(found.name, widened(found.type, wanted)))
    return columns + [
        column for column in spelt.values() if last and column.name in last.columns and column.type
    ]


def _spelt_as_held(key: Sequence[str], columns: Sequence[Column]) -> list[str]:
    spelt = {column.name.lower(): column.name for column in columns}
    return [spelt[name.lower()] for name in key]


def _as_stored(target: Target, model: ModelTable, columns: Sequence[Column], query: str) -> Rows:
    """Convert rows of the model to the table's columns. A column that the model has lost is NULL."""
    values = [
        target.stored_value(converted(source, column.type), column)
        for source, column in zip(model.columns, columns, strict=False)
    ]
    values += [f"NULL::{column.type}" for column in columns[len(values) :]]
    named = (f"{value} AS {identifier(column.name)}" for value, column in zip(values, columns, strict=True))
    return Rows(f"SELECT {', '.join(named)} FROM ({query})", columns)
