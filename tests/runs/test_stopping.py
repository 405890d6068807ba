import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from ondatra_sched.runs.history.reader import job_history
from ondatra_sched.runs.stopping import Stopper
from ondatra_sched.schedule import memory
from tests.runs.ticks import (
    ENDLESS,
    open_gate,
    runs,
    start,
    start_at_gate,
    start_running,
    statuses,
    tick,
    tick_timing_out,
    until,
)
from tests.support import PROGRAM, REPOSITORY

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGKILL"])
def test_a_stopped_run_is_interrupted_and_the_next_finishes_its_work(project, name):
    number = getattr(signal, name)
    process = start_at_gate(project, "run")
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == (-number if name == "SIGKILL" else 128 + number)
    assert statuses(project) == ["interrupted"]
    open_gate(project)
    assert tick(project).returncode == 0
    assert (statuses(project), project.rows("gate")) == (["interrupted", "ok"], [(1,)])
    assert job_history(project.layout, "pipeline")[:2] == (2, 1)


def test_a_timeout_stops_a_query_and_keeps_the_last_good_table(project):
    project.model("a", "SELECT 1 AS n")
    project.run()
    project.model("a", ENDLESS)
    project.write("ondatra.toml", 'timeout = "2s"')
    done = tick(project)
    assert (done.returncode, statuses(project), project.rows("a")) == (1, ["timeout"], [(1,)])
    assert "raise `timeout`" in runs(project)[0]["error"]


@posix_only
@pytest.mark.parametrize("attempt", range(3))  # a worker thread has the query only most of the time
def test_ctrl_c_ends_a_query_that_would_run_for_hours(project, attempt):
    process = start(project, "sql", f"COPY (SELECT 1) TO 'begun'; {ENDLESS}")
    try:
        until((project.root / "begun").exists)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 130)
    finally:
        process.kill()


def test_a_timeout_ends_a_source_that_swallows_interrupts(project):
    stubborn = (
        "import time\ndef fetch(state):\n while True:\n  try: time.sleep(9)\n  except BaseException: pass\n"
    )
    project.write("models/a.py", stubborn)
    project.write("ondatra.toml", 'timeout = "3s"')
    assert (tick(project).returncode, statuses(project)) == (1, ["timeout"])


@posix_only
@pytest.mark.parametrize(("retries", "second"), [(1, ("schedule", 2)), (0, ("queued", 1))])
def test_a_retry_or_a_queued_run_follows_one_that_was_ended_by_force(project, retries, second):
    project.model("a", "SELECT 1 AS n")
    project.write("stick", "")
    project.write("ondatra.toml", f'timeout = "0.1s"\nretries = {retries}')
    service = tick_timing_out(project, backend="systemd")
    until((project.root / "entered").exists)
    memory.keep(project.layout, memory.REQUEST + "pipeline", 1.0)
    project.write("overdue", "")
    assert "main.a  rebuild" in service.communicate(timeout=90)[0]
    assert (service.returncode, statuses(project)) == (0, ["timeout", "ok"])
    assert (runs(project)[0]["trigger"], runs(project)[0]["attempt"], project.rows("a")) == (*second, [(1,)])


@posix_only
def test_a_typed_run_has_no_timeout(project):
    project.model("a", ENDLESS)
    project.write("ondatra.toml", 'timeout = "0.01s"')
    process = start_running(project, "run")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.terminate()
    assert (process.wait(30), statuses(project)) == (143, ["interrupted"])


@posix_only
def test_a_sources_own_workers_may_be_terminated(project):
    source = """
import multiprocessing, time
def fetch(state):
    forking = multiprocessing.get_context("fork")
    ready = forking.Pipe()
    worker = forking.Process(target=lambda: (ready[1].send(1), time.sleep(60)))
    worker.start()
    ready[0].recv()
    worker.terminate()
    worker.join()
    yield {"code": worker.exitcode}
"""
    project.write("models/a.py", source)
    assert (tick(project).returncode, project.rows("a")) == (0, [(-signal.SIGTERM,)])


def test_a_thread_that_a_source_leaves_behind_does_not_keep_the_tick_alive(project):
    source = "import threading\ndef fetch(state):\n threading.Timer(600, print).start()\n yield {'n': 1}"
    project.write("models/a.py", source)
    assert (tick(project).returncode, statuses(project)) == (0, ["ok"])


def test_retries_are_for_ticks_and_each_attempt_is_recorded(project):
    flaky = """
import pathlib
def fetch(state):
    with open("calls", "a") as calls:
        calls.write("x")
    assert len(pathlib.Path("calls").read_text()) > 2
    yield {"n": 1}
"""
    project.write("models/a.py", flaky)
    project.write("ondatra.toml", "retries = 3")
    assert project.cli("run").returncode == 1
    done = tick(project)
    assert (done.returncode, "retry 1 of 3 in 2.0s" in done.stderr) == (0, True)
    assert [(run["status"], run["attempt"]) for run in runs(project)] == [
        ("ok", 2),
        ("failed", 1),
        ("failed", 1),
    ]


def test_a_full_disk_fails_the_run_and_loses_nothing(project):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, "mount -t tmpfs none /mnt"]).returncode:
        pytest.skip("a small disk of our own needs a mount namespace")
    script = """
        mount -t tmpfs -o size=24m none "$1" && cd "$1" && mkdir models
        echo 'SELECT 1 AS n' > models/a.sql && "$0" run -q
        echo 'SELECT hash(range) AS n FROM range(500000)' > models/a.sql
        cat /dev/zero > filler
        "$0" run -q; "$0" history -q; "$0" sql 'SELECT count(*) AS n FROM a' --format csv
        rm filler
        "$0" run -q; "$0" sql 'SELECT count(*) AS n FROM a' --format csv
    """
    done = subprocess.run([*private, script, PROGRAM, project.root], capture_output=True, text=True)
    assert done.stdout.split() == ["failed", "ok", "n", "1", "n", "500000"], done.stderr
    assert "Traceback" not in done.stderr


@posix_only
def test_random_kills_lose_and_double_nothing():
    script = REPOSITORY / "benchmarks" / "kills.py"
    done = subprocess.run(
        [sys.executable, script, "--kills", "6", "--seed", "1"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.startswith("6 kills")) == (0, True), done.stdout + done.stderr


def test_a_timeout_of_weeks_fits_a_socket_on_windows(monkeypatch):
    waits = []
    settimeout = socket.socket.settimeout
    monkeypatch.setattr(socket.socket, "settimeout", lambda *args: (waits.append(args[1]), settimeout(*args)))
    with Stopper(25 * 86400, print, print) as stopper:
        until(lambda: waits)
    assert stopper.outcome is None
    assert max(waits) * 1000 < 2**31  # Windows counts its milliseconds in a C int
