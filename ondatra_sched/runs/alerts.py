"""Says once that a job has begun to fail, and once that it has recovered."""

import json
import socket
from collections.abc import Callable
from datetime import datetime
from sqlite3 import Connection

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import Settings
from ondatra_sched.runs import delivery, report
from ondatra_sched.runs.history_file import OK
from ondatra_sched.runs.history_writer import HistoryWriter
from ondatra_sched.runs.outcome import Outcome, Start

# For each job and channel. The oldest go first, so that the last word is always the true one.
KEPT_UNDELIVERED = 10

Undelivered = tuple[int | None, str, str]  # id, channel, details


class Alerter:
    """Nothing here raises: trouble with an alert is a note in the log."""

    def __init__(self, layout: Layout, settings: Settings, note: Callable[[str], None]) -> None:
        self._layout = layout
        self._settings = settings
        self._note = note
        self._history = HistoryWriter(layout, lambda _: None)
        self._environment = Environment(layout, strict=False)
        alerts = settings.alerts
        self._channels = ["command"] * bool(alerts.command) + ["webhook"] * bool(alerts.webhook)

    def tell(self, start: Start, outcome: Outcome, *, now: bool = True) -> None:
        """Sends what is owed, oldest first. Unless `now`, that is left to the next run."""
        details = json.dumps(self._details(start, outcome))
        failing = outcome.status != OK
        owed = self._history.change(lambda db: self._enqueue(db, start.job, failing, details))
        if owed is None:  # with no memory of the last alert, one too many is better than none
            owed = [(None, channel, details) for channel in self._channels if failing]
        if now:
            for channel in self._channels:
                self._deliver([alert for alert in owed if alert[1] == channel])

    def beat(self, job: str, outcome: Outcome) -> None:
        if address := self._settings.policy_of(job).heartbeat:
            try:
                delivery.ping(self._environment.expand(address, "heartbeat"), failed=outcome.status != OK)
            except OndatraError as error:
                self._note(f"the heartbeat was not sent: {error.message}")

    def _enqueue(self, database: Connection, job: str, failing: bool, details: str) -> list[Undelivered]:
        if self._channels or not failing:
            flip = "UPDATE jobs SET alerted = ? WHERE job = ? AND alerted != ?"
            if database.execute(flip, (failing, job, failing)).rowcount:
                rows = [(job, channel, details) for channel in self._channels]
                database.executemany("INSERT INTO undelivered VALUES (NULL, ?, ?, ?)", rows)
        for channel in ("command", "webhook"):
            # After a failure a channel may only seem to be gone, since the settings could not be read.
            kept = KEPT_UNDELIVERED if failing or channel in self._channels else 0
            database.execute(
                "DELETE FROM undelivered WHERE id IN (SELECT id FROM undelivered "
                "WHERE job = ? AND channel = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                (job, channel, kept),
            )
        waiting = "SELECT id, channel, details FROM undelivered WHERE job = ? ORDER BY id"
        return database.execute(waiting, (job,)).fetchall()

    def _deliver(self, alerts: list[Undelivered]) -> None:
        for number, channel, details in alerts:
            try:
                self._send(channel, details)
            except OndatraError as error:
                trouble = f"the alert {channel} failed, and is tried again at the next run: {error.message}"
                self._note(trouble)
                return
            self._note(f"alert sent by {channel}: {json.loads(details)['event']}")
            self._forget(number)

    def _send(self, channel: str, details: str) -> None:
        alerts, environment = self._settings.alerts, self._environment
        if channel == "webhook":
            delivery.post_to_webhook(environment.expand(alerts.webhook, "webhook"), json.loads(details))
        else:
            argv = [environment.expand(word, "command") for word in alerts.command]
            variables = {**environment.from_file, **environment.shell}
            delivery.run_command(argv, details, self._layout.root, variables)

    def _forget(self, number: int | None) -> None:
        self._history.change(
            lambda db: db.execute("DELETE FROM undelivered WHERE id = ?", (number,)).rowcount
        )

    def _details(self, start: Start, outcome: Outcome) -> dict[str, object]:
        return {
            "event": "recovered" if outcome.status == OK else "failed",
            "project": self._layout.name,
            "path": self._layout.root,
            "host": socket.gethostname(),
            "job": start.job,
            "trigger": start.trigger,
            "status": outcome.status,
            "started_at": datetime.fromtimestamp(start.at).astimezone().isoformat(timespec="seconds"),
            "finished_at": datetime.fromtimestamp(outcome.at).astimezone().isoformat(timespec="seconds"),
            "attempt": start.attempt,
            "error": outcome.error,
            "failed_models": [model.name for model in outcome.models if model.action == report.FAILED],
        }
