"""What holds for every kind of database."""

import json
import os
import subprocess
import sys
import time

import duckdb
import pytest

from ondatra_sched.project.stamps import warehouse_stamps
from ondatra_sched.runs.snapshot import forget, idle_report
from ondatra_sched.sources.databases import connection_fetch, copying
from tests.databases.apps import same_rows, tick

ORDERS = "SELECT id, amount, note FROM orders"
TOTALS = "SELECT amount, count(*) FROM orders GROUP BY amount"


def shop(project, app):
    app.fill()
    project.model("raw.orders", f"SELECT id, amount, note FROM app.{app.schema}.orders")
    project.model("mart.totals", "SELECT amount, count(*) AS n FROM raw.orders GROUP BY amount")
    return tick(project)


def assert_equal(project, app):
    assert same_rows(project.rows("raw.orders"), app.execute(ORDERS))
    assert same_rows(project.rows("mart.totals"), app.execute(TOTALS))


def engine_tables(project):
    query = "SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'files %' ORDER BY 1"
    return [f'_ondatra."{name}"' for (name,) in project.query(query)]


def test_changes_arrive_as_rows_and_flow_down(project, app):
    shop(project, app)
    app.execute(
        "INSERT INTO orders VALUES (12001, 3, 'new', '')",
        "UPDATE orders SET amount = 6 WHERE id = 8",
        "DELETE FROM orders WHERE id IN (16, 24)",
    )
    results = tick(project)
    assert [result.action for result in results.values()] == ["incremental", "incremental"]
    assert (results["raw.orders"].inserted, results["raw.orders"].deleted) == (2, 3)
    assert_equal(project, app)
    app.execute("UPDATE orders SET password = 'other' WHERE id = 8")
    assert set(project.actions().values()) == {"skip"}
    app.execute("DELETE FROM orders")
    tick(project)
    assert_equal(project, app)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id",
        "SELECT * EXCLUDE (password)",
        "SELECT * REPLACE ('x' AS password)",
        "SELECT count(*) AS n",
    ],
)
def test_a_column_that_no_model_reads_is_never_fetched(project, app, monkeypatch, query):
    app.fill()
    monkeypatch.setattr(connection_fetch.shutil, "rmtree", lambda *_, **__: None)
    project.model("raw.orders", f"{query} FROM app.orders")
    tick(project)
    assert project.rows("raw.orders")[-1][0] in (1500, 1499 * 8)
    stored = [project.query(f"FROM {table}") for table in engine_tables(project)]
    spooled = [path.read_bytes() for path in project.root.glob(".ondatra/scratch/*/*/rows")]
    assert stored and spooled and "hunter2" not in repr([stored, spooled])


def test_a_copy_holds_the_columns_of_all_its_readers(project, app):
    shop(project, app)
    project.model("raw.secrets", f"SELECT DISTINCT password FROM app.{app.schema}.orders")
    project.run("raw.orders")
    tick(project)
    assert project.rows("raw.secrets") == [("hunter2" * 30,)]
    (project.root / "models/raw/secrets.sql").unlink()
    tick(project)
    assert "hunter2" not in repr([project.query(f"FROM {table}") for table in engine_tables(project)])
    project.model("raw.orders", "SELECT 1 AS amount")
    tick(project)
    assert engine_tables(project) == []


def test_an_idle_tick_imports_no_duckdb_and_sees_the_next_commit(project, app):
    shop(project, app)
    deadline = time.monotonic() + 60  # a server's own housekeeping moves its position for a while
    code = (
        "import sys; from ondatra_sched.project.layout import find_layout as find; "
        "from ondatra_sched.runs.snapshot import idle_report as idle; "
        "print(bool(idle(find(), find().database(None))), 'duckdb' in sys.modules, 'typing' in sys.modules)"
    )
    while True:
        project.run()
        time.sleep(0.05)
        if idle_report(project.layout, project.database):
            said = subprocess.check_output([sys.executable, "-c", code], cwd=project.root, text=True).split()
            if said[0] == "True":
                break
        assert time.monotonic() < deadline
    assert said[1] == "False"
    app.execute("DELETE FROM orders WHERE id = 8")
    assert not idle_report(project.layout, project.database)


def test_the_warehouse_is_not_written_when_only_other_tables_changed(project, app):
    shop(project, app)
    stamps = warehouse_stamps(project.database)
    app.execute("CREATE TABLE other (n INTEGER)", "INSERT INTO other VALUES (1)")
    assert set(project.actions().values()) == {"skip"}
    assert warehouse_stamps(project.database) == stamps


def test_a_run_that_ends_between_fetch_and_commit_loses_nothing(project, app, monkeypatch):
    shop(project, app)
    app.configure(every="1h")
    app.execute("DELETE FROM orders WHERE id = 8")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7200)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(copying, "typed_rows", lambda _: signal_stop())
        project.run()
    tick(project)
    assert_equal(project, app)
    assert os.listdir(project.root / ".ondatra/scratch") == []


def signal_stop():
    raise KeyboardInterrupt


def test_every_holds_a_connection_back_until_any_of_its_tables_is_needed(project, sqlite, monkeypatch):
    sqlite.configure(every="1h")
    shop(project, sqlite)
    sqlite.execute("DELETE FROM orders WHERE id = 8", "CREATE TABLE other (n INTEGER)")
    project.idle()
    forget(project.layout)
    assert set(project.actions().values()) == {"skip"}
    project.model("raw.other", "FROM app.other")
    tick(project)
    assert_equal(project, sqlite)
    sqlite.execute("DELETE FROM orders WHERE id = 16")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    tick(project)
    assert_equal(project, sqlite)


def test_a_missing_table_fails_only_its_readers(project, app):
    shop(project, app)
    project.model("raw.typo", "FROM app.ordrs")
    app.execute("DELETE FROM orders WHERE id = 8")
    results = project.run()
    assert results["raw.typo"].action == "failed"
    assert "there is no table ordrs" in results["raw.typo"].reason
    assert "Did you mean orders?" in results["raw.typo"].reason
    assert_equal(project, app)


def test_names_are_found_in_any_case_and_stay_text(project, app):
    quote = "`" if app.kind == "mariadb" else '"'
    table, column = (f"{quote}{name}{quote}" for name in ("Odd's %s {} t", "R %(a)s {} '"))
    app.execute(f"CREATE TABLE {table} (r INTEGER, {column} TEXT)", f"INSERT INTO {table} VALUES (1, 'x')")
    project.model("raw.odd", """SELECT R, "r %(a)s {} '" FROM APP."odd's %s {} T" """)
    tick(project)
    assert project.rows("raw.odd") == [(1, "x")]


@pytest.mark.parametrize("name", ["rowid", "held", "candidate", "fetched", "c0", "n"])
def test_a_column_may_have_a_name_that_our_own_sql_uses(project, sqlite, name):
    sqlite.fill()
    sqlite.execute(f"ALTER TABLE orders RENAME amount TO {name}")
    project.model("raw.orders", f"SELECT id, {name} AS amount FROM app.orders")
    tick(project)
    sqlite.execute("DELETE FROM orders WHERE id = 80")
    tick(project)
    assert same_rows(project.rows("raw.orders"), sqlite.execute(f"SELECT id, {name} FROM orders"))


def test_a_view_and_a_table_with_no_key_keep_their_duplicates(project, app):
    app.fill()
    app.execute("CREATE TABLE t AS SELECT id % 900 AS a FROM orders", "CREATE VIEW v AS SELECT a FROM t")
    project.model("raw.t", "FROM app.t")
    project.model("raw.v", "FROM app.v")
    tick(project)
    app.execute("INSERT INTO t VALUES (8), (8), (NULL)", "DELETE FROM t WHERE a = 16")
    assert {result.action for result in tick(project).values()} == {"incremental"}
    for name in "tv":
        assert same_rows(project.rows(f"raw.{name}"), app.execute("SELECT a FROM t"))


def test_a_view_of_the_clock_is_read_on_every_tick(project, app):
    now = {"sqlite": "strftime('%H%M%f')", "mariadb": "now(6)"}.get(app.kind, "CAST(now() AS TEXT)")
    app.execute(f"CREATE VIEW clock AS SELECT {now} AS moment")
    project.model("raw.clock", "FROM app.clock")
    seen = set()
    for _ in range(3):
        time.sleep(0.03)
        tick(project)
        seen |= set(project.rows("raw.clock"))
    assert len(seen) == 3


@pytest.mark.parametrize("damage", ["DELETE FROM {} WHERE rowid < 9", "DROP TABLE {}"])
@pytest.mark.parametrize("which", [0, 1])
def test_a_copy_or_its_index_that_another_client_damaged_is_fetched_again(project, sqlite, damage, which):
    shop(project, sqlite)
    project.query(damage.format(engine_tables(project)[which]))
    sqlite.execute("DELETE FROM orders WHERE id = 8")
    tick(project)
    assert_equal(project, sqlite)


def test_a_dry_run_fetches_nothing(project, sqlite):
    shop(project, sqlite)
    project.idle()
    assert set(project.actions(dry_run=True).values()) == {"skip"}
    sqlite.execute("DELETE FROM orders WHERE id = 8")
    assert "app.main.orders may have changed" in project.run(dry_run=True)["raw.orders"].reason
    assert len(project.rows("raw.orders")) == 1500


def test_a_view_model_and_a_history_model_read_a_connection(project, sqlite):
    sqlite.fill()
    project.model("raw.seen", "-- @kind: view\nSELECT id FROM app.orders")
    project.model("raw.kept", "-- @kind: merge\n-- @unique_key: id\nSELECT id, amount FROM app.orders")
    tick(project)
    sqlite.execute("DELETE FROM orders WHERE id = 0", "UPDATE orders SET amount = 9 WHERE id = 8")
    tick(project)
    assert (project.rows("raw.seen")[0], project.rows("raw.kept")[:2]) == ((8,), [(0, 0), (8, 9)])


def test_a_schema_of_models_wins_over_a_connection(project, sqlite):
    sqlite.fill()
    project.model("app.orders", "SELECT -1 AS id")
    project.model("raw.orders", "SELECT id FROM app.orders")
    tick(project)
    assert project.rows("raw.orders") == [(-1,)]


def test_the_warehouse_is_no_source(project):
    project.write("ondatra.toml", '[connections.app]\npath = "warehouse.duckdb"\n')
    project.model("raw.t", "FROM app.main.t")
    assert "is the warehouse itself" in project.run()["raw.t"].reason


def verdict(project):
    return json.loads(project.cli("verify", "--json", "raw.orders").stdout)["models"][0]


def test_verify_allows_for_what_was_written_since(project, app):
    shop(project, app)
    assert verdict(project)["verdict"] == "equal"
    app.execute("UPDATE orders SET amount = 9 WHERE id = 8")
    assert verdict(project)["verdict"] == ("unjudged" if app.kind == "duckdb" else "equal")


def test_verify_finds_a_copy_that_is_wrong(project, sqlite):
    shop(project, sqlite)
    sqlite.execute("UPDATE orders SET amount = 9 WHERE id = 8")
    with duckdb.connect(project.database) as warehouse:
        for table in (engine_tables(project)[0], "raw.orders"):
            warehouse.execute(f"UPDATE {table} SET note = 'wrong' WHERE id = 8000")
    found = verdict(project)
    assert (found["verdict"], found["missing"], found["extra"]) == ("different", 1, 1)


def test_a_check_between_two_tables_holds(project, sqlite):
    sqlite.fill()
    sqlite.execute("CREATE TABLE lines AS SELECT id AS order_id FROM orders")
    project.model("raw.orders", "SELECT id FROM app.orders")
    project.model("raw.lines", "-- @constraint: references(order_id, raw.orders.id)\nFROM app.main.lines")
    tick(project)
    sqlite.execute("INSERT INTO orders (id) VALUES (1)", "INSERT INTO lines VALUES (1)")
    tick(project)
    assert (1,) in project.rows("raw.lines")


def test_a_plan_fetches_only_a_table_whose_copy_lacks_a_column(project, sqlite):
    def planned(columns):
        project.model("raw.orders", f"SELECT {columns} FROM app.main.orders WHERE id > 0")
        (model, _) = json.loads(project.cli("plan", "--json").stdout)["models"]
        return model["inserted"], model["deleted"]

    shop(project, sqlite)
    sqlite.execute("DELETE FROM orders WHERE id = 8")
    assert planned("id, amount, note") == (0, 1)
    assert planned("id, amount, CASE WHEN password > '' THEN note END AS note") == (0, 2)
    assert len(project.rows("raw.orders")) == 1500
