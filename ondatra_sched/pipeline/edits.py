"""Finds the models that an edit reaches."""

from collections.abc import Iterable

from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.recipe import authored, recipe_of
from ondatra_sched.pipeline.targets import fed_target
from ondatra_sched.pipeline.workspace import Workspace


def reached(workspace: Workspace, changed_files: set[str], also: Iterable[str] = ()) -> list[Model]:
    """Return the models that differ from what built their tables, those of `also`, and their dependants."""
    models = workspace.graph.models
    paths = {model.path for model in models.values()}
    has_new_module = any(path.lower().endswith(".py") and path not in paths for path in changed_files)
    has_new_config = any(path.startswith("config/") for path in changed_files)
    keys = set(also)
    for key, model in models.items():
        if (
            _is_edited(workspace, model)
            or (model.is_python and has_new_module)
            or (has_new_config and _reads_what_config_makes(workspace, model))
            or keys.intersection(model.needs)
        ):
            keys.add(key)
    return [model for key, model in models.items() if key in keys]


def _reads_what_config_makes(workspace: Workspace, model: Model) -> bool:
    """Tell whether it reads a table that `config/` may fill or attach, of which its recipe says nothing."""
    models = workspace.graph.models
    keys = (workspace.catalog.resolve(path, models) for path in model.info.tables)
    return any(key is None or (workspace.config.may_write and key not in models) for key in keys)


def _is_edited(workspace: Workspace, model: Model) -> bool:
    state, now = workspace.store.get(model.key), recipe_of(workspace, fed_target(model))
    has_new_key = model.kind in HISTORY_KINDS and state.unique_key != list(model.directives.unique_key)
    return (
        bool(model.error)
        or state.kind != model.kind
        or has_new_key
        or authored(state.recipe) != authored(now)
        or any(state.recipe.get(part, now[part]) != now[part] for part in ("settings", "zone"))
    )
