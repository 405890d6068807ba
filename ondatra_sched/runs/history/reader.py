"""Reads the history. It creates nothing and waits for no run."""

import os
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.runs.history.retention import KEPT_RUNS
from ondatra_sched.runs.history.schema import Error, format_of, history_path, is_damage, open_history
from ondatra_sched.runs.history.writer import storable
from ondatra_sched.runs.lock import is_running
from ondatra_sched.runs.outcome import ERRORS, INTERRUPTED, KILLED, OK, RUNNING
from ondatra_sched.runs.report import SKIP

RECENT_RUNS = 20
NO_LIMIT = -1

_UNENDED = "SELECT * FROM runs INDEXED BY runs_unended WHERE job = ? AND status = 'running' ORDER BY id DESC"
_DROPPED_FIRING = "skipped"  # a status that only format 1 wrote


class Run(NamedTuple):
    id: int
    job: str
    trigger: str
    status: str
    started_at: datetime
    finished_at: datetime | None
    error: str | None
    attempt: int
    pid: int
    by_os: bool
    whole: bool
    idle: bool
    release: str | None = None  # a file of format 1 has neither, until a run migrates it
    commit: str | None = None

    @property
    def seconds(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.finished_at else None

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "job": self.job,
            "trigger": self.trigger,
            "status": self.status,
            "started_at": _iso(self.started_at),
            "finished_at": self.finished_at and _iso(self.finished_at),
            "error": self.error,
            "attempt": self.attempt,
            "idle": self.idle,
            "release": self.release,
            "commit": self.commit,
        }


class ModelRun(NamedTuple):
    run_id: int
    model: str
    action: str
    reason: str
    inserted: int
    deleted: int
    ms: int

    def as_json(self) -> dict[str, Any]:
        return {"name": self.model, **{field: getattr(self, field) for field in self._fields[1:]}}


class UndeliveredAlert(NamedTuple):
    job: str
    channel: str
    error: str | None
    dropped: bool


class JobHistory(NamedTuple):
    run_count: int = 0
    error_count: int = 0
    last_run: Run | None = None  # the last whole run that has ended; it sets health
    running: Run | None = None
    recent: tuple[Run, ...] = ()  # whole runs that have ended, newest first


def job_history(layout: Layout, job: str) -> JobHistory:
    counters = _query(layout, "SELECT run_count, error_count FROM jobs WHERE job = ?", job)
    if not counters:
        return JobHistory()
    run_count, error_count = counters[0]
    unended = [_run(layout, row) for row in _query(layout, _UNENDED, job)]
    whole = _runs(layout, "job = ? AND whole AND status != ?", RECENT_RUNS + 1, job, _DROPPED_FIRING)
    recent = tuple(run for run in whole if run.status != RUNNING)[:RECENT_RUNS]
    return JobHistory(
        run_count,
        error_count + sum(run.status == INTERRUPTED for run in unended),
        recent[0] if recent else None,
        next((run for run in unended if run.status == RUNNING), None),
        recent,
    )


def job_names(layout: Layout) -> list[str]:
    """Return every job that has ever run."""
    return [row[0] for row in _query(layout, "SELECT job FROM jobs ORDER BY job")]


def require_job(layout: Layout, job: str) -> None:
    """Raise unless the job is in `ondatra.toml`, or has runs from before it left."""
    if job != PIPELINE and job not in job_names(layout):
        load_settings(layout).job(job)


def list_runs(
    layout: Layout, job: str | None = None, *, failed: bool = False, limit: int = NO_LIMIT
) -> list[Run]:
    """Return runs newest first; those of every job, if none is named."""
    if not failed:
        return _runs(layout, "job = coalesce(?, job)", limit, job)
    # Each job may have one run that is truly running.
    enough = limit if limit == NO_LIMIT else limit + len(job_names(layout))
    suspects = _runs(layout, f"job = coalesce(?, job) AND status IN {(*ERRORS, RUNNING)}", enough, job)
    return [run for run in suspects if run.status in ERRORS][: None if limit == NO_LIMIT else limit]


def model_names(layout: Layout) -> list[str]:
    return [row[0] for row in _query(layout, "SELECT DISTINCT model FROM model_runs ORDER BY 1")]


def list_model_runs(
    layout: Layout, model: str, *, failed: bool = False, limit: int = NO_LIMIT
) -> list[tuple[Run, ModelRun]]:
    """Return a model's runs, newest first. Idle ticks hold no models."""
    rows = _query(
        layout,
        "SELECT model_runs.*, runs.* FROM runs CROSS JOIN model_runs ON run_id = id AND model = ? "
        "WHERE NOT ? OR action IN ('failed', 'blocked') ORDER BY id DESC LIMIT ?",
        storable(model if "." in model else f"main.{model}"),
        failed,
        limit,
    )
    width = len(ModelRun._fields)
    return [(_run(layout, row[width:]), ModelRun(*row[:width])) for row in rows]


def last_actions(layout: Layout) -> dict[str, str]:
    """Return each model's last action. After an idle tick, that is a skip."""
    # Beside max(), SQLite takes the other columns from the row that holds the maximum.
    latest = _query(
        layout,
        "SELECT model, action, max(run_id) FROM model_runs WHERE run_id IN "
        "(SELECT id FROM runs WHERE job = ? AND idle = 0 ORDER BY id DESC LIMIT ?) GROUP BY model",
        PIPELINE,
        KEPT_RUNS,
    )
    idle = _runs(layout, "job = ? AND idle AND whole AND status = ?", 1, PIPELINE, OK)
    return {model: SKIP if idle and idle[0].id > run_id else action for model, action, run_id in latest}


def all_model_runs(layout: Layout) -> list[ModelRun]:
    return list(map(ModelRun._make, _query(layout, "SELECT * FROM model_runs")))


def stale_models(layout: Layout, now: float) -> list[tuple[str, str]]:
    """Return the name of each model that is stale at this time, and why."""
    return _query(layout, "SELECT model, text FROM stale WHERE since <= ? ORDER BY model", now)


def undelivered_alerts(layout: Layout) -> list[UndeliveredAlert]:
    """Return them oldest first."""
    rows = _query(layout, "SELECT job, channel, error, dropped FROM undelivered ORDER BY id")
    return list(map(UndeliveredAlert._make, rows))


def _runs(layout: Layout, condition: str, limit: int, *values: object) -> list[Run]:
    sql = f"SELECT * FROM runs NOT INDEXED WHERE {condition} ORDER BY id DESC LIMIT ?"
    return [_run(layout, row) for row in _query(layout, sql, *values, limit)]


def _run(layout: Layout, row: tuple[Any, ...]) -> Run:
    run = _as_stored(row)
    if run.status != RUNNING or is_running(layout, run.job):
        return run
    # It may have ended between the query and the look at its lock.
    for again in _query(layout, "SELECT * FROM runs WHERE id = ?", run.id):
        run = _as_stored(again)
    return run._replace(status=INTERRUPTED, error=KILLED) if run.status == RUNNING else run


def _as_stored(row: tuple[Any, ...]) -> Run:
    run = Run(*row)
    ended = row[5] and _moment(row[5])
    flags = {"by_os": bool(run.by_os), "whole": bool(run.whole), "idle": bool(run.idle)}
    return run._replace(started_at=_moment(row[4]), finished_at=ended, **flags)  # type: ignore[arg-type]


def _query(layout: Layout, sql: str, *values: object) -> list[tuple[Any, ...]]:
    """Return the rows. A damaged file, or a table that its format lacks, reads as empty."""
    is_shut = os.path.isdir(layout.state_dir) and not os.access(layout.state_dir, os.X_OK)
    if not (is_shut or os.path.isfile(history_path(layout))):
        return []
    try:
        with closing(open_history(layout)) as database:
            return database.execute(sql, values).fetchall() if format_of(database) else []
    except (Error, UnicodeDecodeError) as error:
        if is_damage(error):
            return []
        raise OndatraError(
            f"Cannot read {history_path(layout)}: {error}.", "Check its permissions."
        ) from error


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).astimezone()


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
