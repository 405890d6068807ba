"""Writes one run into the history, and trims the old ones. On the idle path."""

import os

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs.history.retention import trim
from ondatra_sched.runs.history.writer import HistoryWriter, storable
from ondatra_sched.runs.outcome import (
    ERRORS,
    INTERRUPTED,
    KILLED,
    MAX_ERROR_CHARACTERS,
    RUNNING,
    Outcome,
    Start,
    shortened,
)
from ondatra_sched.runs.report import STALE

if TYPE_CHECKING:
    from sqlite3 import Connection


class Recording:
    def __init__(self, history: HistoryWriter, start: Start) -> None:
        self.start = start
        self._history = history
        self._id: int | None = None
        self._ended = False

    def begin(self) -> bool:
        """Record the start, under the job's running lock. Return whether a tick was found killed."""

        def edit(database: "Connection") -> "tuple[int | None, bool]":
            killed = self._close_killed(database)
            return self._insert(database), killed

        self._id, killed = self._history.change(edit) or (None, False)
        self._history.keep_reserve()
        return killed

    def end(self, outcome: Outcome) -> bool:
        """Record the end, with or without `begin`. Return whether an alert may be pending."""
        if self._ended:
            return False
        self._ended = True
        idle = outcome.is_idle()
        return self._history.change(lambda db: self._end(db, outcome, idle), durable=not idle) is not False

    def discard(self) -> None:
        """Remove the record of what turned out to be a mistyped command."""

        def edit(database: "Connection") -> None:
            if database.execute("DELETE FROM runs WHERE id = ?", (self._id,)).rowcount:
                database.execute("UPDATE jobs SET run_count = run_count - 1 WHERE job = ?", (self.start.job,))

        self._history.change(edit)

    def _end(self, database: "Connection", outcome: Outcome, idle: bool) -> bool:
        job = self.start.job
        if self._id is None and outcome.is_idle():
            self._close_killed(database)
        # The file may have been deleted or replaced since the run began.
        mine = (self._id, self.start.at)
        is_there = (
            self._id
            and database.execute("SELECT 1 FROM runs WHERE id = ? AND started_at = ?", mine).fetchone()
        )
        run_id = self._id if is_there else self._insert(database)
        error = outcome.error and storable(outcome.error)
        database.execute(
            "UPDATE runs SET status = ?, finished_at = ?, error = ?, idle = ?, release_id = ?, commit_id = ? "
            "WHERE id = ?",
            (outcome.status, outcome.at, error, idle, outcome.release, outcome.commit, run_id),
        )
        if outcome.status in ERRORS:
            self._count_errors(database, 1)
        if not idle:
            _add_models(database, run_id, outcome)
        trim(database, job, idle, outcome.at)
        if job == PIPELINE:
            _keep_deadlines(database, outcome, is_all=self.start.whole and outcome.is_complete)
        told = database.execute("SELECT kind, model, label FROM told WHERE job = ?", (job,))
        waiting = database.execute("SELECT 1 FROM undelivered WHERE job = ? AND NOT dropped", (job,))
        return bool(waiting.fetchall()) or set(told) != outcome.problems().keys()

    def _insert(self, database: "Connection") -> "int | None":
        start = self.start
        database.execute("INSERT OR IGNORE INTO jobs (job) VALUES (?)", (start.job,))
        database.execute("UPDATE jobs SET run_count = run_count + 1 WHERE job = ?", (start.job,))
        return database.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, NULL, NULL, ?, ?, ?, ?, 0, NULL, NULL)",
            (
                start.job,
                start.trigger,
                RUNNING,
                start.at,
                start.attempt,
                os.getpid(),
                start.by_os,
                start.whole,
            ),
        ).lastrowid

    def _close_killed(self, database: "Connection") -> bool:
        unended = "SELECT id, by_os FROM runs INDEXED BY runs_unended WHERE job = ? AND status = 'running'"
        killed = database.execute(unended, (self.start.job,)).fetchall()
        for run_id, _ in killed:
            database.execute(
                "UPDATE runs SET status = ?, error = ? WHERE id = ?", (INTERRUPTED, KILLED, run_id)
            )
        if killed:
            self._count_errors(database, len(killed))
            trim(database, self.start.job, False, self.start.at)
        return any(by_os for _, by_os in killed)

    def _count_errors(self, database: "Connection", count: int) -> None:
        database.execute(
            "UPDATE jobs SET error_count = error_count + ? WHERE job = ?", (count, self.start.job)
        )


def _add_models(database: "Connection", run_id: "int | None", outcome: Outcome) -> None:
    database.executemany(
        "INSERT OR REPLACE INTO model_runs VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (
                run_id,
                storable(model.name),
                model.action,
                storable(shortened(model.reason, MAX_ERROR_CHARACTERS)),
                model.inserted,
                model.deleted,
                model.ms,
            )
            for model in outcome.models
        ),
    )


def _keep_deadlines(database: "Connection", outcome: Outcome, *, is_all: bool) -> None:
    """Note when each model goes stale, so that `schedule` can tell without opening the warehouse."""
    kept = set(database.execute("SELECT model, text, since FROM stale"))
    found = {
        (storable(model.name), storable(text), since)
        for model in outcome.models
        for kind, _, text, since in model.signals
        if kind == STALE
    }
    if not is_all:
        reported = {storable(model.name) for model in outcome.models}
        found.update(row for row in kept if row[0] not in reported)
    if found != kept:
        database.execute("DELETE FROM stale")
        database.executemany("INSERT INTO stale VALUES (?, ?, ?)", found)
