"""Takes what users' code prints during a run, so that it reaches the log, and not `--json`'s stdout."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

_LONGEST_LINE = 64 * 1024


class _Lines(io.RawIOBase):
    def __init__(self, hear: Callable[[str], None]) -> None:
        self._hear = hear
        self._unfinished = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2  # for a child process that is handed sys.stdout

    def write(self, data: Any) -> int:
        *lines, self._unfinished = (self._unfinished + bytes(data)).split(b"\n")
        for line in lines:
            self._say(line)
        if len(self._unfinished) > _LONGEST_LINE:
            self.finish()
        return len(data)

    def finish(self) -> None:
        line, self._unfinished = self._unfinished, b""
        if line:
            self._say(line)

    def _say(self, line: bytes) -> None:
        # A progress bar draws over itself; its last state is the one to keep.
        self._hear(line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace"))


@contextmanager
def hearing_prints(hear: Callable[[str], None]) -> Iterator[None]:
    lines = _Lines(hear)
    stream = io.TextIOWrapper(io.BufferedWriter(lines), "utf-8", "backslashreplace", line_buffering=True)
    try:
        with redirect_stdout(stream), redirect_stderr(stream):
            yield
    finally:
        if not stream.closed:
            stream.flush()
        lines.finish()
