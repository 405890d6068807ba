"""Fits a message to its service, and has Apprise send it. As a program, it reads the message from stdin."""

import html
import json
import os
import re
import ssl
import sys
from urllib.parse import unquote

import certifi
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.alerts.markup import fenced, fitted, without_mentions
from ondatra_sched.runs.alerts.refusal import REFUSING_STATUSES, Refused

# These draw Markdown in any message, and a code block in letters of one width.
_WITH_CODE_BLOCKS = {"Slack", "Discord", "Guilded", "Mattermost", "Zulip"}
_LONGEST_BODY = 2900  # a block of Slack's takes 3,000 characters
_LONGEST_TITLE = 150


def service_of(url: str) -> NotifyBase:
    # With no images, no message makes its reader fetch anything.
    asset = AppriseAsset(app_id="ondatrasql", app_desc="ondatrasql", image_url_mask="", image_url_logo="")
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise OndatraError("Apprise does not know this URL, or a part of it is missing")
    return service


def deliver(url: str, title: str, body: str, level: str = "info", attachment: str = "") -> None:
    """Send the message, with the file where the service takes one. Raise if it is not delivered."""
    service, sender = service_of(url), Apprise()
    title, body, markup = _fit(service, fitted(title, _LONGEST_TITLE), body)
    service.overflow_mode = OverflowMode.TRUNCATE  # escapes may have made it longer
    sender.add(service)
    attach = attachment if attachment and service.attachment_support else None
    with sender.notify(body, title, level, markup, attach=attach, interpret_escapes=False) as result:
        if not result:
            said = " ".join(dict.fromkeys(entry.message for entry in result.logs())) or "it was not sent"
            statuses = [int(status) for status in re.findall(r"error=(\d+)", said)]
            is_refused = statuses and all(status in REFUSING_STATUSES for status in statuses)
            raise (Refused if is_refused else OndatraError)(_without_parts_of(url, said))


def _without_parts_of(url: str, text: str) -> str:
    """Apprise names a topic or a token alone, and each may be all that it takes to post."""
    parts = re.findall(r"[\w.~+-]{6,}", unquote(url.partition("://")[2].partition("?")[0]))
    return re.sub("|".join(map(re.escape, parts)), "***", text) if parts else text


def _fit(service: NotifyBase, title: str, body: str) -> tuple[str, str, NotifyFormat]:
    """Return the title, the body and its format. Apprise escapes plain text for a service that has none."""
    name = str(service.service_name)
    if name == "E-Mail":
        return title, f"<pre>{html.escape(fitted(body, 100_000))}</pre>", NotifyFormat.HTML
    if name != "ntfy":
        title, body = without_mentions(title), without_mentions(body)
    room = min(service.body_maxlen - len(title.encode()) - 10, _LONGEST_BODY)
    if name in _WITH_CODE_BLOCKS:
        return title, fenced(body, room), service.resolve_format(NotifyFormat.MARKDOWN)
    if service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN:
        body = body.replace("\n", "\n\n")  # or its lines would run together
    return title, fitted(body, max(room, 100)), NotifyFormat.TEXT


def _main() -> None:
    # Python's own TLS and `requests` each read one of these. The Python of python.org has no bundle on macOS.
    bundle = ssl.get_default_verify_paths().cafile or certifi.where()
    os.environ.setdefault("REQUESTS_CA_BUNDLE", os.environ.setdefault("SSL_CERT_FILE", bundle))
    try:
        deliver(**json.load(sys.stdin))
        print("null")
    except OndatraError as error:
        print(json.dumps({"message": error.message, "is_refused": isinstance(error, Refused)}))


if __name__ == "__main__":
    _main()
