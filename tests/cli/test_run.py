import os
import subprocess
import sys

import pytest

from tests.runs.ticks import ENDLESS, printed, runs, settle, statuses, tick, timer_argv, until
from tests.support import PROGRAM

HEAVY = {
    "duckdb",
    "typer",
    "rich",
    "jinja2",
    "croniter",
    "typing",
    "json",
    "dataclasses",
    "pathlib",
    "tomllib",
}
HEAVY |= {"threading", "subprocess", "signal", "datetime", "collections", "re", "contextlib"}


@pytest.fixture
def shop(project):
    project.write("data/orders.csv", "id,amount\n1,10\n2,20\n")
    project.model("raw.orders", "FROM 'data/orders.csv'")
    project.model("mart.total", "SELECT sum(amount) AS total FROM raw.orders")
    return project


def imports(project, *arguments):
    code = (
        "import sys; before = set(sys.modules); from ondatra_sched.__main__ import main; main();"
        "print(*set(sys.modules) - before, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=project.root, capture_output=True, text=True
    )
    return set(done.stderr.split())


def files(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def test_a_run_prints_a_line_for_each_model(shop):
    lines = shop.cli("run").stdout.splitlines()
    assert [line.split()[:3] for line in lines[:2]] == [
        ["raw.orders", "rebuild", "+2"],
        ["mart.total", "rebuild", "+1"],
    ]
    assert lines[2].startswith("done in ")
    assert shop.rows("mart.total") == [(30,)]


def test_an_idle_tick_is_one_line_and_imports_nothing_heavy(shop):
    shop.write("ondatra.toml", 'database = "db/shop.duckdb"\n[alerts]\ncommand = ["true"]\n')
    settle(shop)
    (line,) = tick(shop).stdout.splitlines()
    assert "nothing changed in 2 models" in line
    assert (runs(shop)[0]["trigger"], runs(shop)[0]["status"]) == ("schedule", "ok")
    for arguments in (timer_argv(shop), ["run"]):
        loaded = imports(shop, *arguments)
        assert "ondatra_sched.runner" in loaded
        assert not loaded & HEAVY


def test_a_tick_that_looks_and_finds_nothing_is_one_line_too(shop):
    settle(shop)
    shop.backdate("data/orders.csv")
    assert len(tick(shop).stdout.splitlines()) == 1


def test_a_bare_run_with_work_loads_no_command_line_library(shop):
    loaded = imports(shop, "run")
    assert "duckdb" in loaded
    assert not loaded & {"typer", "rich"}


def test_a_changed_database_setting_is_seen_by_the_next_tick(shop):
    shop.write("ondatra.toml", 'database = "a.duckdb"\n')
    settle(shop)
    shop.write("ondatra.toml", 'database = "b.duckdb"\n')
    assert tick(shop).returncode == 0
    assert (shop.root / "b.duckdb").exists()


def test_json_is_one_value_whatever_a_source_prints(shop):
    source = "import os\ndef fetch(state):\n print('chatter')\n os.system('echo child')\n yield {'n': 1}"
    shop.write("models/noisy.py", source)
    report = printed(shop.cli("run", "--json"))
    assert report["status"] == "ok"
    assert {"name", "action", "reason", "inserted", "deleted", "ms"} <= set(report["models"][0])
    assert "chatter" in shop.cli("logs").stdout


def test_what_a_source_prints_is_logged_without_secrets(shop):
    shop.write(".env", "API_TOKEN=hunter2hunter2\n")
    source = "import os\ndef fetch(state):\n    print('token', os.environ['API_TOKEN'])\n    yield {'n': 1}\n"
    shop.write("models/noisy.py", source)
    tick(shop)
    assert "token ${API_TOKEN}" in shop.cli("logs").stdout


def test_a_failed_model_exits_1_and_quiet_shows_only_the_error(shop):
    shop.model("raw.orders", "SELECT nope")
    done = shop.cli("run", "--quiet")
    assert (done.returncode, done.stdout) == (1, "")
    assert "models/raw/orders.sql:1" in done.stderr
    assert "raw.orders" in runs(shop)[0]["error"]


def test_a_failure_before_the_dag_is_json_too(shop):
    shop.write("config/setup.sql", "SELEC 1")
    done = shop.cli("run", "--json")
    assert (done.returncode, printed(done)["status"], printed(done)["models"]) == (1, "failed", [])
    assert "config/setup.sql:1" in printed(done)["error"]


@pytest.mark.parametrize("arguments", [["nope"], ["--job", "nope"], ["--job", "x", "--full"]])
def test_wrong_usage_exits_2_and_is_no_run(shop, arguments):
    done = shop.cli("run", *arguments)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert runs(shop, job=None) == []


def test_a_misspelt_command_gets_the_nearest(project):
    done = project.cli("histroy")
    assert (done.returncode, "Did you mean history?" in done.stderr) == (2, True)


def test_a_dry_run_changes_and_records_nothing(shop):
    for _ in range(2):
        before = files(shop)
        assert printed(shop.cli("run", "--dry-run", "--json"))["models"][0]["action"] != "skip"
        assert files(shop) == before
        shop.cli("run")
        shop.append("data/orders.csv", "3,30\n")


def test_it_runs_from_a_subfolder_or_from_anywhere(shop, tmp_path):
    assert shop.cli("run", cwd=shop.root / "data").returncode == 0
    assert shop.cli("--project", shop.root, "run", cwd=tmp_path).returncode == 0
    assert shop.cli("run", cwd=tmp_path).returncode == 2
    assert list(tmp_path.rglob("*.duckdb")) == [shop.root / "warehouse.duckdb"]


def test_names_that_the_console_cannot_show_do_not_stop_a_run(project):
    project.model("日本", "SELECT 1 AS n")
    done = project.cli("run", env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, "\\u65e5" in done.stdout) == (0, True)


def test_a_tick_needs_no_stdout(shop):
    code = (
        "import runpy, sys; sys.stdout = sys.stderr = None; runpy.run_module('ondatra_sched', {}, '__main__')"
    )
    assert subprocess.run([sys.executable, "-c", code, *timer_argv(shop)]).returncode == 0
    assert "mart.total" in shop.cli("logs").stdout


def test_a_closed_pipe_does_not_stop_a_run(shop):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([PROGRAM, "run"], cwd=shop.root, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, statuses(shop)) == (0, b"", ["ok"])


def test_an_error_cannot_drive_the_terminal(project):
    project.model("a", "SELECT error(chr(27) || '[2J [bold]') AS n")
    shown = project.cli("run").stdout + project.cli("history").stdout + project.cli("logs").stdout
    assert shown.count("\\x1b[2J [bold]") == 3


def test_a_terminal_shows_progress_of_long_work(project):
    pty = pytest.importorskip("pty")
    project.model("slow", ENDLESS)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    process = subprocess.Popen(
        [PROGRAM, "run"], cwd=project.root, stdout=theirs, env={**os.environ, "TERM": "xterm"}
    )
    seen = bytearray()

    def shows_progress():
        try:
            seen.extend(os.read(ours, 4096))
        except BlockingIOError:
            return False
        return b"[1/1] main.slow" in seen

    try:
        until(shows_progress)
    finally:
        process.terminate()
    assert process.wait(30) == 143
