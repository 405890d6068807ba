"""Runs a job once, be it the pipeline or a named one: takes its lock, does its work and records it.

On the idle path: whatever only real work needs is imported once there is some.
"""

import time

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.secrets import secrets_of
from ondatra_sched.project.settings import PIPELINE, Settings, load_settings, script_in_root
from ondatra_sched.project.settings_cache import idle_settings
from ondatra_sched.runs.history.recording import Recording
from ondatra_sched.runs.history.writer import HistoryWriter
from ondatra_sched.runs.lock import Lock, job_lock, running_lock, warehouse_lock
from ondatra_sched.runs.outcome import FAILED, MANUAL, Outcome, Start
from ondatra_sched.runs.queue import reading_turn, wait_for
from ondatra_sched.runs.sink import Sink
from ondatra_sched.runs.snapshot import idle_report
from ondatra_sched.runs.transcript import Transcript
from ondatra_sched.schedule.firing import repair_if_moved

if TYPE_CHECKING:
    from collections.abc import Callable

    from ondatra_sched.pipeline.request import Request


def checked_request(job: str, request: "Request") -> "Request | None":
    """Return None for a plain run, which alone may take the idle path."""
    if job != PIPELINE and (not request.is_whole or request.full or request.reset or request.adopt):
        raise OndatraError(
            f"Job {job!r} has no models to select, rebuild or reset.",
            "Leave out --job, or the rest.",
            WRONG_USAGE,
        )
    return request if any(vars(request).values()) else None


class Runner:
    """A run that someone types. With `exit_now` it owns the process: it takes the signals."""

    by_os = False
    _held: "Lock | None" = None

    def __init__(
        self,
        layout: Layout,
        job: str,
        sink: Sink,
        request: "Request | None" = None,
        exit_now: "Callable[[int], object] | None" = None,
    ) -> None:
        self.layout = layout
        self.job = job
        self.request = request  # None for a plain run of everything
        self.exit_now = exit_now
        self.is_dry = bool(request and request.dry_run)
        self.transcript = Transcript(layout, job, sink, by_os=self.by_os, logged=not self.is_dry)
        self.history = HistoryWriter(layout, self.transcript.note)
        self.start = self.new_start()
        self.alert_pending = False  # an alert or a heartbeat

    def run(self) -> Outcome:
        if self.job != PIPELINE:
            self.settings().job(self.job)
        if self.is_dry:
            return self._dry_run()
        try:
            if note := repair_if_moved(self.layout):
                self.transcript.note(note)
        except OndatraError as error:
            self.transcript.note(f"the schedule has not followed the project here: {error}")
        return self.attempt()

    def settings(self) -> Settings:
        return load_settings(self.layout, self.job if self.by_os else None)

    def new_start(self) -> Start:
        return Start(self.job, MANUAL, by_os=False, whole=not self.request or self.request.is_whole)

    def attempt(self) -> Outcome:
        try:
            # The pipeline lets readers have the warehouse while it fetches. Other runs still wait for it.
            with self._lock() as self._held, Lock(self.layout, f"{self._held.name}.turn") as turn:
                for lock in (turn, self._held):
                    if not lock.try_acquire():
                        wait_for(lock, self.transcript.note, self.lock_timeout())
                self.lock_acquired()
                recording = self._open()
                outcome = self._idle_outcome()
                return self._close(recording, outcome) if outcome else self._supervise(recording)
        except OndatraError as error:
            if error.exit_code == WRONG_USAGE and not self.by_os:
                raise
            self.lock_acquired()
            return self._close(self._open(), Outcome(FAILED, str(error)))

    def lock_timeout(self) -> float:
        return float("inf")

    def timeout(self, settings: Settings) -> "float | None":
        return None

    def lock_acquired(self) -> None:
        """Called before any input is read."""

    def found_killed_run(self) -> None:
        """Called if the last run that the OS started never ended."""

    def ended_by_force(self, outcome: Outcome) -> None:
        """Called just before the process ends, because its work would not stop."""

    def _lock(self) -> Lock:
        if self.job == PIPELINE:
            return warehouse_lock(self.layout)
        from ondatra_sched.jobs.connections import turn_of

        settings = self.settings()
        job = settings.job(self.job)
        # A program may well run ondatrasql itself, so it does not hold the warehouse.
        return job_lock(self.layout, self.job, "turn") if job.command else turn_of(settings, job)

    def _open(self) -> Recording:
        self.start = self.new_start()
        self.transcript.open(self.start)
        return Recording(self.history, self.start)

    def _close(self, recording: Recording, outcome: Outcome) -> Outcome:
        outcome.redact(secrets_of(self.layout)).at = time.time()
        outcome.release, outcome.commit = self.transcript.release
        self.alert_pending |= recording.end(outcome)
        self.transcript.close(self.start, outcome)
        return outcome

    def _idle_outcome(self) -> "Outcome | None":
        if self.job != PIPELINE or self.request:
            return None
        database, has_heartbeat = idle_settings(self.layout, check_jobs=not self.by_os)
        self.alert_pending |= has_heartbeat
        found = idle_report(self.layout, database, self.by_os, self.transcript, self._held)
        if not found:
            if self._held and not self._held.try_acquire():
                wait_for(self._held, self.transcript.note, self.lock_timeout())
            return None
        self.transcript.idle(*found)
        return Outcome.of_models(found[0])

    def _supervise(self, recording: Recording) -> Outcome:
        from ondatra_sched.project.environment import Environment
        from ondatra_sched.runs.supervision import Supervisor
        from ondatra_sched.warehouse.interrupting import interrupt_queries

        def abandon(outcome: Outcome) -> None:
            try:
                self.ended_by_force(self._close(recording, outcome))
            finally:
                if self.exit_now:
                    self.exit_now(outcome.exit_code)

        settings = self.settings()
        Environment(self.layout, strict=False)  # so that the secrets are known before anything is printed
        self.alert_pending = True
        supervisor = Supervisor(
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
            from ondatra_sched.jobs.run import run_job

            if not self.is_dry:
                self._use_release(settings)
            return run_job(settings, settings.job(self.job), self.transcript, dry_run=self.is_dry)
        from ondatra_sched.pipeline.request import Request
        from ondatra_sched.pipeline.run import run_pipeline

        request = self.request or Request(by_os=self.by_os)
        return Outcome.of_models(
            run_pipeline(self.layout, settings.database, request, self.transcript, self._held)
        )

    def _use_release(self, settings: Settings) -> None:
        """A typed run of a job releases its script, and `config/` if it runs on the warehouse."""
        from ondatra_sched.releases.deployment import deploying

        job, force = settings.job(self.job), bool(self.request and self.request.force)

        def runs(path: str) -> bool:
            is_on_warehouse = not (job.connection or job.command)
            return path == script_in_root(job.script) or (is_on_warehouse and path.startswith("config/"))

        with deploying(settings) as deployment:
            live = deployment.for_tick() if self.by_os else deployment.for_typed_run(force, lambda: runs)
        settings.layout = settings.layout.with_code(live.folder)
        live.tell(self.transcript)

    def _dry_run(self) -> Outcome:
        with reading_turn(self.layout, self.transcript.note):
            outcome = self._work(self.settings())
        self.transcript.line("dry run: nothing was changed")
        return outcome.redact(secrets_of(self.layout))
