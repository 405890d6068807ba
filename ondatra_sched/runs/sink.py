"""Where a run's lines go, beside its log. On the idle path."""

import io
import os
import sys

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.project.secrets import redact_for_terminal
from ondatra_sched.runs.logs.writer import dated

if TYPE_CHECKING:
    from typing import TextIO


class Sink:
    """This one shows nothing. The text that it is given is safe for a terminal."""

    def line(self, text: str) -> None:
        """The run's report."""

    def note(self, text: str) -> None:
        """What is said along the way."""

    def error(self, text: str) -> None:
        """Why the run stopped."""

    def busy(self, activity: str) -> None:
        """What is being done now; empty once nothing is."""

    def leave_descriptors(self) -> None:
        """From now on it writes to copies of the descriptors 1 and 2, which a source's output takes over."""

    def restore_descriptors(self) -> None:
        """Points 1 and 2 back at where it writes."""


class PlainSink(Sink):
    """The report on stdout and the rest on stderr, as they are when it is made."""

    def __init__(self, *, report: bool = True, notes: bool = True, with_times: bool = False) -> None:
        self._stdout = sys.stdout if report else None
        self._shows_notes = notes
        self._stderr = sys.stderr
        self._with_times = with_times
        self._copies: dict[int, int] = {}

    def line(self, text: str) -> None:
        self._write(text, self._stdout)

    def note(self, text: str) -> None:
        self._write(redact_for_terminal(text), self._stderr if self._shows_notes else None)

    def error(self, text: str) -> None:
        self._write(text, self._stderr)

    def leave_descriptors(self) -> None:
        if not self._copies:
            self._stdout, self._stderr = self._stdout and self._copy(self._stdout), self._copy(self._stderr)

    def restore_descriptors(self) -> None:
        for number, copy in self._copies.items():
            os.dup2(copy, number)

    def _copy(self, stream: "TextIO") -> "TextIO":
        copy = self._copies[stream.fileno()] = os.dup(stream.fileno())
        unbuffered = open(copy, "wb", 0, closefd=False)  # noqa: SIM115
        return io.TextIOWrapper(unbuffered, stream.encoding, stream.errors)

    def _write(self, text: str, stream: "TextIO | None") -> None:
        try:
            if stream:
                stream.write(f"{dated(text) if self._with_times else text}\n")
                stream.flush()
        except OSError:
            pass  # a closed pipe or a full disk must not stop the run
