"""Plain lines for a terminal or a log. On the idle path."""

import sys

from ondatra_sched.errors import OndatraError

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """Users' text with nothing left that a terminal would obey."""
    return text.translate(_CONTROLS)


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2), flush=True)


def print_error(error: OndatraError) -> int:
    """The one place where an error becomes text and an exit code."""
    warn(f"error: {error}")
    return error.exit_code


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
