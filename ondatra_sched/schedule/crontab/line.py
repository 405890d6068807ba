"""Writes the command of a crontab line, so that Vixie cron, cronie and BusyBox read it alike."""

import shlex
from collections.abc import Sequence

from ondatra_sched.errors import WRONG_USAGE, OndatraError

MAX_COMMAND_BYTES = 990


def command(argv: Sequence[str]) -> str:
    """Quote the command and discard its output, since the runner keeps its own log."""
    text = " ".join(map(_word, argv)) + " >/dev/null 2>&1"
    if len(text.encode()) > MAX_COMMAND_BYTES:
        raise OndatraError(
            f"The command takes {len(text.encode())} bytes, and cron's limit is {MAX_COMMAND_BYTES}.",
            "Move the project to a shorter path.",
            WRONG_USAGE,
        )
    return text


def _word(text: str) -> str:
    """Quote one word. Outside quotes, `\\%` is right whether cron or the shell takes the backslash off.

    Debian's cron halves a doubled backslash, so quotes come between any two.
    """
    parts = (shlex.quote(part).replace("\\", "\\''") for part in text.split("%"))
    return "\\%".join(parts)
