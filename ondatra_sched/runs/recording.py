"""Writes one run into the history, and trims the old ones. On the idle path."""

import os

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.runs.history_file import ERRORS, INTERRUPTED, KILLED, RUNNING, SKIPPED
from ondatra_sched.runs.history_writer import HistoryWriter, storable
from ondatra_sched.runs.outcome import MAX_ERROR_CHARACTERS, Outcome, Start, shortened

if TYPE_CHECKING:
    from sqlite3 import Connection

# For each job: this many idle runs, and as many that failed or did work.
KEPT_RUNS = 500


class Recording:
    def __init__(self, history: HistoryWriter, start: Start) -> None:
        self.start = start
        self._history = history
        self._id: int | None = None
        self._ended = False

    def begin(self) -> bool:
        """Call it holding the job's running lock. Returns whether a run by the OS was found killed."""

        def edit(database: "Connection") -> "tuple[int | None, bool]":
            killed = self._close_killed(database)
            return self._insert(database), killed

        self._id, killed = self._history.change(edit) or (None, False)
        self._history.keep_reserve()
        return killed

    def end(self, outcome: Outcome) -> bool:
        """With or without `begin`. Returns whether the job may be owed an alert."""
        if self._ended:
            return False
        self._ended = True
        idle = outcome.is_idle() or outcome.status == SKIPPED
        return self._history.change(lambda db: self._end(db, outcome, idle), durable=not idle) is not False

    def discard(self) -> None:
        """It turned out to be a mistyped command, and no run."""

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
        run_id = self._id if is_there else self._insert(database, counts=outcome.status != SKIPPED)
        database.execute(
            "UPDATE runs SET status = ?, finished_at = ?, error = ?, idle = ? WHERE id = ?",
            (outcome.status, outcome.at, outcome.error and storable(outcome.error), idle, run_id),
        )
        if outcome.status in ERRORS:
            self._count_errors(database, 1)
        if not idle:
            _add_models(database, run_id, outcome)
        _trim(database, job, idle)
        owed = "SELECT alerted OR EXISTS (SELECT 1 FROM undelivered WHERE job = ?) FROM jobs WHERE job = ?"
        return any(row[0] for row in database.execute(owed, (job, job)))

    def _insert(self, database: "Connection", *, counts: bool = True) -> "int | None":
        start = self.start
        database.execute("INSERT OR IGNORE INTO jobs (job) VALUES (?)", (start.job,))
        if counts:
            database.execute("UPDATE jobs SET run_count = run_count + 1 WHERE job = ?", (start.job,))
        return database.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, NULL, NULL, ?, ?, ?, ?, 0)",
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
            _trim(database, self.start.job, False)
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


def _trim(database: "Connection", job: str, idle: bool) -> None:
    oldest = "SELECT id FROM runs WHERE job = ? AND idle = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
    ids = database.execute(oldest, (job, idle, KEPT_RUNS)).fetchall()
    if ids:
        database.executemany("DELETE FROM runs WHERE id = ?", ids)
        if not idle:
            database.executemany("DELETE FROM model_runs WHERE run_id = ?", ids)
