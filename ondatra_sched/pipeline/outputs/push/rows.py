"""Finds how a target's rows differ from a model's, and writes that difference."""

import json
import os
from collections.abc import Sequence

from ondatra_sched.pipeline.outputs.push.column_types import TEXT
from ondatra_sched.pipeline.outputs.push.target import Rows, Target
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.changes import Change, difference, net
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Column, QueryError, Session

_MOST_LISTED = 10_000
_SHORTEST_LINE_LIMIT = 16 << 20


def compare(target: Target, rows: Rows) -> Change | None:
    """Return the change from the target's rows to `rows`, or None if it holds a value of the wrong type."""
    session, path = target.session, os.path.join(target.folder, "rows.jsonl")
    longest = _SHORTEST_LINE_LIMIT
    with open(path, "w", encoding="ascii") as file:
        for batch in target.text_rows(rows.columns):
            longest = max(longest, file.write(f'{{"batch":{json.dumps(batch)}}}\n') + 1)
    values = ", ".join(
        (f"unhex(cells[{number}])" if kind == "BLOB" else f"CAST(cells[{number}] AS {kind})")
        + f" AS {identifier(name)}"
        for number, (name, kind) in enumerate(rows.columns, 1)
    )
    spool = (
        f"read_ndjson({literal(path)}, columns = {{batch: 'VARCHAR[][]'}}, hive_partitioning = false, "
        f"maximum_object_size = {longest})"
    )
    try:
        held, count = session.scratch(f"SELECT {values} FROM (SELECT unnest(batch) AS cells FROM {spool})")
    except QueryError as error:
        if error.kind in ("ConversionException", "InvalidInputException"):
            return None
        raise
    finally:
        os.unlink(path)
    few = difference(session, held, f"({rows.query})", rows.columns, count)
    return few or net(session, rows.columns, [rows.query], [f"FROM {held}"])


def write_change(target: Target, change: Change, rows: Rows, key: Sequence[str]) -> bool:
    """Write a change that leads to `rows`. Return False if the target did not hold what it starts from."""
    return _write_by_key(target, change, key) if key else _write_by_row(target, change, rows)


def _keys(query: str, columns: Sequence[Column], key: Sequence[str]) -> str:
    exact = (
        identifier(name) + ' COLLATE "binary"' * (kind == TEXT) + f" AS {identifier(name)}"
        for name, kind in columns
        if name in key
    )
    return f"SELECT {', '.join(exact)} FROM ({query})"


def _write_by_key(target: Target, change: Change, key: Sequence[str]) -> bool:
    removed, added = (_keys(change.rows(sign), change.columns, key) for sign in (-1, 1))
    gone, count = target.session.scratch(f"({removed}) EXCEPT ({added})")
    key_columns = [column for column in change.columns if column.name in key]
    if count and target.delete_keys(Rows(f"FROM {gone}", key_columns)) != count:
        return False
    updated = change.deleted - count
    expected = (updated, change.inserted - updated)
    return not change.inserted or target.upsert(Rows(change.rows(1), change.columns), key) == expected


def _write_by_row(target: Target, change: Change, rows: Rows) -> bool:
    """Delete every copy of a deleted row and put back those that stay, as nothing tells copies apart."""
    session, added = target.session, change.rows(1)
    if change.deleted:
        hashed = row_hash(rows.columns)
        staying, count = session.scratch(
            f"FROM ({rows.query}) WHERE {hashed} IN (SELECT {hashed} FROM ({change.rows(-1)}))"
        )
        deleted = target.delete_copies(Rows(change.rows(-1), rows.columns), _narrowing(session, change))
        if deleted != change.deleted + count:
            return False
        added += f" UNION ALL FROM {staying}"
    if change.size:
        target.load(target.table, Rows(added, rows.columns))
    return True


def _narrowing(session: Session, change: Change) -> str:
    """Return a condition on an integer column that spares the target from spelling out most of its rows."""
    names = [identifier(name) for name, kind in change.columns if kind in ("INTEGER", "BIGINT")]
    if not names or change.deleted > _MOST_LISTED:
        return "1 = 1"
    lists = session.rows(f"SELECT {', '.join(f'list(DISTINCT {n})' for n in names)} FROM ({change.rows(-1)})")
    usable = [(name, values) for name, values in zip(names, lists[0], strict=True) if None not in values]
    if not usable:
        return "1 = 1"
    name, values = max(usable, key=lambda found: len(found[1]))
    return f"{name} IN ({', '.join(map(str, values))})"
