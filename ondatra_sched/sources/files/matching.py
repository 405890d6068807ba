"""Finds the old rows of files that were rewritten or removed, and matches them with the new ones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ondatra_sched.sources.files.provenance import LOST, Provenance
from ondatra_sched.sources.formats.reader import FILE_INDEX
from ondatra_sched.warehouse.buckets import differing_buckets, in_buckets
from ondatra_sched.warehouse.changes import Unsupported, is_too_large, too_large
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Column, Session

_MOST_MATCHED_OUTRIGHT = 32_768
_MOST_CHANGED_ROWS = 4096
_MOST_SCANS = 8
_PROBED_ROWS = 5000
# Past this many rows, matching pays only if buckets rule most of them out, and so only for few changes.
_MOST_MATCHED_ROWS = 400_000


class Staged(NamedTuple):
    """Names a temporary table, and counts its rows."""

    name: str
    rows: int


def hides_row_id(columns: Sequence[Column]) -> bool:
    return any(column.name.lower() == "rowid" for column in columns)


def old_rows(
    session: Session,
    table: str,
    columns: Sequence[Column],
    held: Provenance,
    stale: set[int],
    moved: dict[int, int],
) -> Staged | None:
    """Stage each row of the stale files: its `row_id`, `run`, hash `h`, and its file's new index."""
    if stale and hides_row_id(columns):
        raise Unsupported("a column named rowid")
    old, digests = None, dict[int, int]()
    if spans := held.row_ids(session, table, stale):
        owners = {run: held.runs[run][0] for run in spans}
        runs = ", ".join(str((run, was, moved.get(was, LOST), *spans[run])) for run, was in owners.items())
        wanted = (
            f"SELECT unnest(range(low, high + 1)) AS row_id, run, was, {FILE_INDEX} "
            f"FROM (VALUES {runs}) AS _(run, was, {FILE_INDEX}, low, high)"
        )
        hashed = f"SELECT rowid AS row_id, {row_hash(columns)} AS h FROM {table}"
        scans = (f"{hashed} WHERE rowid BETWEEN {low} AND {high}" for low, high in _cover([*spans.values()]))
        old = Staged(*session.scratch(f"FROM ({' UNION ALL '.join(scans)}) JOIN ({wanted}) USING (row_id)"))
        digests = dict(session.rows(f"SELECT was, sum(h) FROM {old.name} GROUP BY 1"))
    if any(digests.get(was, 0) != held.digests[was] for was in stale):
        raise Unsupported("the old rows of a file could not be traced")
    return old


def opens_alike(
    session: Session, table: str, columns: Sequence[Column], held: Provenance, was: int, new: str
) -> bool:
    """Tell whether a rewritten file, which the query `new` reads, begins with nearly the same rows."""
    spans = held.row_ids(session, table, [was])
    if not spans or hides_row_id(columns):
        return False
    low, hashed = min(spans.values())[0], row_hash(columns)
    old = f"SELECT {hashed} FROM {table} WHERE rowid BETWEEN {low} AND {low + 2 * _PROBED_ROWS}"
    first = f"SELECT {hashed} AS h FROM ({new}\n) LIMIT {_PROBED_ROWS}"
    changed: int = session.value(f"SELECT count(*) FROM ({first}) WHERE h NOT IN ({old})")
    rows = sum(length for _, length in held.runs)
    if rows > _MOST_MATCHED_ROWS:
        return changed * rows // _PROBED_ROWS < _MOST_CHANGED_ROWS
    return not is_too_large(changed, changed, min(rows, _PROBED_ROWS))


def _cover(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return a few ranges that cover the rising spans, parted at the widest gaps."""
    widest = sorted(range(1, len(spans)), key=lambda at: spans[at - 1][1] - spans[at][0])[: _MOST_SCANS - 1]
    return [(spans[start][0], spans[end - 1][1]) for start, end in pairwise([0, *sorted(widest), len(spans)])]


def without_common_rows(
    session: Session, columns: Sequence[Column], old: Staged, new: Staged, rows: int
) -> tuple[Staged, Staged]:
    """Return the rows of `new` that their file has gained, and the rows of `old` that theirs has lost."""
    if not new.rows:
        return new, old
    hashed = row_hash(columns, "_new")
    signed = (
        f"(SELECT {FILE_INDEX} AS f, {hashed} AS h, 1 AS sign FROM {new.name} AS _new "
        f"UNION ALL SELECT {FILE_INDEX}, h, -1 FROM {old.name})"
    )
    if old.rows > _MOST_MATCHED_OUTRIGHT:
        both = "xor(h, hash(f))"
        before, after = (f"SELECT {both} FROM {signed} WHERE sign = {sign}" for sign in (-1, 1))
        buckets = differing_buckets(
            session, before, after, rows=old.rows, most_rows=max(rows // 4, _MOST_MATCHED_ROWS)
        )
        if not buckets:
            raise too_large()
        signed = f"(FROM {signed} WHERE {in_buckets(both, buckets)})"
    surplus, _ = session.scratch(f"SELECT f, h, sum(sign) AS n FROM {signed} GROUP BY 1, 2 HAVING n <> 0")
    totals = f"SELECT coalesce(sum(greatest(n, 0)), 0), coalesce(sum(greatest(-n, 0)), 0) FROM {surplus}"
    inserted, deleted = session.rows(totals)[0]
    if is_too_large(inserted, deleted, rows):
        raise too_large()
    gained = session.scratch(
        f"SELECT _new.* FROM {new.name} AS _new JOIN {surplus} AS _more "
        f"ON _more.f = _new.{FILE_INDEX} AND _more.h = {hashed} AND _more.n > 0 "
        "QUALIFY row_number() OVER (PARTITION BY _more.f, _more.h) <= _more.n ORDER BY _new.rowid"
    )
    lost = session.scratch(
        f"SELECT _old.* FROM {old.name} AS _old JOIN {surplus} AS _less "
        f"ON f = {FILE_INDEX} AND _less.h = _old.h AND n < 0 "
        "QUALIFY row_number() OVER (PARTITION BY f, _old.h ORDER BY row_id DESC) <= -n"
    )
    return Staged(*gained), Staged(*lost)
