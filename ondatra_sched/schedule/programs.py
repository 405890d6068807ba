"""Starts the schedulers' tools and other programs."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ondatra_sched.errors import OndatraError

TIMEOUT_SECONDS = 60
NOT_STARTED = 127


class Reply(NamedTuple):
    argv: Sequence[str]
    code: int
    output: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.output.decode("utf-8", "surrogateescape")

    def error(self, hint: str) -> OndatraError:
        command = " ".join(self.argv[:5]) + " ..." * (len(self.argv) > 5)
        said = self.stderr.rstrip(".") or "no message"
        return OndatraError(f"`{command}` failed with code {self.code}: {said}.", hint)


def call(argv: Sequence[str], environment: Mapping[str, str] = os.environ, feed: str = "") -> Reply:
    """Run a program to its end. One that is missing, or hangs, gives a reply like any other failure."""
    from shutil import which

    if sys.platform == "win32":
        flags, encoding = subprocess.CREATE_NO_WINDOW, "oem"
    else:
        flags, encoding = 0, "utf-8"
    try:
        done = subprocess.run(
            [which(argv[0]) or argv[0], *argv[1:]],
            input=feed.encode(),
            capture_output=True,
            env={**environment, "LC_ALL": "C"},
            timeout=TIMEOUT_SECONDS,
            creationflags=flags,
        )
    except OSError as error:
        return Reply(argv, NOT_STARTED, b"", f"cannot start {argv[0]}: {error.strerror}")
    except subprocess.TimeoutExpired:
        return Reply(argv, 1, b"", f"no answer in {TIMEOUT_SECONDS} seconds")
    return Reply(argv, done.returncode, done.stdout, done.stderr.decode(encoding, "replace").strip())


def spawn(argv: Sequence[str], environment: Mapping[str, str], folder: str) -> None:
    """Start a program that outlives this one, and that this one need not wait for."""
    quiet = subprocess.DEVNULL
    start = partial(subprocess.Popen, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, cwd=folder)
    if sys.platform == "win32":
        start(argv, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        start(["/bin/sh", "-c", '"$@" &', "sh", *argv], start_new_session=True).wait()


def windows_command_line(argv: Sequence[str]) -> str:
    return subprocess.list2cmdline(argv)
