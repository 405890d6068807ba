"""Appends to a job's log file, and rotates it by size. On the idle path."""

import os
import time

from ondatra_sched.project.layout import Layout

MAX_LOG_BYTES = 1024 * 1024
OLD_LOGS = 3


def log_paths(layout: Layout, job: str) -> "list[str]":
    """Return the paths of the log and its old parts, newest first."""
    path = os.path.join(layout.state_dir, "logs", f"{job}.log")
    return [path, *(f"{path}.{age}" for age in range(1, OLD_LOGS + 1))]


def dated(text: str) -> str:
    now = time.strftime("%Y-%m-%d %H:%M:%S %z")
    return "\n".join(f"{now}  {line}".rstrip() for line in text.split("\n"))


def append_to_log(layout: Layout, job: str, text: str) -> None:
    """Add dated lines, and never raise. The file is not kept open, so anyone may rotate it."""
    paths = log_paths(layout, job)
    try:
        if not os.path.exists(paths[0]):
            layout.make_state_dir()
            os.makedirs(os.path.dirname(paths[0]), exist_ok=True)
        elif (found := os.stat(paths[0])).st_size >= MAX_LOG_BYTES:
            _rotate(paths)
        elif found.st_mode & 0o004 and os.name == "posix":
            make_private(paths)
        with open(paths[0], "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{dated(text)}\n".encode(errors="backslashreplace"))
    except OSError:
        pass


def make_private(paths: "list[str]") -> None:
    """Keep other users from those of the files that exist. They may hold rows and error messages."""
    for path in paths:
        try:  # noqa: SIM105 (contextlib is too slow to import here)
            os.chmod(path, 0o600)
        except OSError:
            pass


def _rotate(paths: "list[str]") -> None:
    # The newest goes first: on Windows that fails while it is being read, and then no old log is lost.
    leaving = paths[0] + ".0"
    try:
        os.replace(paths[0], leaving)
    except OSError:
        return
    for newer, older in reversed(list(zip([leaving, *paths[1:-1]], paths[1:], strict=True))):
        if os.path.exists(newer):
            os.replace(newer, older)
