"""Prints plain lines to the terminal, without secrets. On the idle path."""

import os
import sys

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.secrets import redact_for_terminal

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """Return the text with nothing left that a terminal would obey."""
    return text.translate(_CONTROLS)


def say(text: str, *, verbatim: bool = False) -> None:
    """Print to stdout. Only the rows that a user has asked for are `verbatim`, with secrets left in."""
    print(printable(text if verbatim else redact_for_terminal(text)), flush=True)


def warn(text: str) -> None:
    print(printable(redact_for_terminal(text)), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    import json

    print(json.dumps(redact_for_terminal(value), indent=2), flush=True)


class StdoutKeptClear:
    """Sends stdout to stderr within a `with`. DuckDB prints too, if `config/` turns on its log."""

    def __enter__(self) -> None:
        self._stdout = os.dup(1)
        os.dup2(2, 1)

    def __exit__(self, *_: object) -> None:
        sys.stdout.flush()
        os.dup2(self._stdout, 1)
        os.close(self._stdout)


def print_error(error: OndatraError) -> int:
    """Print the error, and return its exit code."""
    warn(f"error: {error}")
    return error.exit_code


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
