"""Reads the end of a job's log, and follows it through rotations."""

import os
import time
from collections.abc import Iterator

from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.logs.writer import log_paths

_POLL_SECONDS = 0.2


class LogReader:
    def __init__(self, layout: Layout, job: str) -> None:
        self._paths = log_paths(layout, job)
        self._inode: int | None = None
        self._offset = 0

    def tail(self, count: int) -> list[str]:
        lines: list[bytes] = []
        for path in self._paths:
            inode, content = _read(path, 0)
            if self._inode is None:
                self._inode, self._offset = inode, len(content)
            lines[:0] = content.splitlines()
            if len(lines) >= count and self._inode is not None:
                break
        return _decoded(lines[max(len(lines) - count, 0) :])

    def news(self) -> list[str]:
        """Return the lines written since the last call, or since `tail`."""
        unread = []
        for path in self._paths:
            try:
                found = os.stat(path)
            except OSError:
                continue
            is_known = found.st_ino == self._inode and found.st_size >= self._offset
            unread.append((path, self._offset if is_known else 0))
            if found.st_ino == self._inode:
                break
        lines = []
        for path, offset in reversed(unread):
            self._inode, content = _read(path, offset)
            self._offset = offset + len(content)
            lines += content.splitlines()
        return _decoded(lines)

    def follow(self) -> Iterator[str]:
        while True:
            yield from self.news()
            time.sleep(_POLL_SECONDS)


def _read(path: str, offset: int) -> tuple[int | None, bytes]:
    """Return the file's inode, and its whole lines from `offset` on."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            content = file.read()
            return os.fstat(file.fileno()).st_ino, content[: content.rfind(b"\n") + 1]
    except FileNotFoundError:
        return None, b""


def _decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="replace") for line in lines]
