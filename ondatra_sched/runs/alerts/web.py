"""Posts to a webhook and pings a heartbeat, within a time limit. No error repeats a URL: it is a secret."""

import html
import json
import threading
from base64 import b64encode
from urllib.parse import unquote, urlsplit

from ondatra_sched import __version__
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.local_network import local_network_hint
from ondatra_sched.runs.alerts.markup import without_mentions
from ondatra_sched.runs.alerts.message import Details, body_of, title_of
from ondatra_sched.runs.alerts.refusal import REFUSING_STATUSES, Refused
from ondatra_sched.runs.outcome import shortened

TIME_LIMIT_SECONDS = 10.0
_LONGEST_MESSAGE = 3000


def send_alert(address: str, environment: Environment, details: Details) -> None:
    text = without_mentions(shortened(f"{title_of(details)}\n{body_of(details)}", _LONGEST_MESSAGE))
    # Slack reads &, < and > as markup, such as <!channel>, whatever else is turned off.
    message = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    body = json.dumps({**message, **details}).encode()
    _request(environment.expand(address, "webhook"), "", body, environment)


def ping(address: str, environment: Environment, *, failed: bool) -> None:
    _request(environment.expand(address, "heartbeat"), "/fail" * failed, None, environment)


def _request(address: str, path_suffix: str, body: bytes | None, environment: Environment) -> None:
    """Send it from a thread, since a socket's timeout covers neither a name lookup nor a slow answer."""
    errors = [OndatraError(f"no answer within {TIME_LIMIT_SECONDS:g} s")]

    def send() -> None:
        try:
            _send(address, path_suffix, body, environment)
            errors.clear()
        except OndatraError as error:
            errors[0] = error

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(TIME_LIMIT_SECONDS)
    for error in errors:
        raise error


def _send(address: str, path_suffix: str, body: bytes | None, environment: Environment) -> None:
    from http.client import HTTPException, InvalidURL
    from urllib.error import HTTPError
    from urllib.request import Request

    from ondatra_sched.project.web_access import opener_for

    try:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https"):
            raise OndatraError("its URL does not start with https:// or http://")
        login, _, host = parts.netloc.rpartition("@")
        path = parts.path.rstrip("/") + path_suffix if path_suffix else parts.path
        request = Request(parts._replace(netloc=host, path=path).geturl(), body)
        request.add_header("User-Agent", f"ondatra-sched/{__version__}")
        if body:
            request.add_header("Content-Type", "application/json")
        if login:
            credentials = b64encode(unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {credentials}")
        with opener_for(address, environment).open(request, timeout=2 * TIME_LIMIT_SECONDS) as response:
            if body and response.url != request.full_url:  # a redirect turns a POST into a GET
                raise OndatraError("the server redirects it; use the final URL")
    except HTTPError as error:
        error.close()
        kind = Refused if error.code in REFUSING_STATUSES else OndatraError
        raise kind(f"the server answered {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        if isinstance(error, (ValueError, InvalidURL)):
            raise OndatraError("its URL is not valid") from None
        reason = getattr(cause, "strerror", None) or type(cause).__name__
        hint = local_network_hint(reason)  # in the message, which is all that the log and the status show
        raise OndatraError(f"{reason}.{hint}" if hint else reason) from None
