"""Hands an alert to the program of `[alerts] command`, within a time limit."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.runs.alerts.message import Details

TIME_LIMIT_SECONDS = 10.0
# A program that pythonw starts would open a console of its own.
NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def argv_of(words: Sequence[str], root: str, environment: Environment, where: str) -> list[str]:
    """Fill in a command's variables, and start the path of its program at the project's root."""
    program, *arguments = (environment.expand(word, where) for word in words)
    program = os.path.expanduser(program)
    return [os.path.join(root, program) if os.path.dirname(program) else program, *arguments]


def send_alert(words: Sequence[str], root: str, environment: Environment, details: Details) -> None:
    try:
        child = subprocess.Popen(
            argv_of(words, root, environment, "command"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=root,
            env=environment.variables(),
            start_new_session=True,
            creationflags=NO_WINDOW,
        )
    except (OSError, ValueError) as error:
        raise OndatraError(f"cannot start {words[0]}: {getattr(error, 'strerror', error)}") from None
    said: list[bytes] = []
    # In a thread, since a process that the command leaves behind may keep its pipes open.
    talk = threading.Thread(
        target=lambda: said.append(child.communicate(json.dumps(details).encode() + b"\n")[1]), daemon=True
    )
    talk.start()
    try:
        exit_code = child.wait(TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        _kill(child)
        raise OndatraError(f"{words[0]} took more than {TIME_LIMIT_SECONDS:g} s") from None
    if exit_code:
        talk.join(1)
        last_words = b"".join(said).decode(errors="replace").strip().rpartition("\n")[2]
        raise OndatraError(f"{words[0]} exited with code {exit_code}" + f": {last_words}" * bool(last_words))


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
