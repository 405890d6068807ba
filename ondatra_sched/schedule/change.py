"""Changes a project's units all at once: render, write, activate, read back, or put back what was there."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.stamps import stamp
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.identity import save_id
from ondatra_sched.schedule.installed import Installed
from ondatra_sched.schedule.unit import Entry, Unit


def change(
    installed: Installed,
    backend: Backend,
    put: Sequence[Entry] = (),
    drop: Collection[str] = (),
    *,
    is_typed: bool = False,
) -> list[str]:
    """Put and drop units, and bring the others to this folder and backend. Return notes for the user."""
    layout = installed.layout
    named = {*drop, *(entry.unit.job for entry in put)}
    others = [entry for job, entry in installed.jobs.items() if job not in named and entry.unit.root]
    wanted = [*put, *(_follow(installed, backend, entry) for entry in others)]
    if backend.traits.has_watcher and (put or installed.jobs.keys() - named):
        watcher = installed.unit_for(WATCHER, "", backend)._replace(since=0)
        wanted.append(backend.render(watcher))
    replaced = {*named, WATCHER, *(entry.unit.job for entry in others)}
    held = {(entry.backend, entry.unit.job) for entry in wanted}
    gone = [e for e in installed.entries if e.unit.job in replaced and (e.backend, e.unit.job) not in held]

    # On a branch that lacks the id, a sync that wrote it would keep git from switching back.
    is_install = bool(put) and (is_typed or not installed.entries)
    notes = save_id(layout, installed.project_id) if is_install else []
    try:
        swap(installed.backends, installed.entries, [e for e in wanted if e not in installed.entries], gone)
    except BaseException:
        if notes:
            os.unlink(layout.id_file)
        raise
    if not wanted:
        memory.forget(layout, memory.HOME)
        return notes
    memory.keep(layout, memory.HOME, (layout.root, installed.inode))
    if not installed.entries:  # saves count from now on
        memory.keep(layout, memory.SYNCED, (stamp(layout.settings_file), ""))
    return notes


def swap(backends: Backends, before: Sequence[Entry], put: Sequence[Entry], drop: Sequence[Entry]) -> None:
    """Install the new units before dropping the old, so that the project never has no schedule."""
    tried = []
    try:
        for name in dict.fromkeys(entry.backend for entry in (*put, *drop)):
            tried.append(name)
            backends[name].apply(_on(name, put), [entry.unit for entry in _on(name, drop)])
            _read_back(backends[name], _on(name, put), _on(name, drop))
    except BaseException:
        for name in tried:
            with suppress(OndatraError, OSError):
                _restore(backends[name], _on(name, before), _on(name, (*put, *drop)))
        raise


def _follow(installed: Installed, backend: Backend, entry: Entry) -> Entry:
    unit = entry.unit
    keeps_program = entry.backend == backend.name and not backend.missing_program(unit)
    is_here = (unit.root, unit.inode) == (installed.layout.root, installed.inode)
    if keeps_program and is_here and not installed.is_outdated(entry):
        return entry
    if not installed.carries_on(entry, backend):
        unit = unit._replace(since=int(backend.now), zone="")
    program = unit.program if keeps_program else backend.program()
    moved = backend.render(unit._replace(root=installed.layout.root, inode=installed.inode, program=program))
    return moved._replace(active=entry.active) if entry.backend == backend.name else moved


def _read_back(backend: Backend, put: Sequence[Entry], drop: Sequence[Entry]) -> None:
    found = {entry.unit.job: entry for entry in backend.read([*put, *drop][0].unit.project_id)}
    hint = f"Nothing was changed. See what {backend.name} has logged."
    for entry in put:
        there = found.get(entry.unit.job)
        if not there or there.unit != entry.unit or (entry.active and not there.active):
            raise OndatraError(f"{backend.name} did not activate {backend.label(entry.unit)}.", hint)
    for entry in drop:
        if entry.unit.job in found:
            raise OndatraError(f"{backend.name} still has {backend.label(entry.unit)}.", hint)


def _restore(backend: Backend, before: Sequence[Entry], touched: Sequence[Entry]) -> None:
    units: dict[str, Unit] = {entry.unit.job: entry.unit for entry in touched}
    old = [entry for entry in before if units.pop(entry.unit.job, None)]
    backend.is_restoring = True
    backend.apply(
        [entry if entry.files else backend.render(entry.unit) for entry in old], list(units.values())
    )


def _on(backend: str, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.backend == backend]
