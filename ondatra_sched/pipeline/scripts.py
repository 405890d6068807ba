"""Describes a Python model, and the tables that it reads, to its source."""

from collections.abc import Iterable

from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.source import Need, Source


def script_source(workspace: Workspace, model: Model, keys: Iterable[str], need: Need) -> Source:
    """Return a Python model's source. `keys` are of the tables that it reads, through views too."""
    from ondatra_sched.sources.python.source import PythonSource, Script

    directives, entries = model.directives, workspace.catalog.entries
    script = Script(
        path=model.path,
        kind=model.kind,
        has_key=bool(directives.unique_key),
        every=directives.every,
        every_seconds=directives.every_seconds,
        grouped=1 if directives.unique_key or directives.checks else 1 / 16 if model.kind == "table" else 0,
        has_reads=bool(directives.reads),
        tables={key: entries[key].table for key in model.tables if key in entries},
        versions={key: workspace.follow(key).version for key in keys},
        patterns=workspace.graph.read_paths(model),
    )
    return PythonSource(script, workspace.context, need)
