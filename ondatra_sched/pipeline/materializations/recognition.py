"""Recognises held rows in a batch that reads them otherwise, and gives them the batch's spelling.

After that, each kind can compare rows exactly.
"""

from collections.abc import Mapping, Sequence

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.history_kind import HistoryKind
from ondatra_sched.pipeline.materializations.keys import listed, same_key, unmatched, without
from ondatra_sched.pipeline.materializations.pairing import Pairing
from ondatra_sched.pipeline.materializations.respelling import Respellings, find_respellings
from ondatra_sched.runs.console import counted
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Column

_TWICE = "If they are the same rows, the table would hold them twice."


def recognise(kind: HistoryKind, aligned: AlignedBatch, columns: Sequence[Column]) -> bool:
    """Respell the held rows in `columns`, those that they share with the batch. Tell whether any changed."""
    batch, key = aligned.batch, aligned.key
    if batch.is_stream and not key:
        return False  # every row is new
    found = find_respellings(aligned, columns)
    if aligned.only_grew and not found.changed:
        return False
    changed = _respell_keys(aligned, found) if found.held.keys() & set(key) else 0
    # Without a key, a row may come back long after the change, so all the columns count for good.
    loose = without(found.changed, key) if key else list(found.held)
    if loose and _has_respelled_row(kind, aligned, columns, loose, found):
        pairing = Pairing(aligned, kind.is_current)
        pairing.match(row_hash(columns))
        if count := pairing.match(*(_hash(columns, loose, side) for side in (found.held, found.new))):
            pairing.rewrite({name: f"b.{identifier(name)}" for name, _ in loose})
            changed += count
    if not batch.edited:
        _refuse_doubt(kind, aligned, columns, found.doubtful)
        _refuse_other_rows(kind, aligned, columns)
    return bool(changed)


def _hash(columns: Sequence[Column], loose: Sequence[Column], identities: Mapping[Column, str]) -> str:
    """Return SQL for a row's hash, in which the `loose` columns count by their values alone."""
    exact = without(columns, loose)
    values = [f"md5({identities[column]})" for column in loose]
    return f"hash({', '.join([row_hash(exact) if exact else '0', *values])})"


def _respell_keys(aligned: AlignedBatch, found: Respellings) -> int:
    """Update every version of each held key that the batch spells otherwise."""
    key, loose = aligned.key, [column for column in aligned.key if column in found.held]
    new, count = aligned.session.scratch(
        f"SELECT {listed(key)} FROM {unmatched(aligned.rows, aligned.table, same_key(key))}"
    )
    if not count:
        return 0
    gone = f"(SELECT DISTINCT {listed(key)} FROM {unmatched(aligned.table, aligned.source, same_key(key))})"
    held, new = (
        f"(SELECT DISTINCT ON (_ondatra_h) *, {_hash(key, loose, side)} AS _ondatra_h FROM {keys})"
        for keys, side in ((gone, found.held), (new, found.new))
    )
    values = ", ".join(f"{identifier(name)} = c.{identifier(name)}" for name, _ in loose)
    pairs = f"{held} AS b JOIN {new} AS c USING (_ondatra_h)"
    update = f"UPDATE {aligned.table} AS a SET {values} FROM {pairs} WHERE {same_key(key)}"
    return int(aligned.session.value(update))


def _has_respelled_row(
    kind: HistoryKind,
    aligned: AlignedBatch,
    columns: Sequence[Column],
    loose: Sequence[Column],
    found: Respellings,
) -> bool:
    """Tell whether pairing, which copies the table, may find anything."""
    exact, others = row_hash(columns), _hash(without(columns, loose), (), {})
    new = f"FROM {aligned.source if found.changed else aligned.rows}"
    held = f"FROM {aligned.table} WHERE {kind.is_current} AND {others} IN (SELECT {others} {new})"
    held, new = (
        f"(SELECT DISTINCT {_hash(columns, loose, side)} AS value, {exact} AS spelling {rows})"
        for rows, side in ((held, found.held), (new, found.new))
    )
    pairs = f"FROM {held} AS a JOIN {new} AS b USING (value) WHERE a.spelling <> b.spelling"
    return bool(aligned.session.rows(f"SELECT 1 {pairs} LIMIT 1"))


def _refuse_doubt(
    kind: HistoryKind, aligned: AlignedBatch, columns: Sequence[Column], doubtful: Sequence[Column]
) -> None:
    """Refuse a row that differs from a held one only where a change of reading may be the cause."""
    batch = aligned.batch
    is_at_stake = set(doubtful) & set(_compared(kind, aligned, columns))
    if is_at_stake and (count := _replaced_rows(kind, aligned, columns, without(columns, doubtful))):
        cause = batch.lineage.cause or "its type changed"
        raise OndatraError(
            f"{batch.name}: {counted(count, 'row')} it holds now differ{'s' * (count == 1)} only in "
            f"{', '.join(name for name, _ in doubtful)}, and {cause}. {_TWICE}",
            "Mend the source, or give its reader the `types`, `nullstr`, `decimal_separator` or `quote` that "
            f"read it as before. If the rows really changed, {_way_on(aligned)}. Nothing was written.",
        )


def _refuse_other_rows(kind: HistoryKind, aligned: AlignedBatch, columns: Sequence[Column]) -> None:
    """Refuse to swap rows for others where a reader may have split a file otherwise."""
    batch = aligned.batch
    if batch.lineage.is_upgraded:
        cause = "this version of ondatrasql or DuckDB reads its source otherwise than the last one did"
    elif not columns:
        cause = "its source has none of the columns that it had"
    else:
        return
    if count := _replaced_rows(kind, aligned, without(columns, aligned.rounded), ()):
        raise OndatraError(
            f"{batch.name}: {cause}, and gives other rows in place of {counted(count, 'row')} it holds. "
            f"{_TWICE}",
            "Mend the source, or give its reader the options that read it as before. To add the rows as they "
            f"are now read, {_way_on(aligned)}; then delete the held ones that they replace. If the source "
            f"still has all that you need, `ondatrasql run --reset {batch.name}` starts afresh. "
            "Nothing was written.",
        )


def _compared(kind: HistoryKind, aligned: AlignedBatch, columns: Sequence[Column]) -> Sequence[Column]:
    """Return the columns in which a difference adds a row."""
    return columns if kind.keeps_versions or not aligned.key else aligned.key


def _replaced_rows(
    kind: HistoryKind, aligned: AlignedBatch, columns: Sequence[Column], shared: Sequence[Column]
) -> int:
    """Count the rows that the source gave last time and has swapped for others with the same `shared`."""
    pairing, compared = Pairing(aligned, kind.is_current), _compared(kind, aligned, columns)
    recognised = pairing.match(row_hash(compared)) if compared else 0
    lost = int(aligned.batch.memory.get("rows", aligned.held_rows)) - recognised
    return min(lost, pairing.match(_hash(shared, (), {}))) if lost > 0 else 0


def _way_on(aligned: AlignedBatch) -> str:
    return "edit the query, as by adding WHERE true" if aligned.key else "run it once with WHERE false"
