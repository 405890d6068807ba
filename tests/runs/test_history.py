import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from ondatra_sched.runs import history, recording
from ondatra_sched.runs.history_file import history_path
from ondatra_sched.runs.history_writer import HistoryWriter
from ondatra_sched.runs.lock import running_lock
from ondatra_sched.runs.outcome import Outcome, Start
from ondatra_sched.runs.recording import Recording
from ondatra_sched.runs.report import ModelResult
from tests.runs.ticks import printed, runs, settle, statuses


def new_recording(project, trigger="schedule", **options):
    writer = HistoryWriter(project.layout, project.notes.append)
    return Recording(writer, Start("pipeline", trigger, by_os=True, **options))


def record(project, action, **options):
    new_recording(project, **options).end(Outcome.of_models([ModelResult("main.a", action, "why")]))


def test_idle_ticks_push_out_no_real_run_and_the_counters_outlive_trimming(project):
    for action in ["failed", "rebuild"] * 50 + ["skip"] * (recording.KEPT_RUNS + 50):
        record(project, action)
    kept = history.list_runs(project.layout)
    assert (sum(not run.idle for run in kept), sum(run.idle for run in kept)) == (100, recording.KEPT_RUNS)
    assert history.job_history(project.layout, "pipeline")[:2] == (recording.KEPT_RUNS + 150, 50)


def test_real_runs_are_bounded_with_their_models(project, monkeypatch):
    monkeypatch.setattr(recording, "KEPT_RUNS", 3)
    for _ in range(5):
        record(project, "failed")
    assert [model.run_id for model in history.all_model_runs(project.layout)] == [3, 4, 5]
    assert history.job_history(project.layout, "pipeline").error_count == 5


def test_only_a_whole_run_is_the_last_run(project):
    record(project, "failed")
    record(project, "rebuild", trigger="manual", whole=False)
    new_recording(project).end(Outcome("skipped"))
    found = history.job_history(project.layout, "pipeline")
    assert (found.last_run.status, found.run_count) == ("failed", 2)


def test_a_run_is_running_only_while_its_lock_is_held(project):
    with running_lock(project.layout, "pipeline") as lock:
        lock.acquire()
        new_recording(project).begin()
        assert statuses(project) == ["running"]
        assert history.job_history(project.layout, "pipeline").running.id == 1
    for expected in (["interrupted"], ["interrupted", "ok"]):
        assert statuses(project) == expected
        assert statuses(project, failed=True) == ["interrupted"]
        assert history.job_history(project.layout, "pipeline").error_count == 1
        record(project, "skip")


def test_a_history_deleted_in_mid_run_still_gets_that_run(project):
    running = new_recording(project)
    running.begin()
    (project.root / ".ondatra/history.sqlite").unlink()
    running.end(Outcome("failed", "bad name \udcff"))
    assert [(run["status"], run["error"]) for run in runs(project)] == [("failed", "bad name \\udcff")]


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"junk" * 999,
        lambda old: old[:5000],
        lambda old: old[:4096] + b"\xff" * 40960,
        lambda _: b"",
    ],
)
def test_damaged_state_stops_no_run_and_leaves_the_warehouse_alone(project, damage):
    project.model("a", "SELECT 1 AS n")
    project.write("ondatra.toml", "retries = 1")
    settle(project)
    warehouse = (project.root / "warehouse.duckdb").read_bytes()
    for name in ("history.sqlite", "snapshot", "settings"):
        path = project.root / ".ondatra" / name
        path.write_bytes(damage(path.read_bytes()))
    assert runs(project) == []
    assert printed(project.cli("run", "--json"))["models"][0]["action"] == "skip"
    assert statuses(project) == ["ok"]
    assert (project.root / "warehouse.duckdb").read_bytes() == warehouse


def test_a_newer_history_is_left_as_it_is(project):
    project.model("a", "SELECT 1 AS n")
    record(project, "skip")
    with closing(sqlite3.connect(history_path(project.layout))) as database:
        database.execute("PRAGMA user_version = 99")
    before = (project.root / ".ondatra/history.sqlite").read_bytes()
    done = project.cli("run")
    assert (done.returncode, "format 99" in done.stderr) == (0, True)
    assert (project.root / ".ondatra/history.sqlite").read_bytes() == before
    assert project.cli("history").returncode == 1


def test_the_history_command(project):
    assert (project.cli("history", "--json").stdout, (project.root / ".ondatra").exists()) == ("[]\n", False)
    project.model("a", "SELECT 1 AS n")
    settle(project)
    project.model("a", "SELECT nope")
    project.cli("run")
    newest, *older = printed(project.cli("history", "--json"))
    assert (newest["job"], newest["trigger"], newest["status"], len(older)) == (
        "pipeline",
        "manual",
        "failed",
        2,
    )
    assert datetime.fromisoformat(newest["started_at"]).tzinfo
    assert project.cli("history", "--limit", "2", "--quiet").stdout.split() == ["failed", "ok"]
    assert len(project.cli("history", "--failed").stdout.splitlines()) == 2
    of_model = printed(project.cli("history", "--model", "MAIN.A", "--json"))
    assert [(run["action"], run["inserted"]) for run in of_model] == [("failed", 0), ("rebuild", 1)]
    assert "Did you mean main.a?" in project.cli("history", "--model", "main.b").stdout
    assert project.cli("history", "--job", "nope").returncode == 2
