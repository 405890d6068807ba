"""Sends a job's result to the Apprise URLs of its `send`."""

import os
from collections.abc import Callable

from ondatra_sched.errors import OndatraError
from ondatra_sched.jobs.script import SHOWN_ROWS, Result
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Job, Settings
from ondatra_sched.runs.alerts import notify
from ondatra_sched.runs.alerts.refusal import Refused
from ondatra_sched.runs.console import counted, printable

_TIME_LIMIT_SECONDS = 120.0


def check_urls(job: Job, environment: Environment) -> None:
    for written in job.send:
        url = notify.url_of(written, environment, job.where("send"))
        from ondatra_sched.runs.alerts.apprise_sender import service_of

        try:
            service_of(url)
        except OndatraError as error:
            raise _unsent(job, {notify.name_of(written): error}) from None


def send_result(
    settings: Settings,
    job: Job,
    result: Result,
    file: str,
    environment: Environment,
    say: Callable[[str], None],
) -> list[str]:
    """Try every URL, and raise if one failed. Return the names of those that it was sent to."""
    if not result.rows:
        say("nothing is sent, since the result has no rows")
        return []
    title = f"{settings.layout.name}: {job.name}, {counted(result.rows, 'row')}"
    body = printable(environment.secrets.redact("\n".join(result.table(SHOWN_ROWS)))) or "(no preview)"
    failures = {}
    for written in job.send:
        url, name = notify.url_of(written, environment, job.where("send")), notify.name_of(written)
        try:
            _send(url, {"title": title, "body": body}, file, settings.layout.root, environment)
            say(f"sent to {name}")
        except OndatraError as error:
            failures[name] = error
    if failures:
        raise _unsent(job, failures)
    return list(map(notify.name_of, job.send))


def _send(url: str, message: dict[str, str], file: str, root: str, environment: Environment) -> None:
    try:
        notify.send(url, {**message, "attachment": file}, root, environment, _TIME_LIMIT_SECONDS)
    except Refused:
        if not file:
            raise
        body = f"The service refused the file {os.path.basename(file)}.\n{message['body']}"
        notify.send(url, {**message, "body": body}, root, environment, _TIME_LIMIT_SECONDS)


def _unsent(job: Job, failures: dict[str, OndatraError]) -> OndatraError:
    lines = (
        f"{job.where('send')}: cannot send to {name}: {error.message}" for name, error in failures.items()
    )
    return OndatraError("\n".join(lines), "Check the URL against Apprise's page for the service.")
