"""Reports a schedule's state, read back from its unit, the scheduler and the history."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ondatra_sched.cron.describe import describe
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.releases.deployment import pending_files
from ondatra_sched.runs.history.reader import JobHistory, Run, job_history, job_names
from ondatra_sched.schedule import health, memory
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.identity import holds
from ondatra_sched.schedule.installed import Installed
from ondatra_sched.schedule.moving import has_moved, try_to_follow
from ondatra_sched.schedule.unit import Entry

Json = dict[str, Any]


def status(layout: Layout, job: str = PIPELINE) -> Json | None:
    installed = Installed(layout)
    notes = []
    if has_moved(installed):
        notes = try_to_follow(layout)
        installed = Installed(layout)
    entry = installed.find(job)
    return entry and report(installed, entry, notes)


def report(installed: Installed, entry: Entry, notes: Sequence[str] = ()) -> Json:
    """Return the status of one unit, as seen from a project's folder."""
    found = _report(installed.backends, entry, installed.entries, installed.layout)
    found["notes"] = [*notes, *(error.message for error in installed.backends.read_errors)]
    if home := installed.other_home():
        found["notes"].append(f"This is the schedule of another clone, {home}.")
    if len({other.backend for other in installed.entries}) > 1:
        fix = health.reinstall_command(entry.unit)
        found["problems"].append(f"The project is scheduled in more than one backend. Run {fix}.")
        found["healthy"] = False
    return found


def list_schedules(note: Callable[[str], object]) -> list[Json]:
    """Return every schedule of this user. `note` is told of each scheduler that could not be read."""
    backends = Backends()
    entries = backends.read()
    if not entries and backends.read_errors:
        raise backends.read_errors[0]
    for error in backends.read_errors:
        note(f"note: {error.message}")
    jobs = [entry for entry in entries if entry.unit.job != WATCHER]
    jobs.sort(key=lambda entry: (entry.unit.root, entry.unit.job != PIPELINE, entry.unit.job))
    return [_report(backends, entry, entries, None) for entry in jobs]


def why_absent(layout: Layout, job: str) -> list[str]:
    """Return advice for a job that has no schedule."""
    advice = []
    if job == PIPELINE:
        advice.append('Install one, as in: ondatrasql schedule "*/5 * * * *"')
    else:
        try:
            load_settings(layout).job(job)
            if memory.mark_of(layout, job) == memory.REMOVED:
                advice.append(f"It was removed; {health.command('schedule resume', job)} brings it back.")
            else:
                advice.append(f"`ondatrasql schedule sync` installs the jobs of {SETTINGS_FILE}.")
        except OndatraError as error:
            advice.append(str(error))
    if scheduled := sorted(Installed(layout).jobs):
        advice.append(f"Scheduled here: {', '.join(scheduled)}. Pick one with --job NAME.")
    return advice


def job_states(layout: Layout) -> list[Json]:
    """Return a row for each job that is scheduled, is in `ondatra.toml` or has ever run."""
    installed = Installed(layout)
    installed.backends.require_all_read()
    try:
        written = {name: job.cron for name, job in load_settings(layout).jobs.items()}
    except OndatraError:  # what is installed still runs, or fails, and that is worth seeing
        written = {}
    rows = []
    for job in dict.fromkeys((PIPELINE, *written, *installed.jobs, *job_names(layout))):
        entry = installed.jobs.get(job)
        row = {"job": job, "backend": None, "cron": written.get(job), "status": "inactive", "next_run": None}
        if entry:
            timing = _timing(installed.backends, entry)
            row |= {
                "backend": entry.backend,
                **{key: timing[key] for key in ("cron", "description", "status", "next_run")},
            }
        history = (
            installed.backends[entry.backend].runs(entry.unit, layout).history()
            if entry
            else job_history(layout, job)
        )
        rows.append(row | _past(installed.backends, history))
    return rows


def _report(backends: Backends, entry: Entry, entries: Sequence[Entry], asked_from: Layout | None) -> Json:
    unit, backend = entry.unit, backends[entry.backend]
    is_gone = bool(unit.root) and not holds(unit.root, unit.project_id, unit.inode)
    home = Layout(unit.root) if unit.root and not is_gone else asked_from
    problems = list(health.unit_problems(entry, backend))
    history = JobHistory()
    try:
        history = backend.runs(unit, home).history()
    except OndatraError as error:
        problems.append(f"{error.message} {error.hint}")
    if is_gone and asked_from:
        fix = health.reinstall_command(unit)
        problems.insert(
            0, f"The project is gone from {unit.root}. To schedule this folder instead, run {fix}."
        )
    elif is_gone:
        problems.insert(
            0,
            f"The project is gone from {unit.root}. If it moved, run `ondatrasql schedule` in it; "
            f"if not, `ondatrasql schedule remove {unit.project_id}`.",
        )
    elif home:
        if not unit.suspended:
            with suppress(OndatraError):  # a history that cannot be read is named above
                problems += health.run_problems(entry, backend, home, history)
        ours = [other for other in entries if other.unit.project_id == unit.project_id]
        problems += health.sync_problems(home, backend, ours)
    return {
        "job": unit.job,
        "project": os.path.basename(unit.root or (home.root if home else "")),
        "project_id": unit.project_id,
        "path": unit.root or None,
        "project_gone": is_gone,
        "backend": entry.backend,
        "unit": backend.label(unit),
        **_timing(backends, entry),
        "healthy": not problems,
        "problems": problems,
        "pending": pending_files(home) if home and not backend.traits.is_remote else [],
        **_past(backends, history),
        "notes": [],
    }


def _timing(backends: Backends, entry: Entry) -> Json:
    unit, backend = entry.unit, backends[entry.backend]
    found = {
        "cron": unit.cron or None,
        "description": None,
        "timezone": unit.timezone or backends.zone.name,
        "guard": False,
        "status": "active" if entry.active else "suspended" if unit.suspended else "inactive",
        "next_run": None,
    }
    try:
        cron, zone, timing = parse_cron(unit.cron), backend.zone_of(unit), backend.timing(unit)
    except OndatraError:  # the unit was edited
        return found
    if entry.active:
        from ondatra_sched.cron.upcoming import upcoming

        found["next_run"] = zone.moment(next(upcoming(cron, backends.now, zone))).isoformat()
    return found | {"description": describe(cron), "timezone": zone.name, "guard": not timing.is_exact}


def _past(backends: Backends, history: JobHistory) -> Json:
    def began(run: Run | None) -> str | None:
        return run and backends.zone.moment(run.started_at.timestamp()).isoformat(timespec="milliseconds")

    return {
        "last_run": began(history.last_run),
        "last_status": history.last_run and history.last_run.status,
        "running_since": began(history.running),
        "run_count": history.run_count,
        "error_count": history.error_count,
        "recent_runs": [{"status": run.status, "seconds": run.seconds} for run in history.recent],
    }
