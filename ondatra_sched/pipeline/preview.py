"""`plan`: builds the edited models and their dependants aside, from the live tables, and compares them."""

import os
import shutil
from contextlib import closing
from dataclasses import dataclass

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.checks.gate import Gate
from ondatra_sched.pipeline.cleanup import orphan_notes
from ondatra_sched.pipeline.edits import reached
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.planner import Planner
from ondatra_sched.pipeline.renames import former_key
from ondatra_sched.pipeline.request import Request
from ondatra_sched.pipeline.state.store import Access, State
from ondatra_sched.pipeline.table_diff import TableDiff, table_diff
from ondatra_sched.pipeline.targets import fed_target
from ondatra_sched.pipeline.update import Progress, Updater
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.releases.deployment import edited_files
from ondatra_sched.runs.console import counted
from ondatra_sched.runs.lock import Lock
from ondatra_sched.runs.queue import reading_turn, wait_for
from ondatra_sched.runs.report import FAILED, SKIP, ModelResult
from ondatra_sched.sources.fetching import fetch_all
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.aside import LIVE


@dataclass
class Preview:
    result: ModelResult
    diff: TableDiff | None = None
    history: str = ""  # what would happen to the history that it keeps


def preview(visit: Visit, request: Request) -> list[Preview]:
    layout, note, edited = visit.layout, visit.observer.note, edited_files(visit.settings)
    with Lock(layout, "plan") as own, closing(visit):
        wait_for(own, note)
        # Its sources keep their scratch files and caches apart from the ticks' too.
        visit.layout = visit.settings.layout = aside = layout.for_plan()
        shutil.rmtree(aside.state_dir, ignore_errors=True)
        layout.make_state_dir()
        os.makedirs(aside.state_dir, 0o700, exist_ok=True)
        with reading_turn(layout, note) as turn, open_workspace(visit, Access.ASIDE) as workspace:
            if os.name == "posix":  # where a tick can leave a reader behind; on Windows it must wait
                turn.release()
            return _build(workspace, request, edited)


def _build(workspace: Workspace, request: Request, edited: set[str]) -> list[Preview]:
    graph, store = workspace.graph, workspace.store
    chosen = graph.select(request.select, request.exclude)
    rechecked = [key for key, m in graph.models.items() if m.checks and _has_new_checks(workspace, m)]
    all_reached = reached(workspace, edited, rechecked)
    models = [model for model in all_reached if model.key in chosen]
    needed = {key for model in models for key in model.needs} - chosen
    if names := [model.name for model in all_reached if model.key in needed]:
        workspace.observer.note(
            f"edits reach {', '.join(names)} too; put + before a name to plan its ancestors"
        )
    updater, previews = Updater(workspace, Planner(workspace), Progress()), []
    live = dict(workspace.catalog.entries)
    keys = {model.key: model.key if model.key in live else former_key(workspace, model) for model in models}
    for model in models:
        updater.take_over(model)
    fetch_all(dict.fromkeys(fetch for m in models for fetch in updater.fetches(m, is_early=bool(m.needs))))
    for model in models:
        key, before = keys[model.key], store.get(model.key)
        if reason := _why_left_out(workspace, model):
            workspace.unbound.add(model.key)
            previews.append(Preview(ModelResult(model.name, SKIP, reason)))
            continue
        fetch_all(dict.fromkeys(updater.fetches(model)))
        found = Preview(updater.update(model).result)
        previews.append(found)
        if model.key in workspace.written:
            _compare(workspace, model, identifier(LIVE, *live[key].name) if key else None, before, found)
    for note in orphan_notes(workspace):
        workspace.observer.note(note)
    return previews


def _why_left_out(workspace: Workspace, model: Model) -> str:
    """A model cannot be tried on an export that the edit would change, since a plan writes none."""
    for key in model.needs if not model.error else ():
        name = workspace.graph.models[key].name
        if key in workspace.unbound:
            return f"not tried, since {name} was not"
        if key in workspace.written and key in model.export_needs:
            return f"not tried: it reads the export of {name}, and a plan writes no export"
    return ""


def _has_new_checks(workspace: Workspace, model: Model) -> bool:
    try:
        return Gate(workspace, fed_target(model)).is_due(workspace.store.get(model.key))
    except OndatraError:  # its turn will say why
        return True


def _compare(workspace: Workspace, model: Model, live: str | None, before: State, found: Preview) -> None:
    session, result = workspace.session, found.result
    key = model.directives.unique_key
    try:
        workspace.prepare_macros(model.info)
        found.diff = diff = table_diff(session, live, model.table, () if model.kind == "scd2" else key)
        if model.kind == before.kind == "scd2" and live:
            old, new = (f"(FROM {table} WHERE is_current)" for table in (live, model.table))
            diff.columns_changed = table_diff(session, old, new, key).columns_changed
            diff.columns_changed.pop("valid_from", None)
    except OndatraError as error:
        if result.action != FAILED:
            result.warnings += (f"it cannot be compared with the live table: {error.message}",)
        return
    finally:
        session.drop_scratch(keep=workspace.change_log.relations)
    result.inserted, result.deleted, result.size = diff.inserted, diff.deleted, None
    if model.kind in HISTORY_KINDS and live:
        gained = diff.rows_after - diff.rows_before
        changes = {
            "append": f"gain {counted(gained, 'row')}",
            "merge": f"gain {counted(gained, 'key')}, and {counted(diff.deleted, 'row')} would change",
            "scd2": f"gain {counted(gained, 'version')}, and {counted(diff.deleted, 'version')} would end",
        }
        found.history = (
            f"its history would {changes[model.kind]}"
            if gained or diff.deleted
            else "its history would stay as it is"
        )
