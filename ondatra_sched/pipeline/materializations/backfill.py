"""Fills in a new column for the rows already held, so that they do not look like other rows."""

from collections.abc import Sequence

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.history_kind import HistoryKind
from ondatra_sched.pipeline.materializations.keys import without
from ondatra_sched.pipeline.materializations.pairing import Pairing
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Column


def fill_by_key(kind: HistoryKind, aligned: AlignedBatch, fresh: Sequence[Column]) -> int:
    """Fill in the rows whose keys the batch has. Return the number that got a value."""
    if not (same := kind.gains_column(aligned.key, without(aligned.given, fresh))):
        return 0
    names = [identifier(column.name) for column in fresh]
    gains = " OR ".join(f"(a.{name} IS NULL AND b.{name} IS NOT NULL)" for name in names)
    values = ", ".join(f"{name} = coalesce(a.{name}, b.{name})" for name in names)
    update = f"UPDATE {aligned.table} AS a SET {values} FROM {aligned.rows} AS b WHERE {same} AND ({gains})"
    return int(aligned.session.value(update))


def fill_by_values(
    kind: HistoryKind, aligned: AlignedBatch, added: Sequence[Column], returned: Sequence[Column]
) -> int:
    """Pair held rows with the batch's on their other columns. Return the number of pairs.

    A column that has `returned` is NULL only in the rows from while it was away.
    """
    pairing, fresh, count = Pairing(aligned, kind.is_current), [*added, *returned], 0
    if others := without(aligned.given, added):
        count += pairing.match(row_hash(others))
    if returned and (others := without(aligned.given, fresh)):
        blank = " AND ".join(f"{identifier(name)} IS NULL" for name, _ in returned)
        count += pairing.match(row_hash(others), condition=blank)
    pairing.rewrite({name: f"coalesce(a.{identifier(name)}, b.{identifier(name)})" for name, _ in fresh})
    return count
