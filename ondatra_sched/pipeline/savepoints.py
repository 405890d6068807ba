"""Keeps the history that an edit reaches as it was before the release, and puts it back on a rollback.

A release's savepoint is one state, which holds those of its tables, and a copy of each table.
"""

import time
from dataclasses import asdict, replace
from itertools import takewhile

from ondatra_sched.digest import digest
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.pipeline.edits import reached
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.renames import former_key
from ondatra_sched.pipeline.state.store import DROPPED, FOREIGN, State, Store
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.releases.deployment import Live
from ondatra_sched.releases.store import Release
from ondatra_sched.runs.console import counted
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA

KEPT_RELEASES = 5
KEPT_DAYS = 14

_PREFIX = f"{ENGINE_SCHEMA}.savepoint "


def follow_release(workspace: Workspace, live: Live) -> None:
    """Undo the releases that were rolled back, and save what this one may change. Call it first."""
    store = workspace.store
    for token in reversed(live.undone):
        if _PREFIX + token in store.states:
            _restore(workspace, _PREFIX + token)
    kinds = {*(m.kind for m in workspace.graph.models.values()), *(s.kind for s in store.states.values())}
    # A job's tick, or a broken config/, may have left several releases that the warehouse has not seen.
    unseen = list(takewhile(lambda each: _PREFIX + each.token not in store.states, reversed(live.releases)))
    if unseen and kinds.intersection(HISTORY_KINDS):
        _save(workspace, unseen[0], {path for release in unseen for path in release.changed})
    _expire(workspace)


def savepoint_keys(store: Store) -> list[str]:
    """Return them oldest first."""
    keys = [key for key in store.states if key.startswith(_PREFIX)]
    return sorted(keys, key=lambda key: store.get(key).changed_at)


def require_savepoint(store: Store, release: Release) -> None:
    if names := store.get(_PREFIX + release.token).memory.get("expired"):
        raise OndatraError(
            f"{', '.join(names)} cannot go back to before release {release.number}: "
            f"that is kept for {KEPT_RELEASES} releases and {KEPT_DAYS} days.",
            "Add --force to go back to the earlier code alone.",
            WRONG_USAGE,
        )


def _save(workspace: Workspace, release: Release, changed: set[str]) -> None:
    store, entries, own = workspace.store, workspace.catalog.entries, _PREFIX + release.token
    tables = {}
    for model in reached(workspace, changed):
        for key in filter(None, (model.key, former_key(workspace, model))):
            state = store.get(key)
            if {state.kind, model.kind}.intersection(HISTORY_KINDS) and state.damage != DROPPED:
                is_table = key in entries and not entries[key].is_view
                kept = asdict(replace(state, exported={}, incremental={}, sources=state.script))
                tables[key] = {"table": entries[key].name if is_table else None, "state": kept}
    saved = State(changed_at=workspace.started, memory={"number": release.number, "tables": tables})
    with store.saving(own, saved):
        for key, kept in tables.items():
            if kept["table"]:
                workspace.session.run(
                    f"CREATE OR REPLACE TABLE {_copy(own, key)} AS FROM {entries[key].table}"
                )


def _restore(workspace: Workspace, own: str) -> None:
    """All in one transaction. The tables then catch up from their sources, as after any other change."""
    session, store, catalog = workspace.session, workspace.store, workspace.catalog
    saved, notes = store.get(own).memory, []
    store.require_writing()
    with session.transaction():
        for key, kept in saved.get("tables", {}).items():
            now, state, copy = store.get(key), State(**kept["state"]), _copy(own, key)
            if now.kind in HISTORY_KINDS or (now.kind not in ("", FOREIGN) and state.kind in HISTORY_KINDS):
                if key in catalog.entries and now.kind in HISTORY_KINDS:
                    notes += _keep_removed_rows(
                        workspace, key, copy if kept["table"] else "", saved["number"]
                    )
                catalog.drop(key)
            elif now.kind or key in catalog.entries or not state.kind:
                session.run(f"DROP TABLE IF EXISTS {copy}")  # the release never came to write it
                continue
            if kept["table"]:
                session.run(f"CREATE TABLE {catalog.table(*kept['table'])} AS FROM {copy}; DROP TABLE {copy}")
                catalog.comment(catalog.table(*kept["table"]), False, state.comments, state.columns)
            is_ours = kept["table"] and state.kind not in ("", FOREIGN)
            store.save(key, replace(state, exported=now.exported)) if is_ours else store.remove(key)
        store.remove(own)
    catalog.read()
    for note in notes:
        workspace.observer.note(note)


def _keep_removed_rows(workspace: Workspace, key: str, copy: str, number: int) -> list[str]:
    session, catalog = workspace.session, workspace.catalog
    entry = catalog.entries[key]
    is_alike = copy and session.columns(copy) == session.columns(entry.table)
    rows = f"FROM {entry.table} EXCEPT ALL FROM {copy}" if is_alike else f"FROM {entry.table}"
    schema, name = entry.name[0], catalog.free_name(entry.name[0], f"{entry.name[1]}__rolled_back_{number}")
    if count := session.value(f"CREATE TABLE {catalog.table(schema, name)} AS {rows}"):
        return [
            f"{key} went back to before release {number}; {schema}.{name} keeps the {counted(count, 'row')} "
            "that it lost"
        ]
    session.run(f"DROP TABLE {catalog.table(schema, name)}")
    return []


def _expire(workspace: Workspace) -> None:
    """Drop old copies, but remember that they were there, so that a rollback can refuse."""
    store, keys = workspace.store, savepoint_keys(workspace.store)
    for place, own in enumerate(reversed(keys)):
        saved = store.get(own)
        ends = saved.changed_at + KEPT_DAYS * 86400 if place < KEPT_RELEASES else 0
        if (tables := saved.memory.get("tables")) and ends > time.time():
            workspace.watch.expire(ends)
        elif tables:
            expired = [key for key, kept in tables.items() if kept["table"]]
            with store.saving(own, replace(saved, memory={"expired": expired})):
                for key in expired:
                    workspace.session.run(f"DROP TABLE IF EXISTS {_copy(own, key)}")
        elif place >= 4 * KEPT_RELEASES:
            store.remove(own)


def _copy(own: str, key: str) -> str:
    return identifier(ENGINE_SCHEMA, f"saved {digest(own, key)}")
