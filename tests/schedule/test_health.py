"""Health that comes from the history. The backend makes no difference, so the quickest stands in."""

import os
import shutil
import site
import subprocess
import time
import venv

import pytest

from ondatra_sched.jobs.check import check_job
from ondatra_sched.runs.lock import warehouse_lock
from ondatra_sched.schedule import control
from ondatra_sched.schedule.install import install
from ondatra_sched.schedule.installed import Installed
from ondatra_sched.schedule.status import job_states, status
from tests.runs.ticks import open_gate, start
from tests.schedule.machines import GATED_SOURCE, wait_until
from tests.support import PROGRAM, REPOSITORY


@pytest.fixture(autouse=True)
def scheduled(schtasks, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    install(shop.layout, "*/5 * * * *", check_job, "schtasks")


def problems(shop, later=0):
    now = time.time()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: now + later)
        return status(shop.layout)["problems"]


def test_only_a_whole_run_sets_health(shop):
    shop.model("broken", "SELECT missing")
    shop.cli("run")
    shop.cli("run", "answer")
    (problem,) = problems(shop)
    assert problem.startswith("The last run failed")
    assert "`ondatrasql logs`" in problem
    shop.model("broken", "SELECT 1")
    shop.cli("run")
    assert problems(shop) == []

    ours, theirs = pytest.importorskip("pty").openpty()
    subprocess.run([PROGRAM, "schedule"], cwd=shop.root, stdout=theirs, env={**os.environ, "PYTHONUTF8": "1"})
    os.write(theirs, b"END\n")
    with open(ours, encoding="utf-8") as screen, open(theirs):
        assert "✗✓  1 of 2 ok" in "".join(iter(screen.readline, "END\n"))
    assert "Recent" not in shop.cli("schedule").stdout


def test_a_missed_slot_is_overdue_unless_suspended(shop):
    assert problems(shop, later=60) == []
    assert "overdue" in problems(shop, later=600)[0]
    control.suspend(shop.layout)
    assert problems(shop, later=600) == []
    assert [(row["status"], row["next_run"]) for row in job_states(shop.layout)] == [("suspended", None)]


def test_a_run_past_its_timeout_is_hung(shop):
    shop.write("models/gated.py", GATED_SOURCE)
    with subprocess.Popen([PROGRAM, "run"], cwd=shop.root, stdout=subprocess.DEVNULL) as run:
        try:
            wait_until((shop.root / "entered").exists)
            assert problems(shop, later=3600) == []
            assert f"end process {run.pid}" in problems(shop, later=7 * 3600)[0]
        finally:
            shop.write("gate", "")


def test_a_unit_of_a_newer_format_is_left_alone(shop, schtasks):
    (task,) = (schtasks.home / "Tasks").iterdir()
    newer = task.read_text("utf-16").replace("format&#34;:1", "format&#34;:2")
    task.write_text(newer, "utf-16")
    assert "newer ondatra-sched" in problems(shop)[0]
    assert "newer ondatra-sched" in shop.cli("schedule", "@daily").stderr
    assert task.read_text("utf-16") == newer


def test_install_names_what_a_timer_will_lack(shop):
    shop.write("config/a.sql", "SET VARIABLE v = '${IN_SHELL}${IN_FILE}';")
    shop.write("models/api.py", "import os\nos.environ['TOKEN']; os.getenv(\"UNSET\")\n")
    shop.write(".env", "IN_FILE=1\n")
    env = {"IN_SHELL": "hunter22", "TOKEN": "hunter22", "IN_FILE": "1", "TZ": "Pacific/Chatham"}
    done = shop.cli("schedule", "@daily", env=env)
    assert "this shell's IN_SHELL, TOKEN. Put them in .env" in done.stderr
    assert "not TZ=Pacific/Chatham" in done.stderr
    assert "hunter22" not in done.stdout + done.stderr
    assert "Runs will fail" not in done.stderr


def test_install_says_that_a_timer_could_not_import_the_program(shop, tmp_path):
    venv.create(tmp_path / "bare")
    package = shutil.copytree(REPOSITORY / "ondatra_sched", tmp_path / "target/ondatra_sched")
    shutil.copytree(REPOSITORY / "templates", package / "templates")
    argv = [tmp_path / "bare/bin/python", "-m", "ondatra_sched", "schedule", "@daily"]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(package.parent), *site.getsitepackages()])}
    done = subprocess.run(argv, cwd=shop.root, env=env, capture_output=True, text=True)
    assert "only through this shell's PYTHONPATH" in done.stderr


def test_a_tick_that_waits_for_its_turn_is_not_overdue(shop):
    with warehouse_lock(shop.layout) as turn:
        turn.acquire()
        unit = Installed(shop.layout).jobs["pipeline"].unit
        tick = start(shop, *unit._replace(program=()).argv("schtasks"))
        assert "waiting" in tick.stderr.readline()
        assert problems(shop, later=600) == []
    assert open_gate(shop, tick) == [0]


def test_a_cron_that_was_edited_away_is_a_problem_and_no_error(shop, schtasks):
    (task,) = (schtasks.home / "Tasks").iterdir()
    task.write_text(task.read_text("utf-16").replace("*/5 * * * *", "often"), "utf-16")
    assert "was edited" in problems(shop, later=600)[0]


def test_the_table_of_jobs_outlasts_a_mistake_in_one(shop):
    shop.write("ondatra.toml", "[jobs.half]\n")
    assert [(row["job"], row["status"]) for row in job_states(shop.layout)] == [("pipeline", "active")]


def test_install_says_that_wsl_stops_and_that_alerts_can_be_tried(shop):
    assert "WSL" not in shop.cli("schedule", "@daily", env={"WSL_DISTRO_NAME": ""}).stderr
    shop.write("ondatra.toml", '[alerts]\ncommand = ["true"]\n')
    notes = shop.cli("schedule", "@daily", env={"WSL_DISTRO_NAME": "Debian"}).stderr
    assert "instanceIdleTimeout=-1" in notes
    assert "ondatrasql alerts test" in notes
