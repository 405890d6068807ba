"""Runs the pipeline, in rounds: the warehouse is open during a round, and sources are fetched between two."""

import os
from collections import deque
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

from ondatra_sched.pipeline.cleanup import clean_up, orphan_notes
from ondatra_sched.pipeline.group_commit import is_small, update_together
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.parallel import Parallel
from ondatra_sched.pipeline.planner import Planner, idle_reason, outside_targets
from ondatra_sched.pipeline.releasing import chosen_keys, use_release
from ondatra_sched.pipeline.request import Request
from ondatra_sched.pipeline.savepoints import follow_release, savepoint_keys
from ondatra_sched.pipeline.state.store import Access, MustWrite
from ondatra_sched.pipeline.update import Progress, Updater
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.project.layout import Layout
from ondatra_sched.releases.deployment import Live
from ondatra_sched.runs.lock import Lock
from ondatra_sched.runs.queue import wait_for
from ondatra_sched.runs.report import ModelResult, Observer
from ondatra_sched.sources.source import Fetch

# It is there if the last run had sources to fetch. The next then begins by only reading the warehouse.
_FETCHES_FILE = "fetches"


def run_pipeline(
    layout: Layout, database: str, request: Request, observer: Observer, lock: Lock | None = None
) -> list[ModelResult]:
    """`lock` is the warehouse's, which the caller holds. It is let go while sources are fetched."""
    visit = Visit(layout, database, observer)
    run = _Run(visit, request, None if request.dry_run else use_release(visit, request))
    has_fetched = os.path.exists(layout.state_file(_FETCHES_FILE))
    access = Access.DRY if request.dry_run else Access.READ if has_fetched else Access.WRITE
    with closing(run.visit):
        while True:
            try:
                with open_workspace(run.visit, access) as workspace:
                    fetches = run.round(workspace)
            except MustWrite:
                access = Access.WRITE
                continue
            if not fetches:
                break
            access = Access.WRITE if _fetch(fetches, observer, lock) else Access.READ
    return run.finish()


def _fetch(fetches: list[Fetch], observer: Observer, lock: Lock | None) -> bool:
    from ondatra_sched.sources.fetching import fetch_all

    if lock:
        lock.release()
    observer.fetching(len(set(fetches)))
    has_changes = fetch_all(dict.fromkeys(fetches))
    observer.fetching(0)
    if lock:
        wait_for(lock, observer.note)
    return has_changes


class _Run:
    def __init__(self, visit: Visit, request: Request, live: Live | None) -> None:
        self.visit = visit
        self._live = live
        self._request = request
        self._progress = Progress()
        self._outcomes = self._progress.outcomes
        self._models: list[Model] = []  # all of the project's
        self._outside: set[str] = set()  # the keys of those that may have to be fetched
        self._skips: list[tuple[str, str, tuple[str, ...]]] = []
        self._notes: list[str] = []

    def round(self, workspace: Workspace) -> list[Fetch]:
        """Give every model that can have it its turn. Return the fetches that the others wait for."""
        graph, request, observer = workspace.graph, self._request, self.visit.observer
        workspace.is_full = request.full
        workspace.reset = {graph.find(name).key for name in request.reset}
        workspace.adopted = {graph.find(name).key for name in request.adopt}
        chosen = chosen_keys(graph, request)
        waiting = {key: m for key, m in graph.models.items() if key in chosen and key not in self._outcomes}
        if not self._models:
            observer.planned([model.name for model in waiting.values()])
        self._models = list(graph.models.values())
        self._outside = outside = {model.key for model in self._models if outside_targets(model)}
        workspace.audit()
        planner = Planner(workspace)
        updater = Updater(workspace, planner, self._progress)
        if self._live:
            follow_release(workspace, self._live)
        for model in waiting.values():
            if model.directives.was or model.key in workspace.adopted:
                updater.take_over(model)

        def fetches_of(model: Model) -> list[Fetch]:
            if workspace.is_dry or model.key not in outside:
                return []
            # What it fetches may be made from a model's rows, or be that model's export.
            first = {*model.export_needs, *(model.tables if model.is_python else [])}
            return updater.fetches(model, is_early=not first.isdisjoint(waiting))

        # All at once where they can be, so that the tables of one database are from one moment.
        if fetches := [fetch for model in waiting.values() for fetch in fetches_of(model)]:
            return fetches
        if workspace.config.may_write:
            workspace.store.require_writing()
        # A model that may have to be fetched is asked only when all before it have had their turns.
        for _, models in groupby(list(waiting.values()), lambda model: model.key in outside and model.key):
            ready: deque[Model] = deque()
            for model in models:
                if waiting.keys().isdisjoint(model.needs):
                    fetches += (late := fetches_of(model))
                    ready += [] if late else [waiting.pop(model.key)]
            self._update_all(workspace, updater, Parallel(workspace, planner, self._progress, ready), ready)
        if workspace.access is Access.WRITE:
            clean_up(workspace, [*self._progress.executed, *savepoint_keys(workspace.store)])
        self._skips = [
            (model.name, str(idle_reason(model)), tuple(workspace.store.get(model.key).warnings))
            for model in self._models
        ]
        self._notes = orphan_notes(workspace)
        return fetches

    def _update_all(
        self, workspace: Workspace, updater: Updater, parallel: Parallel, waiting: deque[Model]
    ) -> None:
        """Give each model its turn: in a group, beside others, or alone."""
        may_group = workspace.access is Access.WRITE and not workspace.config.waiting
        while waiting:
            if may_group and len(waiting) > 1 and is_small(workspace, waiting[0]):
                may_group = update_together(workspace, updater, self._progress, waiting)
            elif not parallel.update():
                workspace.observer.finished(updater.update(waiting.popleft()).result)

    def finish(self) -> list[ModelResult]:
        """With the warehouse closed, save what the next tick needs in order to be idle."""
        visit, outcomes = self.visit, self._outcomes
        for note in self._notes:
            visit.observer.note(note)
        if not self._request.dry_run:
            for model in self._models:
                visit.watch.expire(outcomes[model.key].due_at if model.key in outcomes else 0)
            visit.watch.save(self._skips, self._notes)
            marker = Path(visit.layout.state_file(_FETCHES_FILE))
            with suppress(OSError):
                marker.touch() if self._outside else marker.unlink()
        return [outcomes[model.key].result for model in self._models if model.key in outcomes]
