"""Sends a message to an Apprise URL.

Apprise runs in a child process. There it sees the proxies and certificates of `.env`, and it can be ended
at the time limit.
"""

import json
import subprocess
import sys
from importlib.util import find_spec
from urllib.parse import unquote

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import PLACEHOLDER, Environment
from ondatra_sched.runs.alerts.command import NO_WINDOW
from ondatra_sched.runs.alerts.message import RECOVERED, TEST, Details, body_of, title_of
from ondatra_sched.runs.alerts.refusal import Refused

ALERT_SECONDS = 30.0
_LEVELS = {RECOVERED: "success", TEST: "info"}


def name_of(written: str) -> str:
    """Return a name for the URL that gives nothing away."""
    if PLACEHOLDER.fullmatch(written):
        return written
    return f"{written.partition('://')[0] if '://' in written else 'URL'} #{digest(written)[:4]}"


def url_of(written: str, environment: Environment, where: str) -> str:
    """Fill in the URL, and keep it out of messages. Raise if Apprise is not installed."""
    if not find_spec("apprise"):
        raise OndatraError(
            f"{where}: this URL needs Apprise, which is not installed.",
            "Install it beside ondatrasql: pip install apprise (the extra `notify`).",
        )
    url = environment.expand(written, where).strip()
    environment.hide(url)
    environment.hide(unquote(url))
    return url


def send_alert(written: str, root: str, environment: Environment, details: Details) -> None:
    message = {"title": title_of(details), "body": body_of(details)}
    level = _LEVELS.get(details["event"], "failure")
    send(
        url_of(written, environment, "notify"), {**message, "level": level}, root, environment, ALERT_SECONDS
    )


def send(url: str, message: dict[str, str], root: str, environment: Environment, seconds: float) -> None:
    """`message` has the arguments of `apprise_sender.deliver`."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "ondatra_sched.runs.alerts.apprise_sender"],
            input=json.dumps({"url": url, **message}).encode(),
            capture_output=True,
            cwd=root,
            env=environment.variables(),
            timeout=seconds,
            creationflags=NO_WINDOW,
        )
    except subprocess.TimeoutExpired:
        raise OndatraError(f"no answer within {seconds:g} s") from None
    except (OSError, ValueError) as error:
        raise OndatraError(f"cannot start Apprise: {error}") from None
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OndatraError(f"Apprise failed: {last_words}")
    if failure := json.loads(done.stdout.splitlines()[-1]):
        raise (Refused if failure["is_refused"] else OndatraError)(failure["message"])
