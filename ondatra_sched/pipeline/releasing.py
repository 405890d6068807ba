"""Chooses the release that a run of the pipeline uses."""

import os
from collections.abc import Callable

from ondatra_sched.pipeline.models.graph import Graph
from ondatra_sched.pipeline.request import Request
from ondatra_sched.pipeline.savepoints import require_savepoint
from ondatra_sched.pipeline.state.store import Access, Store
from ondatra_sched.pipeline.workspace import Visit, open_workspace
from ondatra_sched.releases.deployment import Live, deploying
from ondatra_sched.releases.store import Release
from ondatra_sched.warehouse.opening import open_warehouse


def use_release(visit: Visit, request: Request) -> Live:
    """From here on, the visit reads code from that release."""
    if request.reset or request.adopt:  # a run that is refused for a wrong name must release nothing
        with open_workspace(visit, Access.DRY) as workspace:
            chosen_keys(workspace.graph, request)
    with deploying(visit.settings, visit.watch) as deployment:
        if request.rollback:
            live = deployment.roll_back(lambda release: None if request.force else _check(visit, release))
        elif request.by_os:
            live = deployment.for_tick()
        else:
            live = deployment.for_typed_run(
                request.force, None if request.is_whole else lambda: _runs(visit, request)
            )
    visit.read_code_from(live.folder)
    visit.watch.release, visit.watch.is_for_ticks = live.told_as, live.differs
    live.tell(visit.observer)
    return live


def chosen_keys(graph: Graph, request: Request) -> set[str]:
    named = {graph.find(name).key for name in (*request.reset, *request.adopt)}
    return graph.select([*request.select, *named] if request.select else (), request.exclude)


def _runs(visit: Visit, request: Request) -> Callable[[str], bool]:
    """Return a test of whether a file is among those that the chosen models are made from."""
    with open_workspace(visit, Access.DRY) as workspace:
        models = workspace.graph.models
        chosen = [models[key] for key in chosen_keys(workspace.graph, request)]
    paths, own = {model.path for model in models.values()}, {model.path for model in chosen}
    names = {name.lower().rpartition(".")[2] for model in chosen for name in model.directives.was}
    has_python = any(model.is_python for model in chosen)

    def runs(path: str) -> bool:
        if path in paths:
            return path in own
        stem, ending = os.path.splitext(path.lower())
        is_former = (
            path.startswith("models/") and "__".join(stem.split("/")[2:] or stem.split("/")[1:]) in names
        )
        is_module = ending == ".py" and (not path.startswith("models/") or "/_" in path)
        return path.startswith("config/") or is_former or (has_python and is_module)

    return runs


def _check(visit: Visit, release: Release) -> None:
    """With no `config/`, which may be what the release broke."""
    if os.path.exists(visit.database):
        with open_warehouse(visit.database, write=False, note=visit.observer.note) as session:
            require_savepoint(Store(session, Access.DRY, "", visit.environment), release)
