"""One run of a job, the pipeline or a named one: its turn, its work and its record.

On the idle path: whatever only real work needs is imported once there is some.
"""

import sys
import time

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import DEFAULT_TIMEOUT, PIPELINE, Settings, load_settings
from ondatra_sched.project.settings_cache import idle_settings
from ondatra_sched.runs.history_file import FAILED, INTERRUPTED, KILLED, MANUAL, OK, QUEUED, SKIPPED
from ondatra_sched.runs.history_writer import HistoryWriter
from ondatra_sched.runs.lock import Lock, running_lock, warehouse_lock
from ondatra_sched.runs.outcome import Outcome, Start
from ondatra_sched.runs.outlet import Outlet
from ondatra_sched.runs.recording import Recording
from ondatra_sched.runs.snapshot import idle_report
from ondatra_sched.runs.transcript import Transcript, duration
from ondatra_sched.runs.turn import Queue, reading_turn, wait_for
from ondatra_sched.schedule.firing import Firing, repair_if_moved

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ondatra_sched.pipeline.request import Request
    from ondatra_sched.runs.alerts import Alerter

FIRST_RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 300.0


def request_for(
    job: str, select: "Sequence[str]", full: bool, reset: "Sequence[str]", dry_run: bool
) -> "Request | None":
    """None for a plain run, which alone may take the idle path."""
    if job != PIPELINE and (select or full or reset):
        raise OndatraError(
            f"Job {job!r} has no models to select, rebuild or reset.",
            "Leave out --job, or the rest.",
            WRONG_USAGE,
        )
    if not (select or full or reset or dry_run):
        return None
    from ondatra_sched.pipeline.request import Request

    return Request(tuple(select), full, tuple(reset), dry_run)


class Runner:
    """A run that someone types. With `exit_now` it owns the process: it takes signals and what is printed."""

    by_os = False

    def __init__(
        self,
        layout: Layout,
        job: str,
        outlet: Outlet,
        request: "Request | None" = None,
        exit_now: "Callable[[int], object] | None" = None,
    ) -> None:
        self.layout = layout
        self.job = job
        self.request = request  # None for a plain run of everything
        self.exit_now = exit_now
        self.is_dry = bool(request and request.dry_run)
        self.transcript = Transcript(layout, job, outlet, by_os=self.by_os, logged=not self.is_dry)
        self.history = HistoryWriter(layout, self.transcript.note)
        self.start = self.new_start()
        self.may_owe_word = False  # an alert or a heartbeat

    def run(self) -> Outcome:
        if self.job != PIPELINE:
            self.settings().job(self.job)
        if self.is_dry:
            return self._rehearse()
        try:
            if note := repair_if_moved(self.layout):
                self.transcript.note(note)
        except OndatraError as error:
            self.transcript.note(f"the schedule has not followed the project here: {error}")
        return self.attempt()

    def settings(self) -> Settings:
        return load_settings(self.layout, self.job if self.by_os else None)

    def new_start(self) -> Start:
        return Start(self.job, MANUAL, by_os=False, whole=not (self.request and self.request.select))

    def attempt(self) -> Outcome:
        try:
            with self._turn() as turn:
                if not turn.try_acquire():
                    wait_for(turn, self.transcript.note, self.patience())
                self.turn_has_come()
                recording = self._open()
                outcome = self._idle_outcome()
                return self._close(recording, outcome) if outcome else self._supervise(recording)
        except OndatraError as error:
            if error.exit_code == WRONG_USAGE and not self.by_os:
                raise
            self.turn_has_come()
            return self._close(self._open(), Outcome(FAILED, str(error)))

    def patience(self) -> float:
        return float("inf")

    def timeout(self, settings: Settings) -> "float | None":
        return None

    def turn_has_come(self) -> None:
        """No input has been read yet."""

    def found_killed_run(self) -> None:
        """The last run that the OS started never ended."""

    def ended_by_force(self, outcome: Outcome) -> None:
        """The work would not stop, so the process is about to be ended."""

    def _turn(self) -> Lock:
        if self.job == PIPELINE:
            return warehouse_lock(self.layout)
        from ondatra_sched.jobs.connections import turn_of

        settings = self.settings()
        return turn_of(settings, settings.job(self.job))

    def _open(self) -> Recording:
        self.start = self.new_start()
        self.transcript.open(self.start)
        return Recording(self.history, self.start)

    def _close(self, recording: Recording, outcome: Outcome) -> Outcome:
        outcome.at = time.time()
        self.may_owe_word |= recording.end(outcome)
        self.transcript.close(self.start, outcome)
        return outcome

    def _idle_outcome(self) -> "Outcome | None":
        if self.job != PIPELINE or self.request:
            return None
        database, self.may_owe_word = idle_settings(self.layout, check_jobs=not self.by_os)
        found = idle_report(self.layout, database)
        if not found:
            return None
        self.transcript.idle(*found)
        return Outcome.of_models(found[0])

    def _supervise(self, recording: Recording) -> Outcome:
        from ondatra_sched.runs.supervision import Supervisor
        from ondatra_sched.warehouse.interrupting import interrupt_queries

        def abandon(outcome: Outcome) -> None:
            try:
                self.ended_by_force(self._close(recording, outcome))
            finally:
                if self.exit_now:
                    self.exit_now(outcome.exit_code)

        settings = self.settings()
        self.may_owe_word = True
        supervisor = Supervisor(
            self.layout,
            self.transcript,
            self.timeout(settings),
            interrupt_queries,
            abandon if self.exit_now else None,
        )
        with running_lock(self.layout, self.job) as running, supervisor:
            running.acquire()
            if recording.begin():
                self.found_killed_run()
            outcome = supervisor.outcome_of(lambda: self._work(settings))
            if outcome.exit_code == WRONG_USAGE and not self.by_os:
                recording.discard()
                message, _, hint = str(outcome.error).partition("\n")
                raise OndatraError(message, hint, WRONG_USAGE)
            return self._close(recording, outcome)

    def _work(self, settings: Settings) -> Outcome:
        if self.job != PIPELINE:
            from ondatra_sched.jobs.run import rehearse_job, run_job

            do = rehearse_job if self.is_dry else run_job
            return do(settings, settings.job(self.job), self.transcript)
        from ondatra_sched.pipeline.request import Request
        from ondatra_sched.pipeline.run import run_pipeline

        request = self.request or Request()
        return Outcome.of_models(run_pipeline(self.layout, settings.database, request, self.transcript))

    def _rehearse(self) -> Outcome:
        with reading_turn(self.layout, self.transcript.note):
            outcome = self._work(self.settings())
        self.transcript.line("dry run: nothing was changed")
        return outcome


class Tick(Runner):
    """A run that the OS starts. It alone is queued, timed, retried and alerted on."""

    by_os = True

    def __init__(self, firing: Firing, outlet: Outlet, exit_now: "Callable[[int], object]") -> None:
        self._firing = firing
        self._trigger = firing.trigger
        self._attempt = firing.attempt
        super().__init__(firing.find_project(), firing.job or PIPELINE, outlet, None, exit_now)
        self._queue = Queue(self.layout, self.job)

    def serve(self) -> int:
        """All that one start by the OS does. Returns the exit code."""
        firing = self._firing
        for note in firing.notes:
            self.transcript.note(note)
        if firing.sync_is_due() and not self._sync():
            return 0
        self._trigger = firing.take_trigger()
        if firing.is_served:
            self.transcript.note("the queued run has served this trigger too")
            return 0
        if firing.is_extra():
            Recording(self.history, self.new_start()).end(Outcome(SKIPPED))
            self.transcript.note("dropped a firing on a day that is not in the schedule")
            return 0
        while True:
            with self._queue:
                if not self._queue.join():
                    self.transcript.note("a run is queued already, and serves this trigger too")
                    return 0
                if self._queue.had_to_wait:
                    self._trigger = QUEUED
                outcome = self._attempts()
                self._conclude(outcome)
            if outcome.status == INTERRUPTED or not firing.is_owed_a_run():
                return outcome.exit_code
            self._trigger, self._attempt = QUEUED, 1

    def new_start(self) -> Start:
        return Start(self.job, self._trigger, by_os=True, attempt=self._attempt)

    def patience(self) -> float:
        return max(DEFAULT_TIMEOUT, self.settings().timeout)

    def timeout(self, settings: Settings) -> float:
        return settings.policy_of(self.job).timeout

    def turn_has_come(self) -> None:
        self._queue.leave_waiting_room()
        self._firing.begin()

    def found_killed_run(self) -> None:
        self._alerter().tell(self.start, Outcome(INTERRUPTED, KILLED))

    def ended_by_force(self, outcome: Outcome) -> None:
        carries_on = outcome.status != INTERRUPTED and sys.platform != "win32"  # which has no exec
        if carries_on and self._announce_retry():
            self._firing.start_afresh(self._trigger, self._attempt + 1)
        self._conclude(outcome)
        if carries_on and self._firing.is_owed_a_run():
            self._firing.start_afresh(QUEUED, 1)

    def _conclude(self, outcome: Outcome) -> None:
        if self.may_owe_word or outcome.status != OK:
            alerter = self._alerter()
            asked_to_stop = outcome.status == INTERRUPTED
            alerter.tell(self.start, outcome, now=not asked_to_stop)
            if not asked_to_stop:
                alerter.beat(self.job, outcome)

    def _attempts(self) -> Outcome:
        while True:
            if self._attempt > 1:
                time.sleep(_pause_after(self._attempt - 1))
            outcome = self.attempt()
            if outcome.status in (OK, INTERRUPTED) or not self._announce_retry():
                return outcome
            self._attempt += 1

    def _announce_retry(self) -> bool:
        """False if none is left."""
        retries = self._best_settings().policy_of(self.job).retries
        if self._attempt > retries:
            return False
        self.transcript.note(f"retry {self._attempt} of {retries} in {duration(_pause_after(self._attempt))}")
        return True

    def _sync(self) -> bool:
        """Applies a saved `ondatra.toml`. Returns whether there is a run to do after that."""
        from ondatra_sched.jobs.check import check_job
        from ondatra_sched.schedule.sync import sync_after_save

        is_watcher = self._firing.is_watcher
        is_synced = sync_after_save(self.layout, check_job, self.transcript.note, is_watcher=is_watcher)
        # This very job may be one that the file no longer has.
        is_dropped = is_synced and self.job != PIPELINE and self.job not in self._best_settings().jobs
        return not (is_watcher or is_dropped)

    def _best_settings(self) -> Settings:
        try:
            return self.settings()
        except OndatraError:
            from ondatra_sched.project.settings_file import salvage_alerts

            return salvage_alerts(self.layout)

    def _alerter(self) -> "Alerter":
        from ondatra_sched.runs.alerts import Alerter

        return Alerter(self.layout, self._best_settings(), self.transcript.note)


def _pause_after(attempt: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** (attempt - 1), LONGEST_RETRY_SECONDS)
