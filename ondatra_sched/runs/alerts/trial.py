"""Sends a test to each channel, with no more variables than a scheduled run has."""

import os
from collections.abc import Iterator
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import SETTINGS_FILE, Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.runs.alerts import web
from ondatra_sched.runs.alerts.channels import channels_of
from ondatra_sched.runs.alerts.message import TEST, describe
from ondatra_sched.runs.history.reader import undelivered_alerts
from ondatra_sched.runs.history.writer import HistoryWriter
from ondatra_sched.runs.outcome import MANUAL, OK, Outcome, Start

# What cron, systemd and launchd all set. Task Scheduler gives a task all of the user's variables.
_TIMER_VARIABLES = ("HOME", "LOGNAME", "USER")
_TIMER_PATH = "/usr/bin:/bin"


def try_channels(layout: Layout) -> Iterator[dict[str, Any]]:
    """Yield each channel's name, and its error if it has one."""
    settings = load_settings(layout, PIPELINE)
    shell = {name: os.environ[name] for name in _TIMER_VARIABLES if name in os.environ} | {
        "PATH": _TIMER_PATH
    }
    environment = Environment(layout, os.environ if os.name == "nt" else shell)
    channels = channels_of(settings, environment)
    if heartbeat := settings.policy.heartbeat:
        channels["heartbeat"] = lambda _: web.ping(heartbeat, environment, failed=False)
    if not channels:
        raise OndatraError(
            f"{SETTINGS_FILE} has no channel under [alerts].",
            'Add one, such as notify = ["${TEAM_CHANNEL}"], and put its URL in .env.',
        )
    details = {**describe(layout, Start(PIPELINE, MANUAL, by_os=False), Outcome(OK), {}), "event": TEST}
    for name, send in channels.items():
        try:
            send(details)
        except OndatraError as error:
            yield {"channel": name, "ok": False, "error": str(error)}
        else:
            _forget_dropped(layout, name)
            yield {"channel": name, "ok": True, "error": None}


def _forget_dropped(layout: Layout, channel: str) -> None:
    if undelivered_alerts(layout):
        delete = "DELETE FROM undelivered WHERE dropped AND channel = ?"
        HistoryWriter(layout, lambda _: None).change(lambda db: db.execute(delete, (channel,)).rowcount)
