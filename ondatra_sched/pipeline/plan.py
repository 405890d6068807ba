"""What is to be done with one target, and why."""

from dataclasses import dataclass, replace

from ondatra_sched.pipeline.inputs import Inputs
from ondatra_sched.pipeline.reasons import Reason
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.runs.report import REBUILD
from ondatra_sched.warehouse.changes import NotIncremental


@dataclass(frozen=True)
class Plan:
    target: Target
    action: str  # SKIP, INCREMENTAL or REBUILD
    reason: Reason
    inputs: Inputs
    before: State  # empty where a target that is fed starts afresh
    after: State  # as far as it is known before any row is written
    changed: frozenset[object] = frozenset()  # the keys of the tables, and the scans, that have changed

    def as_rebuild(self, fallback: NotIncremental | None) -> "Plan":
        """`fallback` is why the change is not applied."""
        return replace(self, action=REBUILD, reason=self.reason._replace(fallback=fallback))
