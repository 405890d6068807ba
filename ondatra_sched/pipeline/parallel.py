"""Updates independent models side by side, since most statements of a change keep only one core busy."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.group_commit import is_small
from ondatra_sched.pipeline.incremental.costs import Costs
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.planner import Planner
from ondatra_sched.pipeline.state.store import Access
from ondatra_sched.pipeline.targets import query_target
from ondatra_sched.pipeline.update import Progress, Updater
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.runs.report import REBUILD, SKIP
from ondatra_sched.warehouse.session import QueryError
from ondatra_sched.warehouse.workers import Worker, Workers, shared

_MOST_WORKERS = 4
_LOOK_AHEAD = 128  # models
# A build over a larger table keeps every core busy, and two at once would only take more memory.
_LARGEST_INPUT = 5_000_000
# The space of replaced rows is used again only after a checkpoint, for which the workers have to stop.
_CHECKPOINT_AFTER_SECONDS = 10


class Parallel:
    """Takes models from among the `waiting`, which are in an order in which they could run one by one."""

    def __init__(
        self, workspace: Workspace, planner: Planner, progress: Progress, waiting: deque[Model]
    ) -> None:
        self._workspace = workspace
        self._planner = planner
        self._progress = progress
        self._waiting = waiting
        self._keys = {model.key for model in waiting}
        self._plans: dict[str, Plan | None] = {}  # None for a model that has to run alone
        self._running: set[str] = set()
        self._is_off = False

    def update(self) -> bool:
        """Update all that can be, if the first and another have work. Return whether any was."""
        workspace, waiting, count = self._workspace, self._waiting, len(self._waiting)
        if not (self._may_have_workers() and (first := self._plan(waiting[0])) and first.action != SKIP):
            return False
        if sum(plan.action != SKIP for plan in self._ready()) < 2:
            return False
        if not (workers := self._open_workers()):
            self._is_off = True
            return False
        deadline = time.monotonic() + _CHECKPOINT_AFTER_SECONDS
        workers.run(lambda session: self._work(session, deadline))
        if waiting and time.monotonic() > deadline:
            workspace.session.run("CHECKPOINT")
        return len(waiting) < count

    def _may_have_workers(self) -> bool:
        """Of all that `config/` may do to a session, only its macros and views can be done to another."""
        workspace, config = self._workspace, self._workspace.config
        has_more = config.settings or config.queries or config.may_write or config.has_remote_access
        is_off = self._is_off or has_more or config.waiting or workspace.catalog.temporary
        return workspace.access is Access.WRITE and not is_off

    def _open_workers(self) -> Workers | None:
        session, statements = self._workspace.session, self._workspace.config.statements.values()
        threads = min(session.value("SELECT current_setting('threads')"), _MOST_WORKERS)
        # A definition may not bind now, as when the table under a view has lost a column.
        with suppress(QueryError):
            return Workers(session, threads, [one.sql for one in statements]) if threads > 1 else None
        return None

    def _work(self, session: Worker, deadline: float) -> None:
        workspace = self._workspace.through(session)
        updater = Updater(workspace, Planner(workspace), self._progress)
        while time.monotonic() < deadline:
            session.wait_for(lambda: not self._running or self._ready())
            if not (ready := self._ready()):
                return
            # The slowest goes first, so that it is not left running alone at the end.
            self._update(workspace, updater, max(ready, key=lambda plan: Costs.of(plan.before).build_seconds))

    def _update(self, workspace: Workspace, updater: Updater, plan: Plan) -> None:
        model, progress = plan.target.model, self._progress
        self._waiting.remove(model)
        self._running.add(model.key)
        for key in plan.inputs.tables:
            self._share_change(self._workspace, key)
        outcome = updater.update(model)
        self._share_change(workspace, model.key)
        self._running.remove(model.key)
        if isinstance(error := progress.executed.get(model.key), QueryError) and error.is_from_outside:
            del progress.executed[model.key], progress.outcomes[model.key]
            self._plans[model.key] = None
            self._waiting.appendleft(model)
        else:
            workspace.observer.finished(outcome.result)

    def _share_change(self, maker: Workspace, key: str) -> None:
        """A change is a temporary table, which only the session that made it sees."""
        start, change = maker.change_log.steps.get(key, ("", None))
        if change:
            moved = None
            with suppress(QueryError):  # with no memory for it, its readers are rebuilt
                if self._planner.has_use_for_change(key):
                    moved = replace(change, relation=shared(maker.session, change.relation))
            maker.change_log.record(key, start, moved)
            maker.session.drop_scratch(keep=maker.change_log.relations)

    def _is_awaited(self, key: str) -> bool:
        return key in self._running or (key in self._keys and key not in self._progress.outcomes)

    def _ready(self) -> list[Plan]:
        return [plan for model in islice(self._waiting, _LOOK_AHEAD) if (plan := self._plan(model))]

    def _plan(self, model: Model) -> Plan | None:
        """Return the plan of a model that a worker could take now."""
        if model.key not in self._plans:
            if any(map(self._is_awaited, model.needs)):
                return None
            self._plans[model.key] = self._plan_for_worker(model)
        return self._plans[model.key]

    def _plan_for_worker(self, model: Model) -> Plan | None:
        workspace = self._workspace
        if (
            model.error
            or not model.is_plain_query
            or is_small(workspace, model)
            or any(info.always or info.reads for info in (model.info, *model.check_infos))
            or not all(workspace.store.get(key).kind for key in (*model.tables, *model.check_tables))
        ):
            return None
        with suppress(OndatraError), self._planner.plan(query_target(model)) as plan:
            tables = plan.inputs.tables
            is_build = plan.action == REBUILD or any(map(workspace.change_log.was_replaced, tables))
            if not is_build or all(table.state.rows <= _LARGEST_INPUT for table in tables.values()):
                workspace.catalog.make_schema(plan.target.schema)  # two workers would clash over that
                return plan
        return None
