"""Keeps the table of a row-wise SELECT over one scan equal to its files."""

import re
from collections.abc import Callable, Sequence

from ondatra_sched.sources.files.fileset import Delta, FileSet
from ondatra_sched.sources.files.matching import (
    Staged,
    hides_row_id,
    old_rows,
    opens_alike,
    without_common_rows,
)
from ondatra_sched.sources.files.provenance import LOST, Provenance
from ondatra_sched.sources.formats.reader import FILE_INDEX
from ondatra_sched.warehouse.changes import (
    SIGN,
    Change,
    TooCostly,
    Unsupported,
    delete_rows,
    is_too_large,
    net,
    too_large,
)
from ondatra_sched.warehouse.fingerprint import Fingerprint, fingerprint, row_hash
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult

Query = Callable[[str, str | None], str]

# Below this, finding out that a change is too large costs less than starting the program.
_CHEAP_BYTES = 2 << 20
# Reading files again and matching their rows is wasted if they turn out to differ throughout.
_LARGEST_SHARE_READ_AGAIN = 0.22
# Up to here that is risked for any share, if the first rows are much the same.
_LARGEST_PROBED_BYTES = 64 << 20


def load_all(session: Session, table: str, files: FileSet, query: Query) -> WriteResult:
    # The subquery that adds each row's file would hide Parquet's virtual columns.
    if files.reader.schema() is None or re.search(r"(?i)\bfile_(row_number|index)\b", query("_", None)):
        rows = session.value(f"CREATE OR REPLACE TABLE {table} AS {query(files.relation(), None)}")
        columns = session.columns(table)
        files.provenance = None
        return WriteResult(
            columns, fingerprint(session, table, columns), rows, 0, notes=[*files.reader.notes.values()]
        )
    session.run(f"CREATE OR REPLACE TABLE {table} AS {query(files.relation(indexed=True), FILE_INDEX)}")
    columns = session.columns(table)[:-1]
    row_id = "0" if hides_row_id(columns) else "rowid"
    found = session.rows(
        f"SELECT {FILE_INDEX}, count(*), sum({row_hash(columns)}), max({row_id}) - min({row_id}) + 1 "
        f"FROM {table} GROUP BY 1 ORDER BY min({row_id})"
    )
    session.run(f"ALTER TABLE {table} DROP COLUMN {FILE_INDEX}")
    digests = [0] * len(files.reader.files)
    for index, _, digest, _ in found:
        digests[index] = digest
    # With preserve_insertion_order off, the files' rows may be interleaved.
    is_ordered = all(rows == span for _, rows, _, span in found)
    files.provenance = Provenance(
        [(index if is_ordered else LOST, rows) for index, rows, _, _ in found], digests
    )
    total = Fingerprint(sum(row[1] for row in found), sum(digests))
    return WriteResult(columns, total, total.rows, 0, notes=[*files.reader.notes.values()])


def load_change(
    session: Session, table: str, columns: Sequence[Column], rows: int, files: FileSet, query: Query
) -> Change:
    held, delta = files.provenance_before, files.delta()
    if held is None or sum(length for _, length in held.runs) != rows:
        raise Unsupported("it is not known which rows came from which file")
    if _needs_probe(delta, rows):
        largest = max(delta.pieces, key=lambda piece: piece.size)
        probe, was = query(files.read([largest], indexed=False), None), largest.file.was
        if was is None or not opens_alike(session, table, columns, held, was, probe):
            raise too_large()
    nothing = f"SELECT *, 0 AS {FILE_INDEX} FROM {table} LIMIT 0"
    new = Staged(*session.scratch(query(files.read(delta.pieces), FILE_INDEX) if delta.pieces else nothing))
    if session.columns(new.name)[:-1] != list(columns):
        raise Unsupported("its columns changed")
    if old := old_rows(session, table, columns, held, delta.stale, delta.moved):
        new, old = without_common_rows(session, columns, old, new, rows)
    if is_too_large(new.rows, old.rows if old else 0, rows):
        raise too_large()

    totals = f"{FILE_INDEX}, count(*), sum({row_hash(columns)})"
    added = session.rows(f"SELECT {totals} FROM {new.name} GROUP BY 1 ORDER BY 1")
    inserted, removed = f"SELECT * EXCLUDE ({FILE_INDEX}) FROM {new.name}", []
    if old and old.rows:
        removed = session.rows(f"SELECT {FILE_INDEX}, count(*), sum(h), run FROM {old.name} GROUP BY 1, 4")
        deleted = f"FROM {table} WHERE rowid IN (SELECT row_id FROM {old.name})"
        # Netted again, since a row may have moved from one file to another.
        change = net(session, columns, [inserted] if new.rows else [], [deleted])
        delete_rows(session, table, old.name)
    else:
        signed, _ = session.scratch(f"SELECT *, 1::TINYINT AS {SIGN} FROM ({inserted})")
        change = Change(signed, columns, new.rows, 0, sum(digest for _, _, digest in added))
    if new.rows:
        in_file_order = f" ORDER BY {FILE_INDEX}{'' if hides_row_id(columns) else ', rowid'}"
        session.run(f"INSERT INTO {table} {inserted}{in_file_order if len(added) > 1 else ''}")
    files.provenance = held.after(len(files.reader.files), delta.moved, removed, added)
    return change


def _needs_probe(delta: Delta, rows: int) -> bool:
    """Tell by bytes alone whether to sample the change first. Raise if it is plainly too large."""
    to_read = sum(piece.size for piece in delta.pieces)
    if to_read + delta.bytes_stale <= _CHEAP_BYTES:
        return False
    growth = rows * (to_read - delta.bytes_stale) // max(delta.bytes_before, 1)
    if is_too_large(max(growth, 0), max(-growth, 0), rows):
        raise too_large()
    is_much = min(to_read, delta.bytes_stale) > _LARGEST_SHARE_READ_AGAIN * delta.bytes_before
    if is_much and to_read > _LARGEST_PROBED_BYTES:
        raise TooCostly("the files that changed hold too large a share of its rows")
    return is_much
