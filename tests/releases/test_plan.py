import json

import pytest

from ondatra_sched import Project
from tests.runs import ticks

ORDERS = "-- @unique_key: id\nSELECT {} FROM 'data/orders.csv' {}"


@pytest.fixture
def shop(project):
    project.write("data/orders.csv", "id,item,amount\n1,tea,5\n2,tea,7\n3,jam,4\n")
    project.model("raw.orders", ORDERS.format("id, item, amount", ""))
    project.model("stage.orders", "-- @kind: view\nFROM raw.orders")
    project.model("mart.total", "-- @export: out/t.csv\nSELECT sum(amount)::INT AS n FROM stage.orders")
    project.model("kept.orders", "-- @kind: scd2\n-- @unique_key: id\nSELECT id, amount FROM raw.orders")
    project.model("mart.other", "SELECT 1 AS n")
    return project


def plan(project, *models):
    return {model["name"]: model for model in Project(project.root, quiet=True).plan(models)["models"]}


def live_files(project):
    paths = (
        path for path in project.root.rglob("*") if path.is_file() and "plan" not in str(path.parts[-4:])
    )
    return {path: path.read_bytes() for path in paths if path.suffix != ".lock" and "plan" not in path.parts}


def test_it_shows_what_an_edit_changes_and_writes_nothing(shop):
    shop.run()
    shop.model(
        "raw.orders", ORDERS.format("id, if(id = 1, 6, amount)::INT AS amount, 1 AS one", "WHERE id < 3")
    )
    before = live_files(shop)
    found = plan(shop)
    assert live_files(shop) == before
    assert set(found) == {"raw.orders", "stage.orders", "mart.total", "kept.orders"}
    raw = found["raw.orders"]
    assert (raw["inserted"], raw["deleted"]) == (1, 2)
    assert raw["diff"] == {
        "rows_before": 3,
        "rows_after": 2,
        "inserted": 1,
        "deleted": 2,
        "columns_added": {"one": "INTEGER"},
        "columns_removed": {"item": "VARCHAR"},
        "columns_retyped": {"amount": ["BIGINT", "INTEGER"]},
        "columns_changed": {"amount": 1},
        "rows_added": [{"id": "1", "amount": "6"}],
        "rows_removed": [{"id": "1", "amount": "5"}, {"id": "3", "amount": "4"}],
    }
    assert found["kept.orders"]["history"] == "its history would gain 1 version, and 2 versions would end"
    assert found["kept.orders"]["diff"]["columns_changed"] == {"amount": 1}
    query = "SELECT t.n, o.n AS other FROM mart.total t, mart.other o"
    assert json.loads(shop.cli("sql", "--plan", query, "--json").stdout) == [{"n": 13, "other": 1}]
    shop.run()
    assert shop.rows("mart.total") == [(13,)]


def test_with_no_edit_there_is_nothing_to_show(shop):
    shop.run()
    shop.append("data/orders.csv", "4,jam,1\n")
    assert "no edits" in shop.cli("plan").stdout


def test_a_constraint_that_would_fail_exits_1_and_its_rows_can_be_seen(shop):
    shop.run()
    shop.model(
        "raw.orders", "-- @constraint: amount > 0\n" + ORDERS.format("id, item, amount - 5 AS amount", "")
    )
    done = shop.cli("plan")
    assert (done.returncode, "amount > 0" in done.stdout, "~ amount changes in 3 rows" in done.stdout) == (
        1,
        True,
        True,
    )
    assert shop.cli("sql", "--plan", "SELECT min(amount) FROM raw.orders", "-q").stdout.strip() == "-1"


def test_a_new_check_alone_is_an_edit(shop):
    shop.run()
    shop.model("mart.other", "-- @constraint: n > 1\nSELECT 1 AS n")
    assert {name: model["action"] for name, model in plan(shop).items()} == {"mart.other": "failed"}


def test_it_is_the_check_where_there_is_no_warehouse(shop):
    shop.write(
        "config/m.sql", "CREATE MACRO twice(n) AS 2 * n; CREATE TABLE IF NOT EXISTS seed AS SELECT 2 n"
    )
    shop.write("models/raw/api.py", "def fetch(state):\n yield {'n': 1}")
    shop.model("mart.other", "SELECT twice(api.n) + seed.n AS n FROM raw.api, seed")
    assert shop.cli("plan").returncode == 0
    assert not list(shop.root.glob("warehouse*")) and not (shop.root / "out").exists()
    assert shop.cli("sql", "--plan", "FROM mart.other", "-q").stdout.strip() == "4"
    shop.model("mart.other", "SELECT missing FROM raw.api")
    assert shop.cli("plan").returncode == 1


def test_an_edited_source_is_fetched_and_its_cursor_stays(project):
    source = "# @kind: append\ndef fetch(state):\n state['n'] = state.get('n', 0) + {}\n yield dict(state)"
    project.write("models/a.py", source.format(1))
    project.run()
    project.write("models/a.py", source.format(10))
    assert plan(project)["main.a"]["diff"]["rows_added"] == [{"n": "11"}]
    project.run()
    assert project.rows("a") == [(1,), (11,)]


def test_a_rename_is_compared_with_the_old_table(shop):
    shop.run()
    (shop.root / "models/kept/orders.sql").unlink()
    text = "-- @kind: scd2\n-- @unique_key: id\n-- @was: kept.orders\nSELECT id, amount FROM raw.orders"
    shop.model("archive.orders", text)
    found = plan(shop)["archive.orders"]
    assert (found["action"], found["inserted"], len(shop.rows("kept.orders"))) == ("skip", 0, 3)


def test_a_tick_goes_on_while_a_plan_is_being_built(shop):
    shop.run()
    planning = ticks.start_at_gate(shop, "plan")
    shop.append("data/orders.csv", "4,jam,1\n")
    assert shop.cli("run", "--exclude", "gate").returncode == 0
    assert (ticks.open_gate(shop, planning), shop.rows("mart.total")) == ([0], [(17,)])


def test_a_model_that_reads_an_export_is_left_out_and_does_not_fail(project):
    project.model("a", "-- @export: out/a.csv\nSELECT 1 AS n")
    project.model("b", "FROM 'out/a.csv'")
    project.model("c", "FROM b")
    found = plan(project)
    assert [model["action"] for model in found.values()] == ["rebuild", "skip", "skip"]
    assert "the export of main.a" in found["main.b"]["reason"]


def test_it_fails_where_a_run_would_on_a_read_that_the_text_hides(project):
    project.query("CREATE TABLE t AS SELECT 1 AS n; CREATE MACRO hidden() AS TABLE FROM t")
    project.model("a", "FROM hidden()")
    assert plan(project)["main.a"]["action"] == project.actions()["main.a"]


def test_a_model_may_read_rowid(project):
    project.query("CREATE TABLE t AS SELECT 5 AS n")
    project.model("a", "SELECT rowid AS place, n FROM t")
    assert plan(project)["main.a"]["diff"]["rows_added"] == [{"place": "0", "n": "5"}]
    assert project.actions(dry_run=True) == {"main.a": "rebuild"}


def test_a_first_key_is_an_edit(project):
    project.model("a", "-- @kind: append\nSELECT 1 AS n")
    project.run()
    project.model("a", "-- @kind: append\n-- @unique_key: n\nSELECT 1 AS n")
    assert list(plan(project)) == ["main.a"]


def test_it_names_an_edited_input_that_the_selection_leaves_out(shop):
    shop.run()
    shop.model("raw.orders", ORDERS.format("id, item, amount + 1 AS amount", ""))
    assert "edits reach raw.orders too" in shop.cli("plan", "kept.orders").stderr
