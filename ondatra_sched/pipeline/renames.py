"""`@was`: moves a table and its state to the model's new name."""

from dataclasses import replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS, KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import query_key
from ondatra_sched.pipeline.workspace import Workspace


def former_key(workspace: Workspace, model: Model) -> str:
    """Return the key of the table that the model still has under a former name, if it has one."""
    store = workspace.store
    for name in map(str.lower, model.directives.was):
        for key in [name] if "." in name else [f"{model.schema.lower()}.{name}", f"main.{name}"]:
            # Once the model has its table, the name is free for another model.
            is_reused = key in workspace.graph.models and (key == model.key or store.get(model.key).kind)
            if key in workspace.catalog.entries and store.get(key).kind in KINDS and not is_reused:
                return key
    return ""


def follow_rename(workspace: Workspace, model: Model) -> list[str]:
    """Return what to tell the user."""
    store, catalog = workspace.store, workspace.catalog
    if not (old := former_key(workspace, model)):
        return []
    if namesake := workspace.graph.models.get(old):
        error = OndatraError(
            f"@was of {model.name} names {old}, which is still a model.",
            "Remove that model's file, or the directive. The name is free once the rename has run.",
        )
        if store.get(old).kind in HISTORY_KINDS:  # or a new model would write into that history
            namesake.error = namesake.error or error
        raise error
    state, notes = store.get(old), [f"renamed from {old}"]
    if (is_taken := model.key in catalog.entries) and state.kind not in HISTORY_KINDS:
        return []
    if is_taken and model.key not in workspace.adopted:
        raise OndatraError(
            f"@was names {old}, which holds history, but {model.name} has a table of its own already.",
            f"To go on from {old}, run `ondatrasql run --adopt {model.name}`, which keeps the other table "
            f"under a new name. To discard it, run `ondatrasql drop {old}`.",
        )
    store.require_writing()
    workspace.step_aside_if_dry()
    catalog.make_schema(model.schema)
    with workspace.session.transaction():
        if is_taken:
            name = catalog.free_name(model.schema, f"{model.table_name}__replaced")
            catalog.move(model.key, model.schema, name)
            notes.append(f"the rows that it had are in {model.schema}.{name}")
        elif (old_query := query_key(old)) in catalog.entries and query_key(model.key) not in catalog.entries:
            _move(workspace, old_query, store.get(old_query), *query_key(model.key).split(".", 1))
            state = replace(state, inputs={query_key(model.key): state.inputs.get(old_query, "")})
        _move(workspace, old, state, model.schema, model.table_name)
    catalog.read()
    return notes


def _move(workspace: Workspace, old: str, state: State, schema: str, name: str) -> None:
    catalog = workspace.catalog
    catalog.move(old, schema, name)
    if state.kind != "view":
        catalog.comment(catalog.table(schema, name), False, state.comments, state.columns)
    # Stages and a view's text belong to the old name, so these are built again.
    recipe = {} if state.stages or state.kind == "view" else state.recipe
    workspace.store.save(f"{schema}.{name}".lower(), replace(state, recipe=recipe, incremental={}))
    workspace.store.remove(old)
