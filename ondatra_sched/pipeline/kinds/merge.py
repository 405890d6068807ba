"""`merge`: the latest row for each key."""

from ondatra_sched.pipeline.kinds.arrival import Arrival, Edit
from ondatra_sched.pipeline.kinds.keys import matching, refuse_held_repeats, same_key, same_row, unmatched

# Under this share of the table, setting aside the rows with the new keys beats reading it twice.
_SMALL_SHARE = 0.25


def merge(arrival: Arrival) -> Edit:
    session, held, on_key = arrival.session, arrival.table, same_key(arrival.key)
    if arrival.touched or arrival.incoming.source_rows < arrival.held_rows * _SMALL_SHARE:
        held, _ = session.scratch(f"FROM {matching(held, arrival.rows, on_key)}")
    new, _ = session.scratch(f"FROM {unmatched(arrival.rows, held, same_row(arrival.key, arrival.given))}")
    replaced, _ = session.scratch(f"FROM {matching(held, new, on_key)}")
    refuse_held_repeats(arrival, replaced)
    return Edit([arrival.padded(new)], replaced, on_key)
