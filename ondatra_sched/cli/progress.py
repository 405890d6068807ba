"""Shows a run on a terminal. On the idle path: rich is loaded only once work has proved long."""

import os
import sys
import time
from _thread import allocate_lock

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.runs.sink import PlainSink, Sink

if TYPE_CHECKING:
    from typing import TextIO

    from rich.console import Console

_QUIET_SECONDS = 0.5
_FRAME_SECONDS = 0.1
_HANGING_INDENT = " " * 6


def screen_sink() -> Sink:
    return ProgressSink() if sys.stdout.isatty() else PlainSink()


def _wrapped(text: str, stream: "TextIO | None") -> str:
    """Break long lines between words, where the terminal would break them in mid-word."""
    try:
        width = os.get_terminal_size(stream.fileno()).columns if stream else 0
    except (OSError, ValueError):  # stderr may be a file
        return text
    lines = text.split("\n")
    if width <= len(_HANGING_INDENT) or all(len(line) <= width for line in lines):
        return text
    from textwrap import TextWrapper

    wrapper = TextWrapper(width, "", _HANGING_INDENT, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) if len(line) > width else line for line in lines)


class ProgressSink(PlainSink):
    """Keeps one line below the report, which it erases before anything else is written."""

    folds_skips = True

    def __init__(self) -> None:
        super().__init__()
        self._console: Console | None = None
        self._screen = allocate_lock()
        self._activity = ""
        self._since = 0.0
        self._animating = False

    def busy(self, activity: str) -> None:
        with self._screen:
            self._activity, self._since = activity, time.monotonic()
            self._erase()
        if activity and not self._animating:
            from threading import Thread

            self._animating = True
            Thread(target=self._animate, daemon=True).start()

    def _write(self, text: str, stream: "TextIO | None") -> None:
        with self._screen:
            self._erase()
            super()._write(_wrapped(text, stream), stream)

    def _animate(self) -> None:
        time.sleep(_QUIET_SECONDS)
        if not self._activity:
            return
        from rich.console import Console
        from rich.spinner import Spinner
        from rich.text import Text

        console = Console(file=self._stdout)
        if console.is_dumb_terminal:
            return
        self._console = console
        frames = Spinner("line" if console.legacy_windows or console.options.ascii_only else "dots").frames
        try:
            while True:
                with self._screen:
                    if not self._activity:
                        return
                    now = time.monotonic()
                    frame = frames[int(now / _FRAME_SECONDS) % len(frames)]
                    line = Text.assemble((frame, "cyan"), f" {now - self._since:.0f}s ", self._activity)
                    line.truncate(console.width - 1, overflow="crop")
                    self._erase()
                    console.print(line, end="")
                time.sleep(_FRAME_SECONDS)
        except OSError:
            self._console = None  # the terminal has hung up

    def _erase(self) -> None:
        if self._console:
            from contextlib import suppress

            from rich.control import Control
            from rich.segment import ControlType

            with suppress(OSError):
                self._console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
