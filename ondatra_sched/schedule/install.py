"""Installs the pipeline's schedule, or shows what would be installed."""

from itertools import islice
from typing import Any

from ondatra_sched.cron.describe import describe
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.zone_names import zone_named
from ondatra_sched.releases.deployment import note_schedule
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.advice import advice
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.change import change
from ondatra_sched.schedule.installed import Installed, changing
from ondatra_sched.schedule.memory import sync_is_due
from ondatra_sched.schedule.status import report
from ondatra_sched.schedule.sync import CheckJob, sync_at_install
from ondatra_sched.schedule.unit import Entry
from ondatra_sched.schedule.zones import shell_zone

RUNS_SHOWN = 5


def dry_run(
    layout: Layout, cron: str, backend: str | None = None, timezone: str | None = None
) -> dict[str, Any]:
    parsed = parse_cron(cron)
    installed = Installed(layout, Backends(shell_zone(), layout))
    if not backend:  # or else it would show the files of another scheduler than the project's
        installed.backends.require_all_read()
    target = installed.backends[installed.backend_name(backend)]
    entry = _render(installed, target, parsed.text, timezone)
    zone = target.zone_of(entry.unit)
    slots = islice(upcoming(parsed, installed.backends.now, zone), RUNS_SHOWN)
    return {
        "backend": entry.backend,
        "cron": parsed.text,
        "description": describe(parsed),
        "timezone": zone.name,
        "guard": not target.timing(entry.unit).is_exact,
        "next_runs": [zone.moment(slot).isoformat() for slot in slots],
        "files": [file._asdict() for file in entry.files],
        "notes": _jobs_to_come(installed),
    }


def install(
    layout: Layout,
    cron: str,
    check_job: CheckJob,
    backend: str | None = None,
    force: bool = False,
    timezone: str | None = None,
) -> dict[str, Any]:
    """Install the pipeline's schedule, and the jobs of `ondatra.toml` with it."""
    cron = parse_cron(cron).text
    # Every refusal comes before the lock, which is the first thing written.
    preview = Installed(layout)
    _render(preview, preview.backends[preview.backend_name(backend)], cron, timezone)
    preview.claim(force)
    chosen = preview.ready_backend(backend).name
    with changing(layout) as installed:
        target = installed.ready_backend(chosen)
        installed.claim(force)
        notes = change(installed, target, [_render(installed, target, cron, timezone)], is_typed=True)
        note_schedule(layout, is_installed=not target.traits.is_remote)  # there, the image is the release
        memory.forget(layout, memory.MARK + PIPELINE)
        memory.forget(layout, memory.SYNCED)
        after = Installed(layout, project_id=installed.project_id)
        if sync_is_due(layout):
            notes += sync_at_install(after, check_job)
            after = Installed(layout, project_id=installed.project_id)
    notes += advice(layout, target, [after.jobs[PIPELINE]])
    return report(after, after.jobs[PIPELINE], notes)


def _render(installed: Installed, backend: Backend, cron: str, typed_zone: str | None) -> Entry:
    zone = _project_zone(installed) if typed_zone is None else zone_named(typed_zone)
    return backend.render(installed.unit_for(PIPELINE, cron, backend, zone, pinned=typed_zone is not None))


def _project_zone(installed: Installed) -> str:
    try:
        return load_settings(installed.layout, PIPELINE).timezone
    except OndatraError:  # status names the mistake, and the save that mends it brings the zone
        old = installed.jobs.get(PIPELINE)
        return old.unit.timezone if old and not old.unit.pinned else ""


def _jobs_to_come(installed: Installed) -> list[str]:
    try:
        jobs = load_settings(installed.layout).jobs
    except OndatraError as error:
        return [f"{error.message} {error.hint}"]
    layout = installed.layout
    names = [
        job for job in jobs if job not in installed.jobs and memory.mark_of(layout, job) != memory.REMOVED
    ]
    if not names:
        return []
    return [f"Would also add, from {SETTINGS_FILE}: {', '.join(names)}."]
