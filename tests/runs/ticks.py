"""Starts runs as a timer does, and holds them in the middle."""

import json
import os
import signal
import subprocess
import sys
import time

from ondatra_sched import Project
from ondatra_sched.project.stamps import stamp
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.argv import firing_argv
from tests.support import PROGRAM

ENDLESS = "SELECT sum(hash(range)) AS n FROM range(10_000_000_000_000)"

# Tells that it has begun, then waits for the test to let it go on.
GATE = """
import pathlib, time

def fetch(state):
    pathlib.Path("begun").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    yield {"n": 1}
"""

# The program, with a timeout that counts from when the file `overdue` appears. If there is a file `stick`,
# its first model ignores every request to stop, as a driver that is stuck in C would.
_LATE_CLOCK = """
import os, sys, time
from ondatra_sched.__main__ import main
from ondatra_sched.runs import stopping

def watch(stopper, watch=stopping.Stopper._watch):
    while not stopper._work_ended.wait(0.02):
        if os.path.exists("overdue"):
            os.unlink("overdue")
            return watch(stopper)

def stick(*_):
    while True:
        try: open("entered", "w").close(); time.sleep(9)
        except BaseException: pass

if os.path.exists("stick"):
    os.unlink("stick")
    from ondatra_sched.pipeline.update import Updater
    Updater.update = stick
stopping.Stopper._watch = watch
sys.exit(main())
"""


def timer_argv(project, job="pipeline", backend="crontab"):
    """The settings count as synced, so that no scheduler is asked anything."""
    layout = project.layout
    memory.keep(layout, memory.SYNCED, (stamp(layout.settings_file), ""))
    return firing_argv(backend, "3f2a91b4", os.stat(layout.root).st_ino, layout.root, job)


def tick(project, job="pipeline", **options):
    return project.cli(*timer_argv(project, job), cwd=project.root.parent, **options)


def start(project, *arguments, program=(PROGRAM,)):
    # A shell's background job ignores Ctrl-C, and so would its children.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    pipe = subprocess.PIPE
    return subprocess.Popen([*program, *arguments], cwd=project.root, stdout=pipe, stderr=pipe, text=True)


def tick_timing_out(project, job="pipeline", backend="crontab"):
    """However slow the machine, it is not stopped before the test writes `overdue`."""
    return start(project, *timer_argv(project, job, backend), program=(sys.executable, "-c", _LATE_CLOCK))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def runs(project, **options):
    return Project(project.root).history(**options)


def statuses(project, **options):
    """Oldest first."""
    return [run["status"] for run in reversed(runs(project, **options))]


def start_running(project, *arguments, job="pipeline"):
    process = start(project, *arguments)
    until(lambda: statuses(project, job=job)[-1:] == ["running"])
    return process


def start_at_gate(project, *arguments):
    project.write("models/gate.py", GATE)
    process = start(project, *arguments)
    until((project.root / "begun").exists)
    return process


def open_gate(project, *processes):
    (project.root / "go").touch()
    return [(process.communicate(timeout=90), process.returncode)[1] for process in processes]


def settle(project):
    """Until the next run is idle: a snapshot distrusts files as young as itself."""
    for _ in range(2):
        assert project.cli("run").returncode == 0


def printed(result):
    return json.loads(result.stdout)


def kept_bytes(project):
    """All that the product keeps outside the warehouse."""
    return b"".join(path.read_bytes() for path in (project.root / ".ondatra").rglob("*") if path.is_file())
