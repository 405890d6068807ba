"""Serves a start by the OS. Only such a run is queued, timed, retried and alerted on. On the idle path."""

import time

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import is_root
from ondatra_sched.project.settings import DEFAULT_TIMEOUT, PIPELINE, Settings
from ondatra_sched.runner import Runner
from ondatra_sched.runs.history.recording import Recording
from ondatra_sched.runs.outcome import INTERRUPTED, KILLED, OK, QUEUED, Outcome, Start
from ondatra_sched.runs.queue import Queue
from ondatra_sched.runs.sink import Sink
from ondatra_sched.runs.transcript import duration
from ondatra_sched.schedule.firing import Firing

if TYPE_CHECKING:
    from collections.abc import Callable

    from ondatra_sched.runs.alerts.alerter import Alerter

FIRST_RETRY_SECONDS = 2.0
LONGEST_RETRY_SECONDS = 300.0


class Tick(Runner):
    by_os = True

    def __init__(self, firing: Firing, sink: Sink, exit_now: "Callable[[int], object]") -> None:
        self._firing = firing
        self._trigger = firing.trigger
        self._attempt = firing.attempt
        super().__init__(firing.find_project(), firing.job or PIPELINE, sink, None, exit_now)
        self._queue = Queue(self.layout, self.job)
        self._was_there = is_root(self.layout.root)

    def serve(self) -> int:
        """Do all that one start by the OS calls for, and return the exit code."""
        firing = self._firing
        for note in firing.notes:
            self.transcript.note(note)
        if not self._sync():
            return 0
        self._trigger = firing.take_trigger()
        if firing.is_served:
            self.transcript.note("the queued run has served this trigger too")
            return 0
        if firing.is_extra():
            self.transcript.note("dropped a firing that is not a slot of the schedule")
            return 0
        with self._queue:  # kept between runs, so that a follow-up folds into any process that waits
            while self._queue.join():
                if self._queue.had_to_wait and self._attempt == 1:
                    self._trigger = QUEUED
                outcome = self._attempts()
                self._conclude(outcome)
                if outcome.status == INTERRUPTED or not firing.is_owed_a_run() or not self._sync():
                    return outcome.exit_code
                self._trigger, self._attempt = QUEUED, 1
                self._follow_a_move()
        self.transcript.note("a run is queued already, and serves this trigger too")
        return 0

    def new_start(self) -> Start:
        return Start(self.job, self._trigger, by_os=True, attempt=self._attempt)

    def lock_timeout(self) -> float:
        return max(DEFAULT_TIMEOUT, self.settings().timeout)

    def timeout(self, settings: Settings) -> float:
        return settings.policy_of(self.job).timeout

    def lock_acquired(self) -> None:
        self._follow_a_move()
        self._queue.leave_waiting_room()
        self._firing.begin()

    def found_killed_run(self) -> None:
        self._alerter().alert(self.start, Outcome(INTERRUPTED, KILLED))

    def ended_by_force(self, outcome: Outcome) -> None:
        carries_on = outcome.status != INTERRUPTED
        if carries_on and self._announce_retry():
            self._firing.start_afresh(self._trigger, self._attempt + 1)
            return
        self._conclude(outcome)
        if carries_on and self._firing.is_owed_a_run():
            self._firing.start_afresh(QUEUED, 1)

    def _supervise(self, recording: Recording) -> Outcome:
        self._firing.detach_for_work(f"{self._trigger} {self._attempt}")
        return super()._supervise(recording)

    def _conclude(self, outcome: Outcome) -> None:
        if self.alert_pending or outcome.status != OK:
            alerter = self._alerter()
            asked_to_stop = outcome.status == INTERRUPTED
            alerter.alert(self.start, outcome, now=not asked_to_stop)
            if not asked_to_stop:
                alerter.ping_heartbeat(self.job, outcome)

    def _attempts(self) -> Outcome:
        while True:
            if self._attempt > 1:
                time.sleep(_pause_after(self._attempt - 1))
                self._follow_a_move()
            outcome = self.attempt()
            if outcome.status in (OK, INTERRUPTED) or not self._announce_retry():
                return outcome
            self._attempt += 1

    def _follow_a_move(self) -> None:
        """Call it after any wait. A run in a folder that the project has left would find no models."""
        if self._was_there and not is_root(self.layout.root) and self.exit_now:
            self._firing.start_afresh(self._trigger, self._attempt)
            self.exit_now(0)

    def _announce_retry(self) -> bool:
        """Note that a retry follows, or return False if none is left."""
        retries = self._best_settings().policy_of(self.job).retries
        if self._attempt > retries:
            return False
        self.transcript.note(f"retry {self._attempt} of {retries} in {duration(_pause_after(self._attempt))}")
        return True

    def _sync(self) -> bool:
        """Applies a saved `ondatra.toml`. Returns whether there is a run to do after that."""
        if not self._firing.sync_is_due():
            return True
        from ondatra_sched.jobs.check import check_job
        from ondatra_sched.schedule.sync import sync_after_save

        self.alert_pending = True  # a new channel is told of the problems that are open
        firing = self._firing
        keeps_trying = firing.is_watcher and not firing.is_second_look
        is_synced = sync_after_save(self.layout, check_job, self.transcript.note, keeps_trying=keeps_trying)
        if firing.is_watcher:
            firing.look_again_later()
            return False
        # This very job may be one that the file no longer has.
        return not is_synced or self.job == PIPELINE or self.job in self._best_settings().jobs

    def _best_settings(self) -> Settings:
        try:
            return self.settings()
        except OndatraError:
            from ondatra_sched.project.settings_file import salvage_alerts

            return salvage_alerts(self.layout)

    def _alerter(self) -> "Alerter":
        from ondatra_sched.runs.alerts.alerter import Alerter

        return Alerter(self.layout, self._best_settings(), self.transcript.note)


def _pause_after(attempt: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** (attempt - 1), LONGEST_RETRY_SECONDS)
