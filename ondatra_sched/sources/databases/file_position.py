"""Tells whether a SQLite or DuckDB file has had a commit, without opening it. On the idle path."""

import os
import sys
import time

from ondatra_sched.project.stamps import is_trusted, stamp

_HEADER_BYTES = 48
_open_files: "dict[str, int]" = {}


def probe(layout: object, path: str) -> str:
    return position_of(path)


def position_of(path: str) -> str:
    """Returns a mark that every commit moves, or "" while the file is too fresh for its stamp to tell."""
    path = os.path.realpath(path)
    now_ns = time.time_ns()
    file, log = stamp(path), stamp(path + "-wal") or stamp(path + ".wal")
    # Reading a SQLite file makes an empty log, and sets its owner, which moves its ctime.
    log = (log[0], log[1], log[1], log[3]) if log and log[0] else None
    if not file or not all(is_trusted(taken, now_ns) for taken in (file, log) if taken):
        return ""
    # SQLite writes a commit to the log first. It can be seen only once the index's header says so.
    return ascii((file, log, log and _header(path + "-shm")))


def _header(path: str) -> bytes:
    """Closing the file would drop the locks that this process's own SQLite connections hold on it."""
    try:
        if sys.platform == "win32":
            with open(path, "rb", buffering=0) as file:
                return file.read(_HEADER_BYTES)
        else:
            if path in _open_files and not os.path.samestat(os.fstat(_open_files[path]), os.stat(path)):
                os.close(_open_files.pop(path))
            if path not in _open_files:
                _open_files[path] = os.open(path, os.O_RDONLY)
            return os.pread(_open_files[path], _HEADER_BYTES, 0)
    except OSError:
        return b""
