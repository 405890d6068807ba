"""The DAG as data, for showing it."""

from typing import NamedTuple

from ondatra_sched.pipeline.incremental import engine
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.request import Request
from ondatra_sched.pipeline.state.store import Access
from ondatra_sched.pipeline.targets import query_target
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.report import Observer


class Overview(NamedTuple):
    name: str
    kind: str
    path: str
    needs: list[str]
    check_needs: list[str]  # those that only its checks read
    description: str
    not_incremental: str  # why, or empty if it can be maintained


def overview(layout: Layout, database: str, observer: Observer, request: Request) -> list[Overview]:
    with open_workspace(Visit(layout, database, observer), Access.DRY) as workspace:
        models, chosen = workspace.graph.models, workspace.graph.select(request.select, request.exclude)
        return [
            Overview(
                model.name,
                model.kind,
                model.path,
                [models[key].name for key in model.needs],
                [models[key].name for key in workspace.graph.check_edges.get(model.key, ())],
                model.directives.description,
                _why_not(workspace, model),
            )
            for model in models.values()
            if model.key in chosen
        ]


def _why_not(workspace: Workspace, model: Model) -> str:
    if model.error:
        return model.error.message.splitlines()[0]
    if model.is_python:
        return "a Python source" if model.kind == "table" else ""
    return str(engine.why_not(workspace, query_target(model)) or "")
