"""Commits small models together, since a commit costs a tiny table as much as its query does.

If anything goes wrong in a group, all of it is rolled back and each model has its turn alone. So a failure
still costs only its own model.
"""

from collections import deque
from typing import Any

from ondatra_sched.pipeline.incremental.costs import Costs, stopwatch
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.update import Progress, Updater
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.warehouse.session import OutOfTime, QueryError

MOST_ROWS = 20_000  # in a small model and its inputs
_QUICK_SECONDS = 0.03
_COMMIT_AFTER_SECONDS = 0.25
_GIVE_UP_SECONDS = 0.5  # a model that turns out slow must not keep the others from their commit


class _Spoiled(Exception):
    """A statement failed, or a model gave up half way, so the transaction cannot be committed."""


def update_together(
    workspace: Workspace, updater: Updater, progress: Progress, waiting: deque[Model]
) -> bool:
    """Take small models from the front. Return False, with all as it was, if they cannot be committed."""
    session, store, elapsed = workspace.session, workspace.store, stopwatch(workspace.session)
    memories: list[dict[str, Any]] = [
        store.states,
        workspace.change_log.steps,
        progress.outcomes,
        progress.executed,
    ]
    before, taken = [dict(memory) for memory in memories], []
    try:
        with store.saving_together(), session.within(_GIVE_UP_SECONDS, elapsed):
            while waiting and elapsed() < _COMMIT_AFTER_SECONDS and is_small(workspace, waiting[0]):
                taken.append(waiting.popleft())
                updater.update(taken[-1])
                if session.is_spoiled:
                    raise _Spoiled
    except (_Spoiled, OutOfTime, QueryError):
        for memory, was in zip(memories, before, strict=True):
            memory.clear()
            memory.update(was)
        workspace.catalog.read()
        waiting.extendleft(reversed(taken))
        return False
    for model in taken:
        workspace.observer.finished(progress.outcomes[model.key].result)
    return True


def is_small(workspace: Workspace, model: Model) -> bool:
    """How much a file or a view holds is not known before it is read."""
    state = workspace.store.get(model.key)
    return (
        model.is_plain_query
        and state.rows + sum(workspace.store.get(key).rows for key in model.tables) <= MOST_ROWS
        and all(workspace.store.get(key).kind not in ("", "view") for key in model.tables)
        and Costs.of(state).build_seconds < _QUICK_SECONDS
    )
