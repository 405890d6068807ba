"""Takes what users' code prints, a line at a time, so that a secret written in pieces is seen whole."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

Hear = Callable[[str], None]

_LONGEST_LINE = 1 << 20


class _Lines(io.BufferedIOBase):
    name = "<stderr>"

    def __init__(self, hear: Hear) -> None:
        self.hear = hear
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
            self.close()
        return len(data)

    def close(self) -> None:
        """It stays usable, since a logger may hold it from one source to the next."""
        line, self._unfinished = self._unfinished, b""
        if line:
            self._say(line)

    def _say(self, line: bytes) -> None:
        # A progress bar draws over itself; its last state is the one to keep.
        self.hear(line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="backslashreplace"))


@contextmanager
def hearing_prints(hear: Hear) -> Iterator[None]:
    with closing(_Lines(hear)) as lines:
        stream = io.TextIOWrapper(lines, "utf-8", "backslashreplace", newline="\n", write_through=True)
        with redirect_stdout(stream), redirect_stderr(stream):
            yield
