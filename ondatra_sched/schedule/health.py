"""Finds what is wrong with a schedule, and gives each problem its fix."""

from collections.abc import Iterator, Sequence

from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import DEFAULT_TIMEOUT, PIPELINE, load_settings
from ondatra_sched.project.stamps import stamp
from ondatra_sched.runs.history.reader import JobHistory
from ondatra_sched.runs.outcome import ERRORS
from ondatra_sched.runs.transcript import duration
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.argv import FORMAT, WATCHER
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.sync import fault_in_file
from ondatra_sched.schedule.unit import Entry, Unit

GRACE_SECONDS = 120


def command(words: str, job: str) -> str:
    return f"`ondatrasql {words}{'' if job == PIPELINE else f' --job {job}'}`"


def reinstall_command(unit: Unit) -> str:
    """Return the command that writes the unit afresh, in the state it has."""
    if unit.suspended:
        return command("schedule suspend", unit.job)
    if unit.job == PIPELINE:
        return command(
            f'schedule "{unit.cron or "CRON"}"{f" --timezone {unit.timezone}" * unit.pinned}', PIPELINE
        )
    return command("schedule resume", unit.job)


def unit_problems(entry: Entry, backend: Backend) -> Iterator[str]:
    unit = entry.unit
    fix = f"Run {reinstall_command(unit)}."
    if unit.format > FORMAT:
        yield "The unit was installed by a newer ondatra-sched. Upgrade this one."
        return
    if entry.edited:
        yield f"The unit was edited, and may no longer match its cron. {fix}"
    yield from backend.overrides(unit)
    if unit.suspended:
        if entry.active:
            yield f"The unit was started from outside while suspended. {fix}"
        return
    if not entry.active:
        yield f"The unit was disabled or stopped. {fix}"
    yield from backend.problems()
    if not unit.root:
        return
    if program := backend.missing_program(unit):
        yield f"The program {program} is gone. {fix}"
    if not entry.edited and (problem := backend.why_outdated(unit)):
        yield f"{problem} {fix}"


def run_problems(entry: Entry, backend: Backend, home: Layout, history: JobHistory) -> Iterator[str]:
    job, runs = entry.unit.job, backend.runs(entry.unit, home)
    see_log = f"See {command('logs', job)}"
    rerun = "schedule run" if backend.traits.is_remote else "run"
    last = history.last_run
    if last and last.status in ERRORS:
        what = {"failed": "failed", "timeout": "timed out"}.get(last.status, "was interrupted")
        cause = (last.error or "no reason given").partition("\n")[0].rstrip(".!:")
        yield f"The last run {what}: {cause}. {see_log}, mend the cause, then run {command(rerun, job)}."
    if running := history.running:
        age = backend.now - running.started_at.timestamp()
        if age > _timeout(home, job):
            stop = runs.how_to_stop(running)
            yield f"A run seems hung: it began {duration(age)} ago. {see_log}, and {stop}."
    elif entry.active and (slot := _missed_slot(entry.unit, backend, history)) and not runs.is_waiting():
        yield (
            f"A run is overdue: none began at {backend.zone_of(entry.unit).moment(slot):%Y-%m-%d %H:%M}. "
            f"Start one with {command('schedule run', job)}; if none begins, see {backend.name}'s log."
        )
    yield from runs.problems()


def sync_problems(home: Layout, backend: Backend, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield what keeps `ondatra.toml` from being applied. `entries` are all of the project's."""
    synced, error = memory.recall_pair(home, memory.SYNCED)
    if synced != stamp(home.settings_file):  # a save may wait a long time for its tick
        fault = fault_in_file(home, [entry.unit.job for entry in entries])
        error = fault or (synced == memory.TRY_AGAIN and error)
        if (
            backend.traits.is_remote and not error and _jobs_differ(home, entries)
        ):  # no tick will see the save
            error = "its schedules have changed. Push an image that holds it."
    if error:
        yield f"{SETTINGS_FILE} was not applied: {error} Then run `ondatrasql schedule sync`."
    is_watched = any(entry.unit.job == WATCHER and entry.active for entry in entries)
    if backend.traits.has_watcher and not backend.problems() and not is_watched:
        fix = "Run `ondatrasql schedule sync`."
        yield f"Nothing watches {SETTINGS_FILE}, so a save waits for the next tick. {fix}"


def _jobs_differ(home: Layout, entries: Sequence[Entry]) -> bool:
    settings = load_settings(home)
    held = {entry.unit.job: entry.unit for entry in entries}
    if (
        (pipeline := held.pop(PIPELINE, None))
        and not pipeline.pinned
        and pipeline.timezone != settings.timezone
    ):
        return True
    wanted = (job for job in settings.jobs.values() if memory.mark_of(home, job.name) != memory.REMOVED)
    return {(job.name, job.cron.strip(), job.timezone) for job in wanted} != {
        (unit.job, unit.cron, unit.timezone) for unit in held.values()
    }


def _missed_slot(unit: Unit, backend: Backend, history: JobHistory) -> int | None:
    from ondatra_sched.cron.upcoming import upcoming

    last = history.last_run
    ended = last.finished_at.timestamp() if last and last.finished_at else 0
    since = max(unit.since, ended, last.started_at.timestamp() if last else 0)
    if backend.now - since < GRACE_SECONDS:
        return None
    try:
        slot = next(upcoming(parse_cron(unit.cron), since, backend.zone_of(unit)))
    except OndatraError:  # the unit was edited, which is a problem of its own
        return None
    return slot if backend.now - slot > GRACE_SECONDS else None


def _timeout(home: Layout, job: str) -> float:
    try:
        return load_settings(home, job).policy_of(job).timeout
    except OndatraError:
        return DEFAULT_TIMEOUT
