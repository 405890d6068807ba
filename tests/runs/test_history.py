import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from ondatra_sched.runs.history import reader as history
from ondatra_sched.runs.history import retention
from ondatra_sched.runs.history.recording import Recording
from ondatra_sched.runs.history.schema import history_path
from ondatra_sched.runs.history.writer import HistoryWriter
from ondatra_sched.runs.lock import running_lock
from ondatra_sched.runs.outcome import Outcome, Start
from ondatra_sched.runs.report import ModelResult
from tests.runs.ticks import printed, runs, settle, statuses


def new_recording(project, trigger="schedule", **options):
    writer = HistoryWriter(project.layout, project.notes.append)
    return Recording(writer, Start("pipeline", trigger, by_os=True, **options))


def record(project, action, **options):
    new_recording(project, **options).end(Outcome.of_models([ModelResult("main.a", action, "why")]))


def test_idle_ticks_push_out_no_real_run_and_the_counters_outlive_trimming(project):
    for action in ["failed", "rebuild"] * 50 + ["skip"] * (retention.KEPT_RUNS + 50):
        record(project, action)
    kept = history.list_runs(project.layout)
    assert (sum(not run.idle for run in kept), sum(run.idle for run in kept)) == (100, retention.KEPT_RUNS)
    assert history.job_history(project.layout, "pipeline")[:2] == (retention.KEPT_RUNS + 150, 50)


def test_runs_that_did_work_stay_for_90_days_and_the_newest_for_longer(project, monkeypatch):
    monkeypatch.setattr(retention, "KEPT_RUNS", 2)

    def kept_after(*ages):
        for days in ages:
            recording = new_recording(project)
            recording.start.at -= days * 86400
            recording.end(Outcome.of_models([ModelResult("a", "failed", ""), ModelResult("b", "skip", "")]))
        return [run.id for run in history.list_runs(project.layout)]

    assert kept_after(400, 300, 91) == [3, 2]
    assert kept_after(89, 50, 1, 0) == [7, 6, 5, 4]
    models = [(model.run_id, model.model) for model in history.all_model_runs(project.layout)]
    assert models == [(4, "a"), (5, "a"), (6, "a"), (6, "b"), (7, "a"), (7, "b")]
    assert history.job_history(project.layout, "pipeline").error_count == 7


def test_a_run_shows_its_release_and_commit(project):
    outcome = Outcome("ok")
    outcome.release, outcome.commit = "12", "0123456789abcdef"
    new_recording(project).end(outcome)
    assert (runs(project)[0]["release"], runs(project)[0]["commit"]) == ("12", "0123456789abcdef")
    header, line = project.cli("history").stdout.splitlines()
    assert (line[header.index("RELEASE") :].split()[:2]) == ["12", "01234567"]
    assert project.cli("sql", "SELECT release, commit FROM ondatra.runs", "-q").stdout.split()[0] == "12"


def test_only_a_whole_run_is_the_last_run(project):
    record(project, "failed")
    record(project, "rebuild", trigger="manual", whole=False)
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
