"""Tables that `config/` makes or fills."""

import pytest

from ondatra_sched import Project
from tests.releases.test_plan import plan

SEEDS = [
    "CREATE OR REPLACE TABLE rates AS SELECT 1 AS id, {} AS rate",
    "CREATE TEMP TABLE rates AS SELECT 1 AS id, {} AS rate",
    "CREATE TABLE IF NOT EXISTS rates (id INT PRIMARY KEY, rate INT); "
    "INSERT OR REPLACE INTO rates VALUES (1, {})",
]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_edit_of_a_seed_shows_in_a_plan_and_can_be_rolled_back(project, seed):
    project.write("config/rates.sql", seed.format(5))
    project.model("kept", "-- @kind: scd2\n-- @unique_key: id\nFROM rates")
    project.model("other", "SELECT 1 AS n")
    project.run()
    before = project.rows("kept")
    assert (plan(project), project.actions(dry_run=True)["main.other"]) == ({}, "skip")
    project.write("config/rates.sql", seed.format(500))
    assert {name: model["diff"]["columns_changed"] for name, model in plan(project).items()} == {
        "main.kept": {"rate": 1}
    }
    project.run()
    assert len(project.rows("kept")) == 2
    project.run(rollback=True)
    assert project.rows("kept") == before


def test_a_new_seed_fails_neither_a_plan_nor_a_dry_run(project):
    project.model("other", "SELECT 1 AS n")
    project.run()
    project.write("config/rates.sql", SEEDS[2].format(5))
    project.model("a", "FROM rates")
    assert Project(project.root, quiet=True).plan()["status"] == "ok"
    assert project.actions(dry_run=True)["main.a"] == "rebuild"
    assert not project.query("FROM duckdb_tables() WHERE table_name = 'rates'")


def test_a_run_that_begins_by_reading_still_fills_the_seed(project):
    project.write("models/api.py", "# @every: 1h\ndef fetch(state):\n yield {'n': 1}")
    project.write("config/rates.sql", "CREATE OR REPLACE TABLE rates AS FROM 'rates.csv'")
    project.model("a", "FROM rates")
    for rate in (1, 2):
        project.write("rates.csv", f"rate\n{rate}\n")
        project.run()
    assert project.rows("a") == [(2,)]


def test_a_plan_fails_on_a_write_that_would(project):
    project.model("a", "SELECT 1 AS n")
    project.run()
    project.write("config/rates.sql", SEEDS[2].format("'five'"))
    done = project.cli("plan")
    assert (done.returncode, "config/rates.sql:1" in done.stderr) == (1, True)
