"""Finds what other clients did to the warehouse's tables."""

from dataclasses import replace

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.state.store import CHANGED, DROPPED, FOREIGN, OUTDATED, UNBUILT, State, Store
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.changes import quick_fingerprint
from ondatra_sched.warehouse.fingerprint import was_taken_without_tags
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.write_result import measure


def audit(session: Session, catalog: Catalog, store: Store) -> None:
    """Bring every state in line with its table. What it finds is saved, as only some models may run."""
    comments = catalog.comments() if store.states else {}
    for key, state in list(store.states.items()):
        entry = catalog.entries.get(key)
        if state.kind == UNBUILT:
            continue
        if entry and state.comments != comments.get(key, {}):  # which a rebuild is to keep
            store.save(key, state := replace(state, comments=comments.get(key, {})))
        if state.kind == FOREIGN and (not entry or entry.is_view):
            store.remove(key)
        elif not entry or entry.is_view != (state.kind == "view"):
            if state.damage != DROPPED:
                store.save(key, replace(state, damage=DROPPED))
        elif entry.is_view:
            if state.memory.get("ddl") != digest(entry.ddl) and state.damage != CHANGED:
                store.save(key, replace(state, damage=CHANGED, version=digest(entry.ddl)))
        else:
            found = measure(session, entry.table)
            if found != state.held and was_taken_without_tags(
                session, entry.table, found.columns, state.held.fingerprint
            ):
                store.save(key, state := replace(state, digest=found.fingerprint.digest))
            was_gone = state.damage in (DROPPED, OUTDATED)
            if was_gone and state.has_cursor and found != state.held:
                store.save(key, replace(state, damage=OUTDATED))
            elif found != state.held or was_gone or not _has_its_stages(session, catalog, state):
                changed = replace(state, damage="" if state.kind == FOREIGN else CHANGED, checked="")
                changed.hold(found)
                store.save(key, changed)


def _has_its_stages(session: Session, catalog: Catalog, state: State) -> bool:
    return all(
        key in catalog.entries and [*quick_fingerprint(session, catalog.entries[key].table)] == fingerprint
        for key, fingerprint in state.incremental.get("stages", {}).items()
    )


def follow(session: Session, catalog: Catalog, store: Store, key: str) -> State:
    """Start to follow a table that another client made."""
    state = State(FOREIGN)
    state.hold(measure(session, catalog.entries[key].table))
    store.save(key, state)
    return state
