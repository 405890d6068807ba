"""Alerts each channel when a problem begins or ends, and never twice for the same one."""

import json
from collections.abc import Callable
from sqlite3 import Connection

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import Settings
from ondatra_sched.runs import report
from ondatra_sched.runs.alerts import web
from ondatra_sched.runs.alerts.channels import channels_of
from ondatra_sched.runs.alerts.message import Details, cut_short, describe
from ondatra_sched.runs.alerts.refusal import Refused
from ondatra_sched.runs.history.writer import HistoryWriter, storable
from ondatra_sched.runs.outcome import OK, Outcome, Problem, Start

# For each job and channel. The oldest go first, so that the last word is always the true one.
KEPT_UNDELIVERED = 10

# With no channel, problems are noted under this one, so that an idle tick finds that none is new.
_NOBODY = ""

Undelivered = tuple[int, str, str]  # id, channel, details


class Alerter:
    """Nothing here raises: trouble with an alert is a note in the log, and makes the schedule unhealthy."""

    def __init__(self, layout: Layout, settings: Settings, note: Callable[[str], None]) -> None:
        self._layout = layout
        self._settings = settings
        self._note = note
        self._history = HistoryWriter(layout, lambda _: None)
        self._environment = Environment(layout, strict=False)
        self._channels = channels_of(settings, self._environment)

    def alert(self, start: Start, outcome: Outcome, *, now: bool = True) -> None:
        """Queue what is new, and send the queue, oldest first. Unless `now`, the next run sends it."""
        queue = self._history.change(lambda database: self._enqueue(database, start, outcome))
        if queue is None:  # with no memory of the last alert, one too many is better than none
            details = json.dumps(describe(self._layout, start, outcome, outcome.problems()))
            queue = [(0, channel, details) for channel in self._channels if outcome.problems()]
        if now:
            for channel in self._channels:
                self._deliver([alert for alert in queue if alert[1] == channel])

    def ping_heartbeat(self, job: str, outcome: Outcome) -> None:
        if address := self._settings.policy_of(job).heartbeat:
            try:
                web.ping(address, self._environment, failed=outcome.status != OK)
            except OndatraError as error:
                self._note(f"the heartbeat was not sent: {error.message}")

    def _enqueue(self, database: Connection, start: Start, outcome: Outcome) -> list[Undelivered]:
        job, channels = start.job, list(self._channels) or [_NOBODY]
        for channel in channels:
            rows = database.execute(
                "SELECT kind, model, label FROM told WHERE job = ? AND channel = ?", (job, channel)
            )
            told: list[Problem] = rows.fetchall()
            problems = _open_problems(outcome, told)
            if problems.keys() == set(told):
                continue
            database.execute("DELETE FROM told WHERE job = ? AND channel = ?", (job, channel))
            database.executemany(
                "INSERT INTO told VALUES (?, ?, ?, ?, ?)", [(job, channel, *problem) for problem in problems]
            )
            if channel != _NOBODY:
                _add(database, job, channel, describe(self._layout, start, outcome, problems, told))
        if outcome.is_complete:  # or a channel may only seem to be gone, as the settings could not be read
            for table in ("told", "undelivered"):
                others = f"channel NOT IN ({', '.join('?' * len(channels))})"
                database.execute(f"DELETE FROM {table} WHERE job = ? AND {others}", (job, *channels))
        waiting = "SELECT id, channel, details FROM undelivered WHERE job = ? AND NOT dropped ORDER BY id"
        return database.execute(waiting, (job,)).fetchall()

    def _deliver(self, alerts: list[Undelivered]) -> None:
        for number, channel, details in alerts:
            try:
                self._send(channel, json.loads(details))
            except OndatraError as error:
                is_dropped = isinstance(error, Refused)
                fate = "is dropped" if is_dropped else "is tried again at the next run"
                self._note(f"the alert {channel} failed, and {fate}: {error.message}")
                why = storable(self._environment.secrets.redact(error.message))
                self._edit(
                    "UPDATE undelivered SET error = ?, dropped = ? WHERE id = ?", why, is_dropped, number
                )
                if not is_dropped:
                    return
            else:
                self._note(f"alert sent by {channel}: {json.loads(details)['event']}")
                self._edit(
                    "DELETE FROM undelivered WHERE id = ? OR (dropped AND channel = ?)", number, channel
                )

    def _send(self, channel: str, details: Details) -> None:
        try:
            self._channels[channel](details)
        except Refused:
            self._channels[channel](cut_short(details))

    def _edit(self, sql: str, *values: object) -> None:
        self._history.change(lambda database: database.execute(sql, values).rowcount)


def _open_problems(outcome: Outcome, told: list[Problem]) -> dict[Problem, str]:
    """Return the run's problems, and the earlier ones that it did not get far enough to judge."""
    actions = {storable(model.name): model.action for model in outcome.models}

    def is_judged(model: str) -> bool:
        return (
            actions[model] not in (report.BLOCKED, report.FAILED) if model in actions else outcome.is_complete
        )

    unjudged = {problem: "" for problem in told if not is_judged(problem[1])}
    found = outcome.problems().items()
    return unjudged | {(kind, storable(model), label): text for (kind, model, label), text in found}


def _add(database: Connection, job: str, channel: str, details: Details) -> None:
    database.execute(
        "INSERT INTO undelivered (job, channel, details) VALUES (?, ?, ?)",
        (job, channel, json.dumps(details)),
    )
    database.execute(
        "DELETE FROM undelivered WHERE id IN (SELECT id FROM undelivered "
        "WHERE job = ? AND channel = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        (job, channel, KEPT_UNDELIVERED),
    )
