"""Independent models, updated side by side."""

import signal
import subprocess
import threading
import time

import duckdb
import pytest

from ondatra_sched.pipeline import parallel
from ondatra_sched.pipeline.executor import Executor
from ondatra_sched.pipeline.incremental import costs, maintenance
from ondatra_sched.warehouse.session import QueryError, Session
from ondatra_sched.warehouse.workers import Workers
from tests.support import PROGRAM

ROWS = "SELECT i AS id, i % 50 AS k, TIMESTAMPTZ '2026-01-01 20:00Z' AS seen FROM range({}, {}) t(i)"
MARTS = {
    "a": "FROM raw WHERE k < 40",
    "b": "SELECT seen::DATE AS day, k, twice(count(*)) AS n FROM raw GROUP BY ALL",
    "c": "SELECT id, n FROM a JOIN b USING (k) WHERE id > 29990",
    "d": "SELECT k, max(id) AS id FROM a GROUP BY k",
}


@pytest.fixture
def by_workers(monkeypatch):
    """The names of the tables that a thread other than the main one has written."""
    names, write = [], Executor._write

    def noted(executor):
        if threading.current_thread() is not threading.main_thread():
            names.append(executor._target.name)
        return write(executor)

    monkeypatch.setattr(Executor, "_write", noted)
    return names


@pytest.fixture
def shop(project):
    project.write("ondatra.toml", 'timezone = "Asia/Tokyo"\n')
    project.write("config/setup.sql", "SET threads = 3; CREATE MACRO twice(n) AS 2 * n;")
    project.parquet("in/0.parquet", ROWS.format(0, 30_000))
    project.model("raw", "FROM 'in/*.parquet'")
    for name, query in MARTS.items():
        project.model(name, query)
    return project


def assert_rebuilds_agree(project, names=MARTS):
    with duckdb.connect(project.database) as warehouse:
        warehouse.execute("SET TimeZone = 'Asia/Tokyo'; CREATE TEMP MACRO twice(n) AS 2 * n")
        for name in names:
            held, rebuilt = (warehouse.sql(f"FROM {one} ORDER BY 1, 2") for one in (name, f"({MARTS[name]})"))
            assert held.select("COLUMNS(*)::TEXT").fetchall() == rebuilt.select("COLUMNS(*)::TEXT").fetchall()


@pytest.mark.parametrize("checkpoint_after", [10, 0.005])
def test_workers_have_the_zone_the_macros_and_the_changes_of_the_others(
    shop, by_workers, monkeypatch, checkpoint_after
):
    monkeypatch.setattr(parallel, "_CHECKPOINT_AFTER_SECONDS", checkpoint_after)
    shop.run()
    shop.parquet("in/1.parquet", ROWS.format(50_000, 50_003))
    assert [one.reason for one in shop.run().values() if one.action != "incremental"] == []
    assert_rebuilds_agree(shop)
    assert checkpoint_after < 1 or sorted(by_workers) == sorted([*MARTS] * 2)


@pytest.mark.parametrize(
    "broken", ["SELECT *, error('no') AS e FROM raw", "-- @constraint: k < 3\nFROM raw WHERE k < 40"]
)
def test_a_failure_costs_only_its_own_model_and_those_after_it(shop, by_workers, broken):
    shop.model("a", broken)
    actions = shop.actions()
    assert [actions[f"main.{name}"] for name in MARTS] == ["failed", "rebuild", "blocked", "blocked"]
    assert sorted(by_workers) == ["a", "b"]
    assert_rebuilds_agree(shop, ["b"])


@pytest.mark.parametrize("statement", ["SET VARIABLE n = 7", "SET integer_division = true"])
def test_what_only_one_session_has_keeps_the_models_in_that_one(shop, by_workers, statement):
    shop.write("config/more.sql", statement)
    shop.model("a", "SELECT *, coalesce(getvariable('n'), 15 / 2) AS seven FROM raw")
    shop.run()
    assert (by_workers, shop.query("SELECT DISTINCT seven FROM a")) == ([], [(7,)])


def test_definitions_that_cannot_be_made_again_keep_the_models_in_one_session(shop, by_workers):
    shop.write("config/view.sql", "CREATE VIEW stamps AS SELECT seen FROM raw")
    shop.model("stamped", "FROM stamps")
    shop.run()
    shop.model("raw", "SELECT id, k FROM 'in/*.parquet'")
    by_workers.clear()
    actions = shop.actions()
    assert [actions[f"main.{name}"] for name in ("a", "d", "stamped")] == ["rebuild", "rebuild", "failed"]
    assert by_workers == []


def test_a_change_that_cannot_be_shared_costs_a_rebuild(shop, monkeypatch):
    shop.run()
    monkeypatch.setattr(parallel, "shared", lambda session, _: session.run("SELECT error('no room')"))
    shop.parquet("in/1.parquet", ROWS.format(50_002, 50_005))
    assert shop.actions()["main.a"] == "rebuild"
    assert_rebuilds_agree(shop)


def test_a_model_that_runs_out_of_memory_beside_others_runs_again_alone(shop, monkeypatch):
    build = maintenance.build_by_stages

    def crowded(*arguments):
        if threading.current_thread() is not threading.main_thread():
            raise QueryError(duckdb.OutOfMemoryException("Out of Memory Error"))
        return build(*arguments)

    monkeypatch.setattr(costs, "ROWS_FOR_STAGES", 0)
    monkeypatch.setattr(maintenance, "build_by_stages", crowded)
    shop.model("top", "SELECT k, count(*) FROM raw GROUP BY k ORDER BY 2 DESC, 1 LIMIT 3")
    assert set(shop.actions().values()) == {"rebuild"}
    shop.parquet("in/1.parquet", ROWS.format(50_002, 50_005))
    assert shop.actions()["main.top"] == "incremental"
    assert_rebuilds_agree(shop)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_worker_and_loses_nothing(shop, sent):
    shop.run()
    for name in "ab":
        shop.model(name, "SELECT k, max(hash(id + i)) AS id FROM raw, range(1e12::BIGINT) t(i) GROUP BY k")
    run = subprocess.Popen([PROGRAM, "run"], cwd=shop.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        for line in run.stdout:
            if line.startswith(b"main.raw"):
                break
        time.sleep(0.5)
        run.send_signal(sent)
        said = run.communicate(timeout=60)[0].decode()
    finally:
        run.kill()
    assert run.returncode == 128 + sent, said
    assert ("Traceback" in said, "failed" in said) == (False, False), said
    assert_rebuilds_agree(shop)


def test_a_worker_has_the_settings_of_the_main_session_but_its_own_optimizers(tmp_path):
    settings = "SELECT name, value FROM duckdb_settings() ORDER BY ALL"
    disabled = "SELECT current_setting('disabled_optimizers')"
    seen, names = [], ["", ",top_n", ",regex_range"]

    def work(session):
        own = names.pop()
        seen.append(set(session.rows(settings)))
        session.disable_optimizers(own)
        assert {session.value(disabled) for _ in range(200)} == {own[1:]}

    with Session(str(tmp_path / "some.duckdb")) as main:
        main.run("SET TimeZone = 'Asia/Tokyo'")
        before = set(main.rows(settings))
        Workers(main, 3).run(work)
        assert set(main.rows(settings)) == before
    differing = {name for found in seen for name, _ in found - before}
    assert differing == {"checkpoint_threshold", "wal_autocheckpoint"}
