"""Makes the installed units match the jobs of `ondatra.toml`: all of them, or none."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, Job, Settings, load_settings
from ondatra_sched.project.stamps import stamp
from ondatra_sched.releases.deployment import note_schedule
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.change import change
from ondatra_sched.schedule.installed import Installed, changing
from ondatra_sched.schedule.memory import SETTLE_SECONDS, sync_is_due
from ondatra_sched.schedule.unit import Entry

CheckJob = Callable[[Settings, Job], object]  # raises an OndatraError for a job that cannot run
Note = Callable[[str], None]

CHANGES = ("added", "rescheduled", "repaired", "removed")
_LONGEST_WAIT_SECONDS = 60.0
_WATCHER_PAUSES = (2, 2, 4, 4, 8, 10, 15, 15)  # seconds between tries; after these, it is up to the ticks


def sync(
    layout: Layout,
    check_job: CheckJob,
    backend: str | None = None,
    dry_run: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    if dry_run:
        installed = Installed(layout)
        installed.claim(force)
        plan = _Plan(installed, installed.backends[installed.backend_name(backend)], check_job, repair=True)
        return {**plan.summary, "dry_run": True, "notes": []}
    from ondatra_sched.schedule.advice import advice

    with changing(layout) as installed:
        installed.claim(force)
        plan, notes = _apply(installed, check_job, backend, repair=True)
        is_first = all(entry.backend != plan.backend.name for entry in installed.entries)
        if is_first and (plan.put or installed.jobs):  # a project may have jobs, and no pipeline
            note_schedule(layout, is_installed=not plan.backend.traits.is_remote)
    if plan.summary["added"]:
        notes += advice(layout, plan.backend, plan.put)
    return {**plan.summary, "dry_run": False, "notes": notes}


def sync_after_save(layout: Layout, check_job: CheckJob, note: Note, *, keeps_trying: bool) -> bool:
    """Sync a saved file. The watcher keeps trying for a minute, since a script may be saved after it.

    Returns whether it went well.
    """
    for pause in (*(_WATCHER_PAUSES if keeps_trying else ()), 0):
        known = memory.recall_pair(layout, memory.SYNCED)
        try:
            _sync_saves(layout, check_job, note)
            return True
        except OndatraError as error:
            if known != (memory.TRY_AGAIN, _in_one_line(error)):
                note(f"the jobs were not synced: {error}")
        if not _is_due_after(layout, pause):
            break
    return False


def _is_due_after(layout: Layout, pause: float) -> bool:
    """Pause, and return whether a sync is still due. A save or a removal cuts the pause short."""
    seen, deadline = stamp(layout.settings_file), time.monotonic() + pause
    while sync_is_due(layout) and memory.recall(layout, memory.HOME):
        if time.monotonic() >= deadline or stamp(layout.settings_file) != seen:
            return True
        time.sleep(0.1)
    return False


def _sync_saves(layout: Layout, check_job: CheckJob, note: Note) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while sync_is_due(layout) and _wait_until_unchanged(
        layout, deadline
    ):  # a save in mid-sync starts no watcher
        if not os.path.isdir(layout.root):  # moved or deleted meanwhile
            break
        with changing(layout) as installed:
            if not sync_is_due(layout) or not installed.jobs or installed.other_home():
                break
            installed.claim(force=False)
            seen = stamp(layout.settings_file)
            try:
                summary = _apply(installed, check_job, None, repair=False)[0].summary
            except OndatraError:
                if stamp(layout.settings_file) == seen:
                    raise
                continue
        for what in CHANGES:
            for job in summary[what]:
                note(f"{what} job {job}")


def sync_at_install(installed: Installed, check_job: CheckJob) -> list[str]:
    """Sync as a save would, so that no job begins at some later touch of the file. Return notes."""
    try:
        summary = _apply(installed, check_job, None, repair=False)[0].summary
    except OndatraError:
        return []  # status names it, and the pipeline's schedule stands
    return [
        f"Also {what}, from {SETTINGS_FILE}: {', '.join(summary[what])}." for what in CHANGES if summary[what]
    ]


def fault_in_file(layout: Layout, installed_jobs: Iterable[str]) -> str:
    """Return a mistake that only a save can mend. A script or `.env` may come right without one."""
    try:
        for job in _wanted_settings(layout, installed_jobs).jobs.values():
            with _blaming_cron_of(job):
                parse_cron(job.cron)
    except OndatraError as error:
        return _in_one_line(error)
    return ""


def render_job(installed: Installed, backend: Backend, job: Job, *, suspended: bool) -> Entry:
    with _blaming_cron_of(job):
        cron = parse_cron(job.cron).text
        return backend.render(installed.unit_for(job.name, cron, backend, job.timezone, suspended=suspended))


@contextmanager
def _blaming_cron_of(job: Job) -> Iterator[None]:
    try:
        yield
    except OndatraError as error:
        raise OndatraError(f"{job.where('cron')}: {error.message}", error.hint, error.exit_code) from None


def _wanted_settings(layout: Layout, installed_jobs: Iterable[str]) -> Settings:
    if set(installed_jobs) - {PIPELINE, WATCHER} and not os.path.exists(layout.settings_file):
        raise OndatraError(
            f"{SETTINGS_FILE} is missing, so its jobs were left as they are.",
            "Restore it, or remove each with `ondatrasql schedule remove --job NAME`.",
        )
    return load_settings(layout)


class _Plan:
    """Lists what a sync changes. `repair` also undoes edits from outside, which a mere save must not."""

    def __init__(self, installed: Installed, backend: Backend, check_job: CheckJob, *, repair: bool) -> None:
        layout = installed.layout
        settings = _wanted_settings(layout, installed.jobs)
        self.backend = backend
        self.put: list[Entry] = []
        self.summary: dict[str, Any] = {
            what: [] for what in (*CHANGES, "unchanged", "suspended", "kept_removed")
        }
        self.summary["removed"] = [job for job in installed.jobs if job not in (PIPELINE, *settings.jobs)]
        for name, job in settings.jobs.items():
            old, mark = installed.jobs.get(name), memory.mark_of(layout, name)
            if mark == memory.REMOVED and not old:
                self.summary["kept_removed"].append(name)
                continue
            suspended = old.unit.suspended if old and old.unit.root else mark == memory.SUSPENDED
            new = render_job(installed, backend, job, suspended=suspended)
            if not backend.traits.is_remote:  # its variables and its databases are not this machine's
                check_job(settings, job)
            what = _verdict(installed, old, new, repair)
            self.summary[what].append(name)
            self.summary["suspended"] += [name] * suspended
            self.put += [new] * (what != "unchanged")
        if (old := installed.jobs.get(PIPELINE)) and old.unit.root and not old.edited:
            self._follow_settings(installed, old, settings.timezone)

    def _follow_settings(self, installed: Installed, old: Entry, timezone: str) -> None:
        """Give the pipeline's schedule the project's zone, unless another was typed for it."""
        if not old.unit.pinned and old.unit.timezone != timezone:
            unit = installed.unit_like(
                old.unit._replace(timezone=timezone), self.backend, suspended=old.unit.suspended
            )
            self.summary["rescheduled"].append(PIPELINE)
            self.put.append(self.backend.render(unit))
        elif installed.is_outdated(old):  # any change writes it anew
            self.summary["repaired"].append(PIPELINE)


def _verdict(installed: Installed, old: Entry | None, new: Entry, repair: bool) -> str:
    if not old:
        return "added"
    if (old.unit.cron, old.unit.timezone) != (new.unit.cron, new.unit.timezone):
        return "rescheduled"
    is_same = old.unit._replace(year=new.unit.year, clock=new.unit.clock) == new.unit  # New Year is no fault
    is_astray = old.edited or old.active != new.active or old.backend != new.backend or not is_same
    return "repaired" if repair and (is_astray or installed.is_outdated(old)) else "unchanged"


def _apply(
    installed: Installed, check_job: CheckJob, asked: str | None, repair: bool
) -> tuple[_Plan, list[str]]:
    """Apply the plan, and remember which state of the file it saw and how that went."""
    layout = installed.layout
    seen = stamp(layout.settings_file)
    notes = []
    try:
        if installed.entries or load_settings(layout).jobs:
            plan = _Plan(installed, installed.ready_backend(asked), check_job, repair=repair)
            notes = change(installed, plan.backend, plan.put, plan.summary["removed"])
        else:  # nothing to do, so no scheduler is needed
            plan = _Plan(
                installed, installed.backends[installed.backend_name(asked)], check_job, repair=repair
            )
    except OndatraError as error:
        if installed.entries and asked in (None, installed.backend_name()):
            needs_a_save = error.exit_code == WRONG_USAGE or fault_in_file(layout, installed.jobs)
            failed = seen if needs_a_save else memory.TRY_AGAIN
            memory.keep(layout, memory.SYNCED, (failed, _in_one_line(error)))
        raise
    memory.keep(layout, memory.SYNCED, (seen, ""))
    return plan, notes


def _in_one_line(error: OndatraError) -> str:
    return f"{error.message} {error.hint}".rstrip()


def _wait_until_unchanged(layout: Layout, deadline: float) -> bool:
    """Wait until the file has been unchanged for a while, since an editor saves in several steps."""
    seen = stamp(layout.settings_file)
    age = time.time() - seen[2] / 1e9 if seen and os.name == "posix" else 0  # ctime cannot be put back
    quiet_since = time.monotonic() - max(age, 0)
    while time.monotonic() - quiet_since < SETTLE_SECONDS:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
        if (latest := stamp(layout.settings_file)) != seen:
            seen, quiet_since = latest, time.monotonic()
    return time.monotonic() <= deadline
