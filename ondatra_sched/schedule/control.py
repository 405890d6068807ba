"""Suspends, resumes, starts and removes what is installed. Each gives None if the job has no schedule."""

import os
import time

from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.releases.deployment import note_schedule
from ondatra_sched.runs.lock import is_running
from ondatra_sched.runs.queue import has_tick
from ondatra_sched.schedule import health, memory
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.change import change, swap
from ondatra_sched.schedule.identity import holds, is_id
from ondatra_sched.schedule.installed import Installed, changing, file_error
from ondatra_sched.schedule.moving import follow_move
from ondatra_sched.schedule.status import Json, report
from ondatra_sched.schedule.sync import CheckJob, render_job
from ondatra_sched.schedule.unit import Entry, Unit

_HANDOVER_SECONDS = 0.5
_MOST_STARTS = 10


def suspend(layout: Layout, job: str = PIPELINE, force: bool = False) -> Json | None:
    with changing(layout) as installed:
        entry = installed.find(job)
        if not entry:
            return None
        installed.claim(force)
        backend = installed.ready_backend()
        unit = installed.unit_like(_with_cron(entry), backend, suspended=True)
        notes = change(installed, backend, [backend.render(unit)], is_typed=job == PIPELINE)
        memory.keep(layout, memory.MARK + job, memory.SUSPENDED)
        return _report_anew(installed, job, notes)


def resume(layout: Layout, job: str, check_job: CheckJob, force: bool = False) -> Json | None:
    """Resume a schedule. A named job comes back as `ondatra.toml` has it now, even if it was removed."""
    with changing(layout) as installed:
        entry = installed.jobs.get(job) if job != PIPELINE else installed.find(job)
        if job == PIPELINE and not entry:
            return None
        installed.claim(force)
        backend = installed.ready_backend()
        if job == PIPELINE and entry:
            resumed = backend.render(installed.unit_like(_with_cron(entry), backend, suspended=False))
        else:
            settings = load_settings(layout)
            if not backend.traits.is_remote:
                check_job(settings, settings.job(job))
            resumed = render_job(installed, backend, settings.job(job), suspended=False)
        notes = change(installed, backend, [resumed], is_typed=job == PIPELINE)
        memory.forget(layout, memory.MARK + job)
        return _report_anew(installed, job, notes)


def run_now(layout: Layout, job: str = PIPELINE) -> Json | None:
    notes = [note] if (note := follow_move(layout)) else []
    installed = Installed(layout)
    entry = installed.find(job)
    if not entry:
        return None
    unit, backend = entry.unit, installed.backends[entry.backend]
    if home := installed.other_home():
        raise OndatraError(f"This project is scheduled from another clone, {home}.", "Run the command there.")
    if unit.root != layout.root or backend.missing_program(unit):
        fix = f"Run {health.reinstall_command(unit)} first."
        raise OndatraError("The unit names a program or a folder that is gone.", fix)
    if backend.traits.is_remote:
        queued = backend.runs(unit, layout).history().running is not None
        backend.start(unit)
        return {**_named(installed, job), "queued": queued, "notes": notes}
    queued = is_running(layout, job)
    request = memory.REQUEST + job
    try:
        memory.keep(layout, request, time.time())
        # The OS ignores a start while the last process is there, and that may have been about to exit.
        for _ in range(_MOST_STARTS):
            backend.start(unit)
            if backend.traits.starts_every_trigger or _is_taken_up(layout, job):
                break
        else:
            notes.append(f"The run has not begun yet. If it does not, see {backend.name}'s log.")
    except OSError as error:
        raise file_error(error) from error
    except OndatraError:
        memory.forget(layout, request)
        raise
    return {**_named(installed, job), "queued": queued, "notes": notes}


def remove(layout: Layout, job: str = PIPELINE, everything: bool = False, force: bool = False) -> Json | None:
    with changing(layout) as installed:
        if not (installed.find(job) or (everything and installed.entries)):
            return None
        installed.claim(force)
        removed = _drop(installed.backends, installed.entries, None if everything else job)
        for name in removed["removed"]:
            memory.forget(layout, memory.REQUEST + name)
        if not everything and job != PIPELINE:
            memory.keep(layout, memory.MARK + job, memory.REMOVED)
        if not removed["remaining"]:
            memory.forget(layout, memory.HOME)
            note_schedule(layout, is_installed=False)
    return {**removed, "project": layout.name}


def remove_by_id(project_id: str, job: str | None = None, force: bool = False) -> Json | None:
    """Remove one job of a project, or all, from any folder. A project that is still there needs `force`."""
    if not is_id(project_id):
        raise OndatraError(
            f"{project_id!r} is not a project id, which is 8 hex digits.",
            "`ondatrasql schedule list` shows the ids. For a named job, use --job NAME.",
            WRONG_USAGE,
        )
    backends = Backends()
    entries = backends.read(project_id)
    if not entries and backends.read_errors:
        raise backends.read_errors[0]
    if not any(job in (None, entry.unit.job) for entry in entries):
        return None
    for unit in (entry.unit for entry in entries if entry.unit.root):
        if holds(unit.root, project_id, unit.inode):
            if not force:
                hint = "Run `ondatrasql schedule remove` there, or add --force."
                raise OndatraError(f"Project {project_id} is still in {unit.root}.", hint)
            return remove(Layout(unit.root), job or PIPELINE, everything=job is None, force=True)
    try:
        return _drop(backends, entries, job)
    except OSError as error:
        raise file_error(error) from error


def _drop(backends: Backends, entries: list[Entry], job: str | None) -> Json:
    """Remove one job's unit, or all. The watcher goes with the last schedule."""
    jobs = {entry.unit.job for entry in entries} - {WATCHER}
    remaining = jobs - {job} if job else set()
    swap(backends, entries, [], [entry for entry in entries if not remaining or entry.unit.job == job])
    return {
        "project": os.path.basename(entries[0].unit.root) or entries[0].unit.project_id,
        "project_id": entries[0].unit.project_id,
        "removed": sorted(jobs - remaining),
        "remaining": sorted(remaining),
    }


def _is_taken_up(layout: Layout, job: str) -> bool:
    deadline = time.monotonic() + _HANDOVER_SECONDS
    request = memory.path_of(layout, memory.REQUEST + job)  # not opened: Windows could not delete it then
    while os.path.exists(request) and not is_running(layout, job):
        if time.monotonic() > deadline:
            return has_tick(layout, job)  # between retries, say; it looks for requests before it exits
        time.sleep(0.01)
    return True


def _with_cron(entry: Entry) -> Unit:
    if not entry.unit.cron:
        fix = f"Run {health.reinstall_command(entry.unit)}."
        raise OndatraError("The unit was edited, and no longer says what its cron is.", fix)
    return entry.unit


def _named(installed: Installed, job: str) -> Json:
    return {"job": job, "project": installed.layout.name, "project_id": installed.project_id}


def _report_anew(before: Installed, job: str, notes: list[str]) -> Json:
    after = Installed(before.layout, project_id=before.project_id)
    return report(after, after.jobs[job], notes)
