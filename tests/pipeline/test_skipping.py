"""A skip is never wrong."""

import os
import time

import duckdb
import pytest

from ondatra_sched.runs.snapshot import idle_report
from tests.support import wait_out_midnight


@pytest.fixture
def shop(project):
    project.write("data/orders.csv", "id,amount\n1,1000\n2,5\n")
    project.model("raw.orders", "FROM 'data/orders.csv'")
    project.model("mart.total", "SELECT sum(amount) AS total FROM raw.orders")
    project.model("mart.other", "SELECT 1 AS one")
    assert set(project.actions().values()) == {"rebuild"}
    return project


def worked(project, *select, **request):
    return {name for name, action in project.actions(*select, **request).items() if action != "skip"}


def test_a_second_run_skips_everything_and_is_then_idle(shop):
    assert worked(shop) == set()
    results, _ = shop.idle()
    assert {result.name for result in results} == {"raw.orders", "mart.total", "mart.other"}


def test_an_edit_of_the_same_size_with_its_mtime_put_back_is_seen(shop):
    shop.idle()
    path = shop.root / "data/orders.csv"
    before = path.stat()
    path.write_text("id,amount\n1,9000\n2,5\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert idle_report(shop.layout, shop.database) is None
    results = shop.run()
    assert "data/orders.csv" in results["raw.orders"].reason
    assert results["mart.other"].action == "skip"
    assert shop.rows("mart.total") == [(9005,)]


def test_a_file_saved_again_and_a_new_comment_run_nothing(shop):
    shop.write("data/orders.csv", "id,amount\n1,1000\n2,5\n")
    shop.model("raw.orders", "-- all orders\nFROM   'data/orders.csv'")
    assert worked(shop) == set()


def test_a_rebuild_that_gives_the_same_rows_does_not_run_dependants(shop):
    shop.model("raw.orders", "SELECT id, amount FROM 'data/orders.csv' ORDER BY id DESC")
    assert worked(shop) == {"raw.orders"}


def test_files_that_join_leave_or_are_renamed_in_a_glob_are_seen(project):
    project.write("in/a.csv", "v\n1\n")
    project.model("all", "SELECT v, filename FROM 'in/*.csv'")
    project.idle()
    project.write("in/b.csv", "v\n2\n")
    assert idle_report(project.layout, project.database) is None
    project.idle()
    assert project.rows('"all"') == [(1, "in/a.csv"), (2, "in/b.csv")]
    (project.root / "in/a.csv").rename(project.root / "in/c.csv")
    assert idle_report(project.layout, project.database) is None
    project.idle()
    assert project.rows('"all"') == [(1, "in/c.csv"), (2, "in/b.csv")]
    (project.root / "in/b.csv").unlink()
    assert idle_report(project.layout, project.database) is None
    project.run()
    assert project.rows('"all"') == [(1, "in/c.csv")]


def test_only_the_models_that_use_a_variable_or_a_macro_run(project, monkeypatch):
    project.write(".env", "VAT=0.20\n")
    project.write("config/a.sql", "SET VARIABLE vat = ${VAT};\nCREATE MACRO inner_(x) AS x + 1;")
    project.write("config/b.sql", "CREATE MACRO outer_(x) AS inner_(x) * 2;")
    project.model("taxed", "SELECT 100 * getvariable('vat') AS v")
    project.model("doubled", "SELECT outer_(1) AS v")
    project.model("plain", "SELECT 1 AS v")
    project.run()
    project.write(".env", "VAT=0.25\n")
    assert worked(project) == {"main.taxed"}
    project.write("config/a.sql", "SET VARIABLE vat = ${VAT};\nCREATE MACRO inner_(x) AS x + 2;")
    results = project.run()
    assert [r.reason for r in results.values() if r.action != "skip"] == ["macro inner_ changed"]
    project.idle()
    monkeypatch.setenv("VAT", "0.5")
    assert idle_report(project.layout, project.database) is None
    assert worked(project) == {"main.taxed"}
    assert (project.rows("taxed"), project.rows("doubled")) == ([(50,)], [(6,)])


def test_a_changed_default_of_a_macro_is_seen(project):
    project.write("config/m.sql", "CREATE MACRO m(x, y := 1) AS x + y")
    project.model("a", "SELECT m(1) AS v")
    project.run()
    project.write("config/m.sql", "CREATE MACRO m(x, y := 2) AS x + y")
    project.run()
    assert project.rows("a") == [(3,)]


def test_a_setting_is_an_input_but_a_memory_limit_is_not(project):
    project.model("a", "SELECT 7 / 2 AS v")
    project.run()
    project.write("config/s.sql", "SET memory_limit = '1GB'")
    assert worked(project) == set()
    project.write("config/s.sql", "SET integer_division = true")
    project.run()
    assert project.rows("a") == [(3,)]


def test_current_date_runs_once_the_date_changes(project, monkeypatch):
    tomorrow = wait_out_midnight()
    project.model("today", "SELECT current_date AS day")
    project.idle()
    assert worked(project) == set()
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: tomorrow)
        assert idle_report(project.layout, project.database) is None
    project.query("UPDATE _ondatra.state SET state = replace(state, current_date::VARCHAR, '2001-01-01')")
    assert project.run()["main.today"].reason.startswith("the date changed")


@pytest.mark.parametrize(
    "call",
    ["now()", "random()", "current_timestamp", "ago(INTERVAL 1 DAY)", "age(DATE '2020-01-01')", "uuid()"],
)
def test_volatile_models_run_every_time(project, call):
    project.model("v", f"SELECT {call} IS NULL AS v")
    project.model("after", "FROM v")
    project.run()
    results = project.run()
    assert results["main.v"].action == "rebuild"
    assert "every time" in results["main.v"].reason
    assert results["main.after"].action == "skip"
    assert idle_report(project.layout, project.database) is None


def test_functions_that_only_depend_on_the_zone_are_not_volatile(project):
    project.model(
        "a", "SELECT year(DATE '2020-01-01') + 1 AS y, date_trunc('day', TIMESTAMP '2020-01-01') AS d"
    )
    project.run()
    assert worked(project) == set()


def test_an_attached_database_runs_every_time_and_says_why(project):
    duckdb.connect(str(project.root / "other.duckdb")).execute("CREATE TABLE t AS SELECT 1 AS v").close()
    project.write("config/attach.sql", "ATTACH 'other.duckdb' AS other (READ_ONLY)")
    project.model("copy", "FROM other.t")
    project.model("after", "FROM copy")
    project.run()
    results = project.run()
    assert "other.t" in results["main.copy"].reason
    assert (results["main.copy"].action, results["main.after"].action) == ("rebuild", "skip")


def test_a_source_table_that_another_client_updates_runs_its_dependants(project):
    project.query("CREATE TABLE manual AS SELECT 1 AS v")
    project.model("twice", "SELECT v * 2 AS v FROM manual")
    project.idle()
    project.query("UPDATE manual SET v = 5")
    assert idle_report(project.layout, project.database) is None
    assert project.run()["main.twice"].reason.startswith("main.manual changed")
    assert project.rows("twice") == [(10,)]
    project.query("DROP TABLE manual")
    assert project.actions() == {"main.twice": "failed"}


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("UPDATE raw.orders SET amount = 0", "changed"),
        ("ALTER TABLE raw.orders ADD COLUMN note TEXT", "changed"),
        ("DROP TABLE raw.orders", "dropped"),
    ],
)
def test_a_model_that_another_client_altered_is_restored(shop, statement, reason):
    shop.query(statement)
    shop.run("mart.other")  # what one run finds is not lost on the next
    results = shop.run()
    assert results["raw.orders"].reason.startswith(f"restored: another client {reason} it")
    assert results["mart.total"].action == "skip"
    assert shop.rows("raw.orders") == [(1, 1000), (2, 5)]


def test_a_table_that_we_did_not_build_is_untouched_until_reset(project):
    project.query("CREATE TABLE mine AS SELECT 'precious' AS v")
    project.model("mine", "SELECT 'model' AS v")
    for request in ({}, {"full": True}):
        result = project.run(**request)["main.mine"]
        assert result.action == "failed"
        assert "--reset main.mine" in result.reason
        assert project.rows("mine") == [("precious",)]
    project.run(reset=("mine",))
    assert project.rows("mine") == [("model",)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffSELECT 1 AS v",
        "SELECT\r\n1 AS v\r\n",
        "SELECT 1 AS v;\n",
        "SELECT 1 AS v -- end",
        "SELECT 1 AS v; -- x;",
    ],
)
def test_a_model_as_editors_save_it(project, text):
    project.model("a", "SELECT 1 AS v")
    project.run()
    project.model("a", text)
    assert worked(project) == set()
    project.run(full=True)
    assert project.rows("a") == [(1,)]


def test_a_run_from_a_subfolder_follows_the_root(shop):
    shop.append("data/orders.csv", "3,10\n")
    assert shop.cli("run", cwd=shop.root / "models" / "raw").returncode == 0
    assert shop.rows("mart.total") == [(1015,)]
    assert [path.name for path in (shop.root / "models" / "raw").iterdir()] == ["orders.sql"]


def test_the_table_of_a_deleted_model_stays_and_is_reported(shop):
    (shop.root / "models/raw/orders.sql").unlink()
    assert worked(shop) == {"mart.total"}  # which fails, or it would freeze unnoticed
    (shop.root / "models/mart/total.sql").unlink()
    assert worked(shop) == set()
    assert "raw.orders is no longer maintained" in shop.notes[1]
    assert shop.idle()[1] == shop.notes
    assert len(shop.rows("raw.orders")) == 2


def test_a_model_left_out_catches_up_later(shop):
    shop.append("data/orders.csv", "3,10\n")
    assert worked(shop, "raw.orders") == {"raw.orders"}
    assert idle_report(shop.layout, shop.database) is None
    assert worked(shop) == {"mart.total"}
    assert shop.rows("mart.total") == [(1015,)]


@pytest.mark.parametrize("name", ["snapshot", "queries"])
@pytest.mark.parametrize("content", [b"", b"\xff" * 100, b"[1]"])
def test_a_corrupt_cache_only_means_the_slow_path(shop, name, content):
    shop.idle()
    (shop.root / ".ondatra" / name).write_bytes(content)
    assert worked(shop) == set()


def test_a_path_worked_out_from_a_variable_is_watched(project):
    project.write("config/v.sql", "SET VARIABLE folder = 'in'")
    project.write("in/a.csv", "v\n1\n")
    project.model("a", "FROM read_csv(getvariable('folder') || '/a.csv')")
    project.idle()
    project.append("in/a.csv", "2\n")
    assert idle_report(project.layout, project.database) is None
    project.run()
    assert project.rows("a") == [(1,), (2,)]


def test_a_variable_that_is_read_from_a_file_is_never_idle(project):
    project.write("limit.csv", "v\n1\n")
    project.write("config/v.sql", "SET VARIABLE top = (SELECT v FROM 'limit.csv')")
    project.model("a", "SELECT getvariable('top') AS v")
    project.run()
    project.write("limit.csv", "v\n2\n")
    assert idle_report(project.layout, project.database) is None
    project.run()
    assert project.rows("a") == [(2,)]
