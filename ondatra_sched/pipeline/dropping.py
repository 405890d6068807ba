"""Drops tables that no model maintains or reads."""

from collections.abc import Callable, Sequence

from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.pipeline.state.store import Access
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.releases.deployment import scheduled_folder
from ondatra_sched.runs.console import counted
from ondatra_sched.runs.lock import Lock, warehouse_lock
from ondatra_sched.runs.queue import reading_turn, wait_for
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA


def drop_tables(visit: Visit, names: Sequence[str], ask: Callable[[str], bool]) -> list[str]:
    """Return their keys. `ask` is put a question before rows are lost for good, while no lock is held."""
    layout, note = visit.layout, visit.observer.note
    with reading_turn(layout, note), open_workspace(visit, Access.DRY) as workspace:
        keys = list(dict.fromkeys(_unused(workspace, name, "") for name in names))
        kept = [f"{key} ({counted(rows, 'row')})" for key in keys if (rows := _rows_at_stake(workspace, key))]
    if kept:
        message = f"No model can make the rows of {', '.join(kept)} again."
        if not ask(f"{message} Discard them?"):
            raise OndatraError(f"{message} Nothing was dropped.", "To discard them, add --yes.")
    with warehouse_lock(layout) as lock, Lock(layout, f"{lock.name}.turn") as turn:
        wait_for(turn, note)
        wait_for(lock, note)
        visit.read_code_from(scheduled_folder(visit.settings))
        with open_workspace(visit, Access.WRITE) as workspace, workspace.session.transaction():
            for key in keys:
                workspace.catalog.drop(_unused(workspace, key, " in the current release"))
                workspace.store.remove(key)
    return keys


def _rows_at_stake(workspace: Workspace, key: str) -> int:
    """Count the rows of a table with history, or of one that no model built, as a rollback leaves."""
    entry = workspace.catalog.entries[key]
    if entry.is_view or workspace.store.get(key).kind == "table":
        return 0
    return int(workspace.session.value(f"SELECT count(*) FROM {entry.table}"))


def _unused(workspace: Workspace, name: str, where: str) -> str:
    models = workspace.graph.models
    known = [key for key in {*workspace.catalog.entries, *models} if not key.startswith(f"{ENGINE_SCHEMA}.")]
    found = [key for key in known if key == name.lower()] or [
        key for key in known if key.endswith(f".{name.lower()}")
    ]
    if len(found) != 1:
        message = f"{name} could be {' or '.join(sorted(found))}." if found else f"There is no table {name}."
        hint = "Give its schema too." if found else nearest_hint(name, sorted(known), "tables")
        raise OndatraError(message, hint, WRONG_USAGE)
    (key,) = found
    then = "and release that first" if where else "first"
    if key in models:
        raise OndatraError(
            f"{key} is maintained by {models[key].path}{where}.", f"Remove that file {then}.", WRONG_USAGE
        )
    for model in models.values():
        if key in (*model.tables, *model.check_tables):
            raise OndatraError(
                f"{key} is read by {model.path}{where}.", f"Edit that model {then}.", WRONG_USAGE
            )
    return key
