"""Lists the channels of `[alerts]`, each as a function that sends an alert or raises."""

from collections.abc import Callable
from functools import partial

from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Settings
from ondatra_sched.runs.alerts import command, notify, web
from ondatra_sched.runs.alerts.message import Details

Channel = Callable[[Details], None]


def channels_of(settings: Settings, environment: Environment) -> dict[str, Channel]:
    """Return them by a name that holds no secret, and stays the same from run to run."""
    alerts, root = settings.alerts, settings.layout.root
    channels: dict[str, Channel] = {}
    if alerts.command:
        channels["command"] = partial(command.send_alert, alerts.command, root, environment)
    if alerts.webhook:
        channels["webhook"] = partial(web.send_alert, alerts.webhook, environment)
    for url in alerts.notify:
        channels[f"notify {notify.name_of(url)}"] = partial(notify.send_alert, url, root, environment)
    return channels
