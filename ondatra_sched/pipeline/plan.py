"""What is to be done with one target, and why."""

from dataclasses import dataclass

from ondatra_sched.pipeline.inputs import Inputs
from ondatra_sched.pipeline.reasons import Reason
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import Target


@dataclass(frozen=True)
class Plan:
    target: Target
    action: str  # SKIP, INCREMENTAL or REBUILD
    reason: Reason
    inputs: Inputs
    before: State  # empty where a target that is fed starts afresh
    after: State  # as far as it is known before any row is written
    changed: frozenset[object] = frozenset()  # the keys of the tables, and the scans, that have changed
