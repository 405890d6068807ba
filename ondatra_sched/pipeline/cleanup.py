"""The end of a run: drops bookkeeping that nothing needs, and names the tables that no model keeps."""

import os
from collections.abc import Iterable

from ondatra_sched.pipeline.models.directives import KINDS
from ondatra_sched.pipeline.outputs.delivery import versions_to_catch_up_from
from ondatra_sched.pipeline.state.store import DROPPED
from ondatra_sched.pipeline.targets import COPY_PREFIX, STAGE_PREFIX, query_target, stage_key
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.remote.mirror import MIRRORS
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA


def orphans(workspace: Workspace) -> list[str]:
    """Return the tables whose model file is gone. They stay, with their state, in case it comes back."""
    return sorted(
        key
        for key, state in workspace.store.states.items()
        if state.kind in KINDS
        and state.damage != DROPPED
        and key not in workspace.graph.models
        and not key.startswith(f"{ENGINE_SCHEMA}.")
    )


def orphan_notes(workspace: Workspace) -> list[str]:
    return [
        f"{key} is no longer maintained: its model is gone, and its table stays" for key in orphans(workspace)
    ]


def clean_up(workspace: Workspace, in_use: Iterable[str]) -> None:
    store, models = workspace.store, workspace.graph.models
    holders = {*models, *(query_target(model).key for model in models.values())}
    holders |= {key for model in models.values() for key in store.get(model.key).inputs}
    left = orphans(workspace)
    readers = holders | {key for key in left if store.get(key).kind == "view"}
    needed = {*readers, *left, *in_use, *(key for reader in readers for key in store.get(reader).inputs)}
    needed |= {key for model in models.values() for key in model.check_tables}
    dependants = (key for key in holders if key in models or key.startswith(f"{ENGINE_SCHEMA}."))
    versions_read = [version for key in dependants for version in store.get(key).inputs.items()]
    workspace.change_log.keep_only([*versions_read, *versions_to_catch_up_from(workspace)])
    for key in store.states.keys() - needed:
        with workspace.session.transaction():
            if key.startswith(f"{ENGINE_SCHEMA}."):
                workspace.catalog.drop(key)
            for other in workspace.catalog.entries if key.startswith(COPY_PREFIX) else ():
                if other.startswith(f"{key} "):  # what its source keeps beside a copy
                    workspace.catalog.drop(other)
            store.remove(key)
    _drop_unread_mirrors(workspace)
    stages = {stage_key(key, n) for key, state in store.states.items() for n in range(len(state.stages))}
    for key in workspace.catalog.entries.keys() - stages:
        if key.startswith(STAGE_PREFIX):
            workspace.catalog.drop(key)


def _drop_unread_mirrors(workspace: Workspace) -> None:
    models = workspace.graph.models.values()
    # What a broken model reads is not known, and may be slow to fetch again.
    if os.path.isdir(workspace.layout.state_file(MIRRORS)) and not any(model.error for model in models):
        from ondatra_sched.sources.remote.source import drop_unread_mirrors

        drop_unread_mirrors(workspace.context, (read.scan for model in models for read in model.info.reads))
