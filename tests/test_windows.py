"""What only Windows does: its task's command, its locks, its drives and its file times."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from xml.etree import ElementTree

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.schedule.install import dry_run
from tests.files.workbooks import xlsx
from tests.jobs.test_command_jobs import add_command
from tests.pipeline.test_other_clients import holder
from tests.runs.ticks import (
    open_gate,
    runs,
    start,
    start_at_gate,
    statuses,
    tick_timing_out,
    timer_argv,
    until,
)
from tests.support import Folder

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="it is for Windows; .ci/windows runs it")

_KEEP_ALERT = "import sys; open('alert.json', 'wb').write(sys.stdin.buffer.read())"
_START = "import subprocess, sys; subprocess.call([sys.executable, '-c', sys.argv[1]])"
# Only a console program hands its hidden console on to the programs that it starts.
_SOURCE = """
import os, sys

def fetch(state):
    print("日本")
    yield {"program": os.path.basename(sys.executable)}
"""


def fire(project):
    """Start the rendered task's command as Task Scheduler does: as one string, elsewhere, with no streams."""
    timer_argv(project)  # so that no scheduler is asked to sync
    content = dry_run(project.layout, "*/5 * * * *", "schtasks")["files"][0]["content"]
    action = ElementTree.fromstring(content[content.index("<Task") :]).find("{*}Actions/{*}Exec")
    command, arguments = action.findtext("{*}Command"), action.findtext("{*}Arguments")
    assert command.endswith('pythonw.exe"')
    no_streams = subprocess.STARTUPINFO(dwFlags=subprocess.STARTF_USESTDHANDLES)
    return subprocess.call(
        f"{command} {arguments}",
        cwd=os.path.join(os.environ["SYSTEMROOT"], "system32"),
        startupinfo=no_streams,
        creationflags=subprocess.DETACHED_PROCESS,
        timeout=300,
    )


def test_the_tasks_command_builds_idles_and_alerts_under_pythonw(tmp_path):
    shop = Folder(tmp_path / "my shop & Ünï 日本")
    alert = json.dumps([sys.executable, "-c", _KEEP_ALERT])
    shop.write("ondatra.toml", f'timeout = "25d"\n[alerts]\ncommand = {alert}\n')
    shop.write("data/orders.csv", "n\r\n1\r\n2\r\n")
    shop.model("total", "SELECT sum(n) AS n FROM 'data/orders.csv'")
    shop.write("models/api.py", _SOURCE)
    assert fire(shop) == 0
    assert (shop.rows("total"), shop.rows("api")) == ([(3,)], [("python.exe",)])
    log = shop.root / ".ondatra/logs/pipeline.log"
    assert "日本" in log.read_text("utf-8")

    (shop.root / "models/api.py").unlink()
    shop.idle()
    assert fire(shop) == 0
    assert "nothing changed" in log.read_text("utf-8").splitlines()[-1]

    shop.model("broken", "SELECT missing")
    assert fire(shop) == 1
    assert "missing" in (shop.root / "alert.json").read_text("utf-8")
    ticks = [run["status"] for run in runs(shop) if run["trigger"] == "schedule"]
    assert ticks == ["failed", "ok", "ok"]


def test_the_task_of_an_environment_that_uv_made_passes_on_the_exit_code(project, monkeypatch):
    base = os.path.join(sys.base_prefix, "pythonw.exe")
    monkeypatch.setattr("ondatra_sched.schedule.schtasks.driver._python_behind_uv", lambda: base)
    project.model("broken", "SELECT missing")
    assert (fire(project), statuses(project)) == (1, ["failed"])


@contextmanager
def held_by_its_writer(path):
    """Hold a file as Excel and most exporters do, shared with nobody."""
    import _winapi

    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_WRITE, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet", "a.xlsx"])
def test_a_file_that_its_writer_has_locked_is_still_being_written(project, name):
    def save(number):
        if name == "a.parquet":
            project.parquet(name, f"SELECT {number} AS n")
        elif name == "a.xlsx":
            project.write(name, xlsx(A=[["n"], [number]]))
        else:
            project.write(name, f"n\n{number}\n" if name == "a.csv" else f'{{"n": {number}}}\n')

    project.model("a", f"FROM '{name}'")
    save(1)
    project.run()
    save(22)
    with held_by_its_writer(project.root / name):
        result = project.run()["main.a"]
    assert (result.action, "still being written" in result.reason) == ("skip", True)
    project.run()
    assert project.rows("a") == [(22,)]


def test_a_path_with_a_drive_and_partitions_gets_no_scratch_copy_beside_it(project, tmp_path):
    lake = Folder(tmp_path / "lake")
    orders = lake.write("year=2024/orders.csv", "n\n1\n")
    project.model("a", f"SELECT n, year FROM '{orders.as_posix()}'")
    project.model("b", f"SELECT n, year FROM '{lake.root}\\*\\*.csv'")
    project.run()
    lake.append("year=2024/orders.csv", "2\n")
    assert "rebuild" not in project.actions().values()
    assert project.rows("a") == project.rows("b") == [(1, 2024), (2, 2024)]
    assert os.listdir(orders.parent) == ["orders.csv"]


def test_a_file_is_replaced_though_a_reader_has_it_open_for_a_moment(tmp_path):
    path = tmp_path / "report.csv"
    path.write_bytes(b"old")
    with open(path, "rb") as reader:
        threading.Timer(0.2, reader.close).start()
        write_atomically(str(path), b"new", durable=False)
    assert path.read_bytes() == b"new"


def test_a_copy_of_the_same_size_and_time_is_noticed(project):
    path = project.write("a.csv", "n\n1\n")
    project.model("a", "FROM 'a.csv'")
    project.idle()
    before = path.stat()
    time.sleep(0.05)
    path.write_bytes(b"n\n2\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.cli("run").returncode == 0
    assert project.rows("a") == [(2,)]


@pytest.mark.parametrize("read_only", [True, False])
def test_a_program_that_has_the_warehouse_open_is_waited_for(project, monkeypatch, read_only):
    project.model("a", "SELECT 1 AS n")
    project.run()
    project.model("a", "SELECT 2 AS n")
    with holder(project, read_only) as process:
        with monkeypatch.context() as patch, pytest.raises(OndatraError, match="is held by"):
            patch.setattr("ondatra_sched.warehouse.opening.LOCK_WAIT_SECONDS", 0)
            project.run()
        threading.Timer(1, process.stdin.close).start()
        project.run()
    assert project.rows("a") == [(2,)]


def test_a_timeout_ends_a_command_job_and_its_children(project):
    child = "import time; held = open('held', 'w'); time.sleep(600)"
    add_command(project, sys.executable, "-c", _START, child, more='timeout = "1s"')
    process = tick_timing_out(project, "report", "schtasks")
    until((project.root / "held").exists, 300)
    project.write("overdue", "")
    process.communicate(timeout=120)
    assert statuses(project, job="report") == ["timeout"]

    def is_free():
        with suppress(PermissionError):
            (project.root / "held").unlink()
            return True

    until(is_free)


def test_a_tick_waits_its_turn_while_a_plan_is_being_built(project):
    project.model("a", "SELECT 1 AS n")
    project.cli("run")
    planning = start_at_gate(project, "plan")
    ticking = start(project, *timer_argv(project))
    said = ticking.stderr.readline()
    assert open_gate(project, planning, ticking) == [0, 0]
    assert ("waiting" in said, "to close the warehouse" in said) == (True, False)  # that wait ends at 30 s
