"""The DAG as data, for showing it."""

from contextlib import suppress
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import sources
from ondatra_sched.pipeline.incremental.shaping import inputs_of, shape_of
from ondatra_sched.pipeline.incremental.stages import Stager
from ondatra_sched.pipeline.inputs import Inputs
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import Access, State
from ondatra_sched.pipeline.targets import fed_target, query_target
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.report import Observer
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.session import QueryError


class Overview(NamedTuple):
    name: str
    kind: str
    path: str
    needs: list[str]
    not_incremental: str  # why, or empty if it can be maintained


def overview(layout: Layout, database: str, observer: Observer) -> list[Overview]:
    with open_workspace(Visit(layout, database, observer), Access.DRY) as workspace:
        models = workspace.graph.models
        return [
            Overview(
                model.name,
                model.kind,
                model.path,
                [models[key].name for key in model.needs],
                _why_not(workspace, model),
            )
            for model in models.values()
        ]


def _why_not(workspace: Workspace, model: Model) -> str:
    if model.error:
        return model.error.message.splitlines()[0]
    if model.is_python:
        return "a Python source" if model.kind == "table" else ""
    target = query_target(model)
    try:
        shape = shape_of(workspace, target)
        if sources(shape.root) <= workspace.catalog.entries.keys():  # its keys show once its inputs are built
            inputs = inputs_of(workspace, target, Inputs(workspace, fed_target(model), State()), shape)
            with suppress(QueryError):
                Stager(shape, Scopes(inputs), target.stage_table, rows=0)
    except NotIncremental as refusal:
        return str(refusal)
    return ""
