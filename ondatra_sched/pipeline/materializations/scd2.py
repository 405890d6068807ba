"""`scd2`: every version of each key, with the time that it was valid."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch, Edit
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.keys import matching, same_key, same_row, unmatched
from ondatra_sched.runs.console import counted
from ondatra_sched.warehouse.session import Column, Session

_MOMENT = "TIMESTAMP WITH TIME ZONE"
VALIDITY = [Column("valid_from", _MOMENT), Column("valid_to", _MOMENT), Column("is_current", "BOOLEAN")]


def current_rows(table: str) -> str:
    return f"(FROM {table} WHERE is_current)"


def opened(batch: Batch) -> dict[str, str]:
    """The VALIDITY of a version that starts now."""
    return {"valid_from": _moment(this_moment(batch)), "is_current": "true"}


def this_moment(batch: Batch) -> datetime:
    """Versions stay in order when the clock is set back."""
    last = batch.memory.get("at")
    return max(batch.now, datetime.fromisoformat(last) + timedelta(microseconds=1)) if last else batch.now


def add_versions(aligned: AlignedBatch) -> Edit:
    session, key = aligned.session, aligned.key
    current, unchanged = current_rows(aligned.table), same_row(key, aligned.given)
    if aligned.touched:
        current, _ = session.scratch(f"FROM {matching(current, aligned.touched, same_key(key))}")
    ending, count = session.scratch(f"FROM {unmatched(current, aligned.rows, unchanged)}")
    if count and not aligned.batch.source_rows:
        raise _emptied(aligned.batch, count)
    start = opened(aligned.batch)
    added = [
        f"SELECT * REPLACE ({start['valid_from']} AS valid_to, false AS is_current) FROM {ending}",
        aligned.padded(unmatched(aligned.rows, current, unchanged), **start),
    ]
    # Rows from before the model had this key may lack it.
    on_key = same_key(key, "=" if aligned.touched else "IS NOT DISTINCT FROM")
    return Edit(added, ending, f"{on_key} AND a.is_current")


def adopt(session: Session, batch: Batch, held: Sequence[Column]) -> list[Column]:
    """Makes the rows of another kind first versions. Returns the table's columns."""
    if not (batch.memory.get("versioned") and set(VALIDITY) <= set(held)):
        refuse_reserved_names(batch, held)
        for name, kind in VALIDITY:
            session.run(f"ALTER TABLE {batch.table} ADD COLUMN {name} {kind}")
        held = [*held, *VALIDITY]
    return list(held)


def open_adopted_rows(session: Session, batch: Batch) -> None:
    """Apart from `adopt`, as DuckDB cannot alter a table after updating it in one transaction."""
    last = batch.memory.get("at")
    since = datetime.fromisoformat(last) if last else batch.now
    session.run(
        f"UPDATE {batch.table} SET valid_from = {_moment(since)}, is_current = true WHERE is_current IS NULL"
    )


def refuse_reserved_names(batch: Batch, columns: Sequence[Column]) -> None:
    reserved = {column.name for column in VALIDITY}
    if taken := [column.name for column in columns if column.name.lower() in reserved]:
        raise OndatraError(
            f"{batch.name} has a column {taken[0]}, a name that scd2 needs for its own.",
            "Give the column another name.",
        )


def refuse_lost_validity(batch: Batch, held: Sequence[Column]) -> None:
    if lost := [column for column in VALIDITY if column not in held]:
        raise OndatraError(
            f"{batch.name} no longer has its column {lost[0].name} of type {lost[0].type}.",
            f"Put it back, or discard the history with `ondatrasql run --reset {batch.name}`.",
        )


def _emptied(batch: Batch, count: int) -> OndatraError:
    return OndatraError(
        f"{batch.name}: its source is empty, which would close {counted(count, 'current row')}. "
        "The history is held as it was.",
        "Restore the source. If they have all really gone, close them yourself: "
        f"UPDATE {batch.name} SET valid_to = now(), is_current = false WHERE is_current",
    )


def _moment(moment: datetime) -> str:
    return f"TIMESTAMPTZ '{moment.isoformat()}'"
