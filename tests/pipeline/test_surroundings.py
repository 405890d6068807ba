"""A run does not depend on where, or beside what, it is started."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from ondatra_sched import OndatraError, Project
from tests.support import Folder

DAY = "SELECT TIMESTAMPTZ '2027-01-01 23:30:00+00'::DATE::VARCHAR AS day"


def test_the_zone_of_the_first_build_holds_until_one_is_named(project):
    project.model("a", f"-- @kind: append\n{DAY}")
    project.model("b", DAY)
    project.cli("run", env={"TZ": "Europe/Paris"})
    assert "rebuild" not in project.cli("run", env={"TZ": "UTC"}).stdout
    assert project.rows("a") == project.rows("b") == [("2027-01-02",)]
    assert project.cli("sql", DAY, "-q", env={"TZ": "UTC"}).stdout.strip() == "2027-01-02"
    project.write("ondatra.toml", 'timezone = "america/new york"')
    assert project.actions() == {"main.a": "failed", "main.b": "rebuild"}
    assert (project.rows("a"), project.rows("b")) == ([("2027-01-02",)], [("2027-01-01",)])
    project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo'")
    project.run()
    assert project.rows("b") == [("2027-01-02",)]


def test_init_writes_the_zone(project):
    project.cli("init", env={"TZ": "Asia/Tokyo"})
    assert 'timezone = "Asia/Tokyo"' in (project.root / "ondatra.toml").read_text()


def test_an_unknown_zone_gets_the_nearest(project):
    project.write("ondatra.toml", 'timezone = "Paris"')
    assert "Europe/Paris" in project.cli("run").stderr


def test_a_built_project_that_turns_read_only_gets_no_second_warehouse(project, monkeypatch, private_home):
    project.model("a", "SELECT 1 AS n")
    project.run()
    project.model("a", "SELECT 2 AS n")
    # Modes do not stop root, as whom these tests may run.
    monkeypatch.setattr(os, "access", lambda path, mode: (path, mode) != (project.layout.root, os.W_OK))
    report = Project(project.root, quiet=True).run()
    assert (report["status"], "read-only" in report["error"]) == ("failed", True)
    assert not list(private_home.rglob("*.duckdb"))


def test_the_path_of_the_warehouse_takes_variables(project):
    project.model("a", "SELECT 1 AS n")
    project.write("ondatra.toml", 'database = "${DB}"')
    for name in ("one", "one", "one", "two"):
        project.write(".env", f"DB={name}.duckdb") if not (project.root / f"{name}.duckdb").exists() else None
        project.cli("run")
    project.cli("run", env={"DB": "three.duckdb"})
    assert {path.stem for path in project.root.glob("*.duckdb")} == {"one", "two", "three"}


def test_projects_in_threads_each_get_their_own_rows(tmp_path):
    def build(number):
        folder = Folder(tmp_path / str(number))
        folder.model("a", "FROM 'a.csv'")
        for turn in range(3):
            folder.write("a.csv", f"n,turn\n{number},{turn}\n")
            assert Project(folder.root).run()["status"] == "ok"
        return folder.rows("a")

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(build, range(3))) == [[(number, 2)] for number in range(3)]


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("query", ["SELECT 1,\n  gone FROM b", "SELECT 1\nFROM nowhere"])
def test_a_dry_run_finds_a_missing_table_or_column(project, is_built, query):
    project.write("a.csv", "n,gone\n1,2\n")
    project.model("a", "FROM 'a.csv'")
    project.model("b", "-- @kind: view\nFROM a")
    if is_built:
        project.run()
    project.model("a", "SELECT n, 1 AS new FROM 'a.csv'")
    project.model("c", query)
    project.model("d", "SELECT new FROM b")
    found = project.run(dry_run=True)
    assert (found["main.c"].reason[:15], found["main.d"].action) == ("models/c.sql:2:", "rebuild")
    assert os.path.exists(project.database) == is_built


def test_a_dry_run_does_not_guess_the_columns_of_a_new_source(project):
    project.write("models/a.py", "def fetch(state):\n yield {'n': 1}")
    project.model("b", "SELECT n FROM a")
    assert set(project.actions(dry_run=True).values()) == {"rebuild"}


def test_a_temporary_table_does_not_take_a_models_rows(project):
    project.write("config/t.sql", "CREATE TEMP TABLE events(n BIGINT)")
    counter = "def fetch(state):\n state['n'] = state.get('n', 0) + 1\n yield dict(state)"
    project.write("models/events.py", f"# @kind: append\n{counter}")
    project.run()
    project.run()
    assert project.rows("events") == [(1,), (2,)]


def test_a_log_left_beside_a_restored_backup_is_named(project):
    project.model("a", "SELECT 1 AS n")
    project.run()
    backup = shutil.copy(project.database, project.root / "backup")
    project.query("CREATE TABLE later (n INT)")
    with duckdb.connect(project.database) as client:
        client.execute("PRAGMA disable_checkpoint_on_shutdown; INSERT INTO later VALUES (1)")
    shutil.copy(backup, project.database)
    with pytest.raises(OndatraError, match=r"warehouse\.duckdb\.wal") as error:
        project.run()
    assert "move it away" in error.value.hint


def test_a_note_to_a_colleague_is_no_directive(project):
    project.model("a", "-- @anna please check\nSELECT 1 AS n")
    project.model("b", "-- @knid view\nSELECT 1 AS n")
    project.model("c", "-- @owner: sales\nSELECT 1 AS n")
    assert project.actions() == {"main.a": "rebuild", "main.b": "failed", "main.c": "failed"}


def test_a_model_that_fails_is_tried_again_and_one_left_out_is_not_forgotten(project):
    from ondatra_sched.runs.snapshot import idle_report

    project.model("a", "SELECT 1 AS n")
    project.model("b", "SELECT 1 AS n")
    project.idle()
    project.run("a")
    assert not idle_report(project.layout, project.database)
