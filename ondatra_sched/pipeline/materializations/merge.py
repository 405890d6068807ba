"""Materializes `merge`, which keeps the latest row for each key."""

from collections.abc import Sequence

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.history import write_history
from ondatra_sched.pipeline.materializations.history_kind import Edit, HistoryKind
from ondatra_sched.pipeline.materializations.keys import (
    matching,
    refuse_held_repeats,
    same_key,
    same_row,
    unmatched,
)
from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult

# Under this share of the table, setting aside the rows with the new keys beats reading it twice.
_SMALL_SHARE = 0.25


def write(job: Write) -> WriteResult:
    return write_history(Merge, job)


class Merge(HistoryKind):
    def gains_column(self, key: Sequence[Column], others: Sequence[Column]) -> None:
        return None  # the whole row is replaced

    def edit(self, aligned: AlignedBatch) -> Edit:
        session, held, on_key = self.session, aligned.table, same_key(aligned.key)
        if self.batch.is_rekeyed:
            refuse_held_repeats(aligned, held)
        if aligned.touched or self.batch.source_rows < aligned.held_rows * _SMALL_SHARE:
            held, _ = session.scratch(f"FROM {matching(held, aligned.rows, on_key)}")
        new, _ = session.scratch(
            f"FROM {unmatched(aligned.rows, held, same_row(aligned.key, aligned.given))}"
        )
        replaced, _ = session.scratch(f"FROM {matching(held, new, on_key)}")
        refuse_held_repeats(aligned, replaced)
        return Edit([aligned.padded(new)], replaced, on_key)
