"""Runs a Python source in a child process, which leaves its rows in a scratch folder."""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.child_process import run_child
from ondatra_sched.sources.python import child

_PREFIX = "fetch-"


@dataclass(frozen=True)
class Call:
    """One call of a source's `fetch`."""

    root: str  # the working directory; every `__file__` of the project is under it
    code: str  # the folder that the code is read from: the root, or a stored release
    path: str  # of the source, from either folder
    state: dict[str, Any]
    env: Mapping[str, str]
    scratch: str
    db: Mapping[str, str] | None = None  # what `copy_inputs` gave, for a source with @reads


@dataclass
class Fetch:
    """What a call left in its folder."""

    call: Call
    folder: str
    state: dict[str, Any] = field(default_factory=dict)
    spooled: dict[str, Any] = field(default_factory=dict)  # what `Spool.finish` gave
    imports: dict[str, str] = field(default_factory=dict)  # a digest of each project file that it loaded

    def close(self) -> None:
        remove_folder(self.folder)


def run_source(
    call: Call, hear: Callable[[str], None], log: Callable[[str], None], cancel: threading.Event | None = None
) -> Fetch:
    """Run a source to its end. Any thread may do so, and the caller closes the result.

    `hear` gets each line that it prints, and `log` a traceback in full. Neither is redacted.
    """
    fetch = Fetch(call, new_folder(call.scratch))
    try:
        request: dict[str, Any] = {
            "root": call.root,
            "code": call.code,
            "path": call.path,
            "state": call.state,
        }
        request |= {"db": call.db, "sys.path": [os.path.abspath(folder) for folder in sys.path]}
        with open(os.path.join(fetch.folder, child.REQUEST), "w", encoding="ascii") as file:
            json.dump(request, file)
        exit_code = run_child(
            [sys.executable, "-P", "-u", child.__file__],
            cwd=call.root,
            env={**call.env, child.FOLDER_VARIABLE: fetch.folder},
            hear=hear,
            cancel=cancel,
            stop_signal=signal.SIGINT,  # so that its `finally` blocks run
        )
        _read_result(fetch, exit_code, log)
    except BaseException:
        fetch.close()
        raise
    return fetch


def new_folder(scratch: str) -> str:
    """Make a private folder, which `clear_scratch` removes if nothing else does."""
    os.makedirs(scratch, exist_ok=True)
    return tempfile.mkdtemp(prefix=_PREFIX, dir=os.path.abspath(scratch))


def remove_folder(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def clear_scratch(scratch: str) -> None:
    """Remove the folders that a killed run left. No fetch may be under way."""
    with suppress(FileNotFoundError):
        for name in os.listdir(scratch):
            if name.startswith(_PREFIX):
                remove_folder(os.path.join(scratch, name))


def _read_result(fetch: Fetch, exit_code: int, log: Callable[[str], None]) -> None:
    try:
        with open(os.path.join(fetch.folder, child.RESULT), "rb") as file:
            result = json.load(file)
    except (FileNotFoundError, ValueError):
        raise _ended_early(fetch.call.path, exit_code) from None
    if result.get("interrupted"):
        raise KeyboardInterrupt
    if result.get("traceback"):
        log(result["traceback"])
    if "error" in result:
        raise OndatraError(*result["error"])
    fetch.state, fetch.spooled = result["state"], result["spooled"]
    with open(os.path.join(fetch.folder, child.IMPORTS), "rb") as file:
        fetch.imports = dict(map(json.loads, file))


def _ended_early(path: str, exit_code: int) -> OndatraError:
    how = f"with exit code {exit_code}"
    if exit_code < 0:
        how = f"by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return OndatraError(
        f"{path}: its process ended {how} before fetch() was done.",
        "Look for a crash in what it printed, or for a lack of memory or disk space. "
        "Nothing was written, and its state is as it was.",
    )
