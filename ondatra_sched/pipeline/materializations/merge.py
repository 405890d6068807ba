"""`merge`: the latest row for each key."""

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch, Edit
from ondatra_sched.pipeline.materializations.keys import (
    matching,
    refuse_held_repeats,
    same_key,
    same_row,
    unmatched,
)

# Under this share of the table, setting aside the rows with the new keys beats reading it twice.
_SMALL_SHARE = 0.25


def merge(aligned: AlignedBatch) -> Edit:
    session, held, on_key = aligned.session, aligned.table, same_key(aligned.key)
    if aligned.touched or aligned.batch.source_rows < aligned.held_rows * _SMALL_SHARE:
        held, _ = session.scratch(f"FROM {matching(held, aligned.rows, on_key)}")
    new, _ = session.scratch(f"FROM {unmatched(aligned.rows, held, same_row(aligned.key, aligned.given))}")
    replaced, _ = session.scratch(f"FROM {matching(held, new, on_key)}")
    refuse_held_repeats(aligned, replaced)
    return Edit([aligned.padded(new)], replaced, on_key)
