"""Rewrites turn a block into blocks that give the same rows and are cheaper to maintain.

The first one that applies is taken, and the blocks that it makes go through the list again.
A rewrite returns None, or raises Unsupported, to leave the block alone.
"""

from ondatra_sched.pipeline.incremental.rewrites import (
    decorrelate,
    distinct_on,
    expose_keys,
    set_operations,
    split_aggregates,
    split_limit,
)

REWRITES = (
    set_operations.rewrite,
    distinct_on.rewrite,
    split_limit.rewrite,
    decorrelate.rewrite,
    split_aggregates.rewrite,
    expose_keys.rewrite,
)
