import os

import duckdb
import pytest

from ondatra_sched.schedule import memory
from tests.runs.ticks import open_gate, runs, start, start_at_gate, statuses, tick, timer_argv


def triggers(project):
    return [run["trigger"] for run in reversed(runs(project))]


def test_a_typed_run_waits_says_so_and_sees_what_changed_meanwhile(project):
    first = start_at_gate(project, "run")
    second = start(project, "run")
    assert "waiting" in second.stderr.readline()
    project.model("late", "SELECT 1 AS n")
    assert open_gate(project, first, second) == [0, 0]
    assert project.rows("late") == [(1,)]


def test_eight_typed_runs_load_nothing_twice(project):
    project.write("data/a.csv", "n\n1\n2\n")
    project.model("a", "FROM 'data/a.csv'")
    assert open_gate(project, *[start(project, "run") for _ in range(8)]) == [0] * 8
    assert (project.rows("a"), statuses(project)) == ([(1,), (2,)], ["ok"] * 8)
    assert len(runs(project, model="a")) == 1


def test_ticks_in_mid_run_fold_into_one_queued_run(project):
    argv = timer_argv(project)
    first = start_at_gate(project, "run")
    queued = start(project, *argv)
    assert "waiting" in queued.stderr.readline()
    assert ["queued already" in tick(project).stderr for _ in range(3)] == [True] * 3
    assert open_gate(project, first, queued) == [0, 0]
    assert triggers(project) == ["manual", "queued"]


def test_a_request_that_systemd_would_drop_gives_a_follow_up(project):
    service = start_at_gate(project, *timer_argv(project, backend="systemd"))
    for _ in range(3):
        memory.keep(project.layout, memory.REQUEST + "pipeline", 1.0)
    assert open_gate(project, service) == [0]
    assert triggers(project) == ["schedule", "queued"]


@pytest.mark.skipif(os.name != "posix", reason="on Windows, any holder stops a run")
def test_a_read_only_holder_stops_neither_a_tick_nor_sql(project):
    project.model("a", "SELECT 1 AS n")
    project.cli("run")
    project.model("a", "SELECT 2 AS n")
    with duckdb.connect(project.database, read_only=True):
        done = tick(project)
        assert (done.returncode, "must reconnect" in project.cli("logs").stdout) == (0, True)
        assert project.cli("sql", "FROM a", "--format", "csv").stdout == "n\n2\n"


def test_a_job_on_the_warehouse_takes_turns_and_one_elsewhere_runs_beside(project):
    project.write(
        "ondatra.toml",
        """[jobs]
        here = { cron = "@daily", sql = "FROM gate" }
        there = { cron = "@daily", sql = "SELECT 1", connection = "other" }
        [connections.other]
        path = "other.duckdb"
        """,
    )
    pipeline = start_at_gate(project, "run")
    here = start(project, "run", "--job", "here")
    assert "waiting" in here.stderr.readline()
    assert project.cli("run", "--job", "there").returncode == 0
    assert open_gate(project, pipeline, here) == [0, 0]
