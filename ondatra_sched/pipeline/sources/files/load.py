"""Keeps the table of a row-wise SELECT over one scan equal to its files."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from ondatra_sched.pipeline.sources.files.fileset import FileSet
from ondatra_sched.pipeline.sources.files.provenance import LOST, Provenance
from ondatra_sched.pipeline.sources.files.reader import FILE_INDEX
from ondatra_sched.pipeline.written import Written
from ondatra_sched.warehouse.changes import (
    SIGN,
    Change,
    NotIncremental,
    delete_rows,
    is_too_large,
    net,
    too_large,
)
from ondatra_sched.warehouse.fingerprint import Fingerprint, fingerprint, row_hash
from ondatra_sched.warehouse.session import Column, Session

Query = Callable[[str, str | None], str]

# Below this, finding out that a change is too large costs less than starting the program.
_CHEAP_BYTES = 4 << 20
# Reading files again and matching their rows is wasted if they turn out to differ throughout.
_LARGEST_SHARE_READ_AGAIN = 0.15


def load_all(session: Session, table: str, files: FileSet, query: Query) -> Written:
    notes = files.reader.notes
    # The subquery that adds each row's file would hide Parquet's virtual columns.
    if files.reader.schema() is None or re.search(r"(?i)\bfile_(row_number|index)\b", query("_", None)):
        rows = session.value(f"CREATE OR REPLACE TABLE {table} AS {query(files.relation(), None)}")
        columns = session.columns(table)
        files.provenance = None
        return Written(columns, fingerprint(session, table, columns), rows, 0, notes=notes)
    session.run(f"CREATE OR REPLACE TABLE {table} AS {query(files.relation(indexed=True), FILE_INDEX)}")
    columns = session.columns(table)[:-1]
    row_id = "0" if _hides_row_id(columns) else "rowid"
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
    return Written(columns, total, total.rows, 0, notes=notes)


def load_change(
    session: Session, table: str, columns: Sequence[Column], rows: int, files: FileSet, query: Query
) -> Change:
    held, delta = files.provenance_before, files.delta()
    if held is None or sum(length for _, length in held.runs) != rows:
        raise NotIncremental("it is not known which rows came from which file")
    stale_rows = held.rows_of(delta.stale)
    if delta.bytes_to_read + delta.bytes_stale > _CHEAP_BYTES:
        if delta.bytes_read_again > _LARGEST_SHARE_READ_AGAIN * delta.bytes_before:
            raise NotIncremental("the files that changed hold too large a share of its rows")
        growth = rows * (delta.bytes_to_read - delta.bytes_stale) // max(delta.bytes_before, 1)
        if is_too_large(max(growth, 0), max(-growth, 0), rows):
            raise too_large()

    nothing = f"SELECT *, 0 AS {FILE_INDEX} FROM {table} LIMIT 0"
    arriving, count = session.scratch(
        query(files.read(delta.pieces), FILE_INDEX) if delta.pieces else nothing
    )
    if session.columns(arriving)[:-1] != list(columns):
        raise NotIncremental("its columns changed")
    old, spans = (
        _old_rows(session, table, columns, held, delta.stale, delta.moved) if delta.stale else ("", {})
    )
    leaving, deleted = "", 0
    if stale_rows:
        arriving, count, leaving, deleted = _without_common_rows(session, columns, old, arriving)
    if is_too_large(count, deleted, rows):
        raise too_large()

    digests = [0] * len(files.reader.files)
    for was, index in delta.moved.items():
        digests[index] = held.digests[was]
    added = session.rows(
        f"SELECT {FILE_INDEX}, count(*), sum({row_hash(columns)}) FROM {arriving} GROUP BY 1 ORDER BY 1"
    )
    for index, _, digest in added:
        digests[index] += digest
    inserted, shortened = f"SELECT * EXCLUDE ({FILE_INDEX}) FROM {arriving}", {}
    if deleted:
        for run, index, length, digest in session.rows(
            f"SELECT run, {FILE_INDEX}, count(*), sum(h) FROM {leaving} GROUP BY 1, 2"
        ):
            shortened[run] = length
            if index != LOST:
                digests[index] -= digest
        within = f"rowid BETWEEN {min(spans.values())[0]} AND {max(spans.values())[1]}"
        removed = f"FROM {table} WHERE {within} AND rowid IN (SELECT row_id FROM {leaving})"
        # Netted again, since a row may have moved from one file to another.
        change = net(session, columns, [inserted] if count else [], [removed])
        delete_rows(session, table, leaving)
    else:
        signed, _ = session.scratch(f"SELECT *, 1::TINYINT AS {SIGN} FROM ({inserted})")
        change = Change(signed, columns, count, 0, sum(digest for _, _, digest in added))
    if count:
        order = f" ORDER BY {FILE_INDEX}" if len(added) > 1 else ""
        order += ", rowid" if order and not _hides_row_id(columns) else ""
        session.run(f"INSERT INTO {table} {inserted}{order}")
    runs = held.after(delta.moved, shortened, [(index, length) for index, length, _ in added])
    files.provenance = Provenance(runs, digests)
    return change


def _hides_row_id(columns: Sequence[Column]) -> bool:
    return any(column.name.lower() == "rowid" for column in columns)


def _old_rows(
    session: Session,
    table: str,
    columns: Sequence[Column],
    held: Provenance,
    stale: set[int],
    moved: dict[int, int],
) -> tuple[str, dict[int, tuple[int, int]]]:
    """A temporary table of the rows of the stale files: `row_id`, `run`, the hash `h` and the file's new index."""
    if _hides_row_id(columns):
        raise NotIncremental("a column named rowid")
    spans = held.row_ids(session, table, stale)
    old, found = "", {}
    if spans:
        runs = ", ".join(
            f"({run}, {held.runs[run][0]}, {moved.get(held.runs[run][0], LOST)}, {first}, {last})"
            for run, (first, last) in spans.items()
        )
        wanted = f"SELECT unnest(range(first, last + 1)) AS row_id, run, was, {FILE_INDEX} FROM (VALUES {runs}) AS _(run, was, {FILE_INDEX}, first, last)"
        ranges = " UNION ALL ".join(
            f"SELECT rowid AS row_id, {row_hash(columns)} AS h FROM {table} WHERE rowid BETWEEN {first} AND {last}"
            for first, last in _fewer(sorted(spans.values()))
        )
        old, _ = session.scratch(f"FROM ({ranges}) JOIN ({wanted}) USING (row_id)")
        found = dict(session.rows(f"SELECT was, sum(h) FROM {old} GROUP BY 1"))
    if any(found.get(was, 0) != held.digests[was] for was in stale):
        raise NotIncremental("the old rows of a file could not be traced")
    return old, spans


def _fewer(spans: list[tuple[int, int]], most: int = 8) -> list[tuple[int, int]]:
    """A few ranges that cover the spans, parted at the widest gaps: each is a scan of its own."""
    widest = sorted(range(1, len(spans)), key=lambda at: spans[at - 1][1] - spans[at][0])[: most - 1]
    cuts = [0, *sorted(widest), len(spans)]
    return [(spans[start][0], spans[end - 1][1]) for start, end in pairwise(cuts)]


def _without_common_rows(
    session: Session, columns: Sequence[Column], old: str, new: str
) -> tuple[str, int, str, int]:
    """The rows that a file has gained and those that it has lost, each with their number."""
    hashed = row_hash(columns, "_new")
    surplus, _ = session.scratch(
        f"SELECT f, h, sum(sign) AS n FROM (SELECT {FILE_INDEX} AS f, {hashed} AS h, 1 AS sign FROM {new} AS _new "
        f"UNION ALL SELECT {FILE_INDEX}, h, -1 FROM {old}) GROUP BY 1, 2 HAVING n <> 0"
    )
    gained = session.scratch(
        f"SELECT _new.* FROM {new} AS _new JOIN {surplus} AS _more ON _more.f = _new.{FILE_INDEX} "
        f"AND _more.h = {hashed} AND _more.n > 0 QUALIFY row_number() OVER (PARTITION BY _more.f, _more.h) <= _more.n"
    )
    lost = session.scratch(
        f"SELECT _old.* FROM {old} AS _old JOIN {surplus} AS _less ON f = {FILE_INDEX} AND _less.h = _old.h "
        "AND n < 0 QUALIFY row_number() OVER (PARTITION BY f, _old.h ORDER BY row_id DESC) <= -n"
    )
    return *gained, *lost
