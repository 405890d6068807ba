"""Shows a run's lines on the screen. On the idle path."""

import sys

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.project.secrets import redact_for_terminal
from ondatra_sched.runs.logs.writer import dated

if TYPE_CHECKING:
    from typing import TextIO


class Sink:
    """This one shows nothing. The text that it is given is safe for a terminal."""

    folds_skips = False  # whether it wants one line for all the skipped models of a large project

    def line(self, text: str) -> None:
        """Show a line of the run's report."""

    def note(self, text: str) -> None:
        """Show what is said along the way."""

    def error(self, text: str) -> None:
        """Show why the run stopped."""

    def busy(self, activity: str) -> None:
        """Show what is being done now, which is empty once nothing is."""


class PlainSink(Sink):
    """Writes the report to stdout and the rest to stderr, as they are when it is made."""

    def __init__(self, *, report: bool = True, notes: bool = True, with_times: bool = False) -> None:
        self._stdout = sys.stdout if report else None
        self._shows_notes = notes
        self._stderr = sys.stderr
        self._with_times = with_times

    def line(self, text: str) -> None:
        self._write(text, self._stdout)

    def note(self, text: str) -> None:
        self._write(redact_for_terminal(text), self._stderr if self._shows_notes else None)

    def error(self, text: str) -> None:
        self._write(text, self._stderr)

    def _write(self, text: str, stream: "TextIO | None") -> None:
        try:
            if stream:
                stream.write(f"{dated(text) if self._with_times else text}\n")
                stream.flush()
        except OSError:
            pass  # a closed pipe or a full disk must not stop the run
