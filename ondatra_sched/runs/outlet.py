"""Where a run's lines go, beside its log. On the idle path."""

import sys

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.runs.log import dated

if TYPE_CHECKING:
    from typing import TextIO


class Outlet:
    """This one shows nothing. The text that it is given is safe for a terminal."""

    def line(self, text: str) -> None:
        """The run's report."""

    def note(self, text: str) -> None:
        """What is said along the way."""

    def error(self, text: str) -> None:
        """Why the run stopped."""

    def busy(self, activity: str) -> None:
        """What is being done now; empty once nothing is."""


class PlainOutlet(Outlet):
    """The report on stdout and the rest on stderr, as they are when it is made."""

    def __init__(self, *, report: bool = True, notes: bool = True, with_times: bool = False) -> None:
        self._stdout = sys.stdout if report else None
        self._notes = sys.stderr if notes else None
        self._stderr = sys.stderr
        self._with_times = with_times

    def line(self, text: str) -> None:
        self._write(text, self._stdout)

    def note(self, text: str) -> None:
        self._write(text, self._notes)

    def error(self, text: str) -> None:
        self._write(text, self._stderr)

    def _write(self, text: str, stream: "TextIO | None") -> None:
        try:
            if stream:
                stream.write(f"{dated(text) if self._with_times else text}\n")
                stream.flush()
        except OSError:
            pass  # a closed pipe or a full disk must not stop the run
