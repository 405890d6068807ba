"""The ways to bring one table up to date, cheapest first.

Each module has `prepare`, which returns JSON for a block that it suits and else None, and `apply`, which
changes the table. `apply` returns None, having written nothing, to leave this change to the next one.
"""

from ondatra_sched.pipeline.incremental.strategies import (
    delta,
    merge_aggregates,
    merge_first_rows,
    merge_top_rows,
    recompute_groups,
    skip_unreached,
)

STRATEGIES = {
    "delta": delta,
    "merge aggregates": merge_aggregates,
    "merge first rows": merge_first_rows,
    "merge top rows": merge_top_rows,
    "recompute groups": recompute_groups,
    "skip unreached": skip_unreached,
}
