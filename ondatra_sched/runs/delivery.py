"""Carries an alert or a heartbeat out, within a time limit. No error here repeats a URL: it is a secret."""

import html
import json
import os
import signal
import subprocess
import sys
import threading
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from ondatra_sched import __version__
from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.outcome import shortened

TIME_LIMIT_SECONDS = 10.0
_LONGEST_MESSAGE = 3000


def run_command(argv: list[str], details: str, folder: str, variables: Mapping[str, str]) -> None:
    program = os.path.expanduser(argv[0])
    if os.path.dirname(program):
        program = os.path.join(folder, program)  # Windows would look in our folder, not the child's
    try:
        child = subprocess.Popen(
            [program, *argv[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=variables,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # pythonw has no console to lend
        )
    except (OSError, ValueError) as error:
        raise OndatraError(f"cannot start {argv[0]}: {getattr(error, 'strerror', error)}") from None
    said: list[bytes] = []
    # In a thread, since a process that the command leaves behind may keep its pipes open.
    talk = threading.Thread(
        target=lambda: said.append(child.communicate(details.encode() + b"\n")[1]), daemon=True
    )
    talk.start()
    try:
        exit_code = child.wait(TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        _kill(child)
        raise OndatraError(f"{argv[0]} took more than {TIME_LIMIT_SECONDS:g} s") from None
    if exit_code:
        talk.join(1)
        last_words = b"".join(said).decode(errors="replace").strip().rpartition("\n")[2]
        raise OndatraError(f"{argv[0]} exited with code {exit_code}" + f": {last_words}" * bool(last_words))


def post_to_webhook(address: str, details: dict[str, Any]) -> None:
    verdict = "has recovered" if details["event"] == "recovered" else "failed"
    text = f"{details['project']}: {details['job']} {verdict} on {details['host']}"
    text = shortened("\n".join(filter(None, (text, details["error"]))), _LONGEST_MESSAGE)
    # Slack reads &, < and > as markup, such as <!channel>, whatever else is turned off.
    message = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    _request(address, "", json.dumps({**message, **details}).encode())


def ping(address: str, *, failed: bool) -> None:
    _request(address, "/fail" if failed else "", None)


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _request(address: str, path_suffix: str, body: bytes | None) -> None:
    """In a thread, since a socket's timeout covers neither a name lookup nor a server that trickles."""
    trouble = [f"no answer within {TIME_LIMIT_SECONDS:g} s"]

    def send() -> None:
        trouble[0] = _trouble_with_request(address, path_suffix, body)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(TIME_LIMIT_SECONDS)
    if trouble[0]:
        raise OndatraError(trouble[0])


def _trouble_with_request(address: str, path_suffix: str, body: bytes | None) -> str:
    from http.client import HTTPException, InvalidURL
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    try:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https"):
            return "its URL does not start with https:// or http://"
        login, _, host = parts.netloc.rpartition("@")
        path = parts.path.rstrip("/") + path_suffix if path_suffix else parts.path
        request = Request(parts._replace(netloc=host, path=path).geturl(), body)
        request.add_header("User-Agent", f"ondatra-sched/{__version__}")
        if body:
            request.add_header("Content-Type", "application/json")
        if login:
            request.add_unredirected_header(
                "Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}"
            )
        with urlopen(request, timeout=2 * TIME_LIMIT_SECONDS) as response:
            # A redirect turns a POST into a GET, without its body.
            return (
                "the server redirects it; use the final URL"
                if body and response.url != request.full_url
                else ""
            )
    except HTTPError as error:
        error.close()
        return f"the server answered {error.code}"
    except (ValueError, InvalidURL):
        return "its URL is not valid"
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        return getattr(cause, "strerror", None) or type(cause).__name__
