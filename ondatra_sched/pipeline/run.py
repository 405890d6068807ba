"""Runs the pipeline. The caller holds the project's lock."""

from ondatra_sched.pipeline.request import Request
from ondatra_sched.pipeline.upkeep.decide import idle_reason
from ondatra_sched.pipeline.upkeep.tidy import orphans, tidy
from ondatra_sched.pipeline.upkeep.update import Run
from ondatra_sched.pipeline.workspace import open_workspace
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.report import BLOCKED, FAILED, ModelResult, Observer
from ondatra_sched.runs.snapshot import Watch


def run_pipeline(layout: Layout, database: str, request: Request, observer: Observer) -> list[ModelResult]:
    watch = Watch(layout, database)
    with open_workspace(layout, database, watch, write=not request.dry_run, note=observer.note) as workspace:
        graph = workspace.graph
        reset = {graph.find(name).key for name in request.reset}
        chosen = graph.select([*request.select, *request.reset]) if request.select else graph.models
        models = [model for key, model in graph.models.items() if key in chosen]
        observer.planned([model.name for model in models])
        workspace.audit()
        run = Run(workspace, observer, request.full, reset)
        for model in models:
            observer.finished(run.update(model))
        notes = [
            f"{key} is no longer maintained: its model is gone, and its table stays"
            for key in orphans(workspace)
        ]
        for note in notes:
            observer.note(note)
        if not request.dry_run:
            tidy(workspace, run.copies)
    results = list(run.results.values())
    if not request.dry_run:
        if len(models) < len(graph.models) or any(result.action in (FAILED, BLOCKED) for result in results):
            watch.expire()
        skips = [
            (model.name, idle_reason(model), tuple(workspace.store.get(model.key).warnings))
            for model in models
        ]
        watch.save(skips, notes)
    return results
