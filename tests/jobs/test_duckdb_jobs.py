import json
import os
from datetime import date, datetime
from zoneinfo import ZoneInfo

import duckdb
import pytest

from ondatra_sched import OndatraError, Project
from tests.jobs.writing import PURGES, add_job, check, log_of, run_job
from tests.runs.ticks import ENDLESS, printed, statuses, tick


@pytest.fixture
def shop(project):
    project.query("CREATE TABLE sales AS SELECT range AS id, 'north' AS region FROM range(8)")
    return project


def test_args_are_bound_and_each_statement_takes_those_it_names(shop):
    text = "x'); DROP TABLE sales; --"
    sql = """DELETE FROM sales WHERE id < $2; -- $9;
        INSERT INTO sales VALUES (99, $1);
        SELECT '$3;' AS t, * FROM sales"""
    report = run_job(shop, sql, args=[text, 2])
    assert [(s["where"], s["verb"], s["rows"]) for s in report["statements"]] == [
        ("jobs/report.sql:1", "DELETE", 2),
        ("jobs/report.sql:2", "INSERT", 1),
        ("jobs/report.sql:3", "SELECT", 7),
    ]
    assert shop.rows("sales")[-1] == (99, text)
    assert "DELETE  2 rows" in log_of(shop)
    assert log_of(shop).count("north") == 5


@pytest.mark.parametrize(("transaction", "left"), [(True, 8), (False, 0)])
def test_a_failure_rolls_back_unless_the_job_says_otherwise(shop, transaction, left):
    report = run_job(shop, "DELETE FROM sales;\n\nSELECT 1\nFROM missing", transaction=transaction)
    assert report["error"].startswith("jobs/report.sql:4: Catalog Error")
    assert (statuses(shop, job="report"), len(shop.rows("sales"))) == (["failed"], left)


@pytest.mark.parametrize("ending", ["xlsx", "jsonl"])
def test_a_workbook_and_json_lines_are_saved_and_shown(shop, ending):
    assert run_job(shop, "DELETE FROM sales RETURNING *", output=f"out.{ending}")["error"] is None
    if ending == "xlsx":
        rows = list(pytest.importorskip("openpyxl").load_workbook(shop.root / "out.xlsx").active.values)
        assert rows == [("id", "region"), *((number, "north") for number in range(8))]
    assert (log_of(shop).count("north"), "id  region" in log_of(shop)) == (5, True)


def test_a_job_has_the_date_of_its_own_zone(shop):
    for name, zone in (("east", "Pacific/Kiritimati"), ("west", "Pacific/Pago_Pago")):  # 25 hours apart
        days = [f"{datetime.now(ZoneInfo(zone)).date()}"]
        saved = run_job(shop, "SELECT current_date", name, timezone=zone, output="{date}.csv")["output"]
        days.append(f"{datetime.now(ZoneInfo(zone)).date()}")
        assert saved.removesuffix(".csv") in days
        assert (shop.root / saved).read_text().split()[-1] in days


def test_maintenance_outside_a_transaction(shop):
    sql = "BEGIN; DELETE FROM sales; COMMIT; CHECKPOINT; VACUUM"
    assert run_job(shop, sql, transaction=False)["status"] == "ok"
    assert shop.rows("sales") == []


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 0; SELECT id FROM sales WHERE id < $1 ORDER BY id; DELETE FROM sales",
        "DELETE FROM sales WHERE id < $1 RETURNING id",
        "WITH gone AS (DELETE FROM sales WHERE id < 3 RETURNING id) FROM gone",
    ],
)
def test_the_last_result_is_saved(shop, ending, sql):
    began = date.today()
    report = run_job(shop, sql, args=[3], output=f"reports/{{job}}_{{date}}.{ending}")
    assert report["error"] is None
    (saved,) = (shop.root / "reports").iterdir()
    assert saved.name in [f"report_{day}.{ending}" for day in (began, date.today())]
    assert duckdb.sql(f"FROM '{saved}' ORDER BY id").fetchall() == [(0,), (1,), (2,)]
    assert "    id\n" in log_of(shop)
    assert (0, "north") not in shop.rows("sales")


def test_a_pivot_is_saved_with_formulas_as_text(shop):
    assert (
        run_job(shop, "PIVOT (SELECT '=1+1' AS k, region FROM sales) ON region", output="a.csv")["error"]
        is None
    )
    assert (shop.root / "a.csv").read_text() == "k,north\n'=1+1,8\n"


def test_the_rows_that_are_shown_lack_the_apostrophe_of_the_csv(shop):
    job = """[jobs.j]\ncron = "@daily"\nsql = "SELECT '+46 70' AS phone"\noutput = "a.csv"\n"""
    shop.write("ondatra.toml", job)
    assert "    +46 70\n" in shop.cli("run", "--job", "j").stdout
    assert (shop.root / "a.csv").read_text() == "phone\n'+46 70\n"


def test_a_later_failure_keeps_the_old_output(shop):
    old = shop.write("out/a.csv", "old")
    assert run_job(shop, "FROM sales; DELETE FROM missing", output="out/a.csv")["status"] == "failed"
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


@pytest.mark.parametrize("transaction", [True, False])
def test_rows_are_not_deleted_if_their_archive_cannot_be_written(shop, transaction):
    (shop.root / "a.csv").mkdir()
    report = run_job(shop, "DELETE FROM sales RETURNING *", output="a.csv", transaction=transaction)
    assert ("Cannot write" in report["error"], len(shop.rows("sales"))) == (True, 8)


@pytest.mark.parametrize("purge", PURGES)
def test_rows_whose_delete_has_committed_are_saved_whatever_fails_later(shop, purge):
    report = run_job(shop, f"{purge}; DELETE FROM missing", output="a.csv", transaction=False)
    assert ("missing" in report["error"], shop.rows("sales")) == (True, [])
    assert len((shop.root / "a.csv").read_text().splitlines()) == 9


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_a_report_that_was_made_private_stays_so(shop):
    report = shop.write("a.csv", "old")
    report.chmod(0o600)
    run_job(shop, "FROM sales", output="a.csv")
    assert (report.read_text()[:2], report.stat().st_mode & 0o777) == ("id", 0o600)


def test_a_job_has_the_projects_macros_and_its_changes_reach_the_models(shop):
    shop.write("config/macros.sql", "CREATE MACRO is_old(id) AS id < 5")
    shop.model("total", "SELECT count(*) AS n FROM sales")
    Project(shop.root).run()
    run_job(shop, "DELETE FROM sales WHERE is_old(id)")
    Project(shop.root).run()
    assert shop.rows("total") == [(3,)]


def test_a_job_has_its_own_timeout_history_and_log(shop):
    add_job(shop, f"DELETE FROM sales; {ENDLESS}", timeout="2s")
    assert tick(shop, "report").returncode == 1
    assert (statuses(shop, job="report"), statuses(shop), len(shop.rows("sales"))) == (["timeout"], [], 8)
    assert "timeout" in shop.cli("logs", "--job", "report").stdout


def test_a_check_and_a_dry_run_run_nothing(shop):
    add_job(shop, "DELETE FROM sales; FROM not_there_yet", output="a.csv")
    assert (
        len(check(shop))
        == len(printed(shop.cli("run", "--job", "report", "--dry-run", "--json"))["statements"])
        == 2
    )
    assert (len(shop.rows("sales")), (shop.root / ".ondatra").exists()) == (8, False)


@pytest.mark.parametrize(
    ("sql", "keys", "error"),
    [
        ("SELECT 'é';\nSELECT 1\nFROM WHERE", {}, "jobs/report.sql:3: Parser Error"),
        ("SELECT 1;\nSELECT 'open", {}, "jobs/report.sql:2: Parser Error"),
        ("\nSELECT $2", {"args": [1]}, "jobs/report.sql:2: $2 has no value"),
        ("SELECT ?", {"args": [1]}, "Write $1"),
        ("-- nothing", {}, "has no statement"),
        ("SELECT 1;\nCOMMIT", {}, "jobs/report.sql:2: COMMIT cannot be used"),
        ("BEGIN; SELECT 1", {"transaction": False}, "never committed"),
        ("DELETE FROM t", {"output": "a.csv"}, "ondatra.toml:4: job report has an output"),
        ("SELECT 1", {"output": "{day}.csv"}, "unknown field {day}"),
        ("SELECT 1", {"script": "nope.sql"}, "ondatra.toml:3: the script nope.sql"),
    ],
)
def test_a_check_names_the_file_and_line(project, sql, keys, error):
    add_job(project, sql, **keys)
    with pytest.raises(OndatraError) as raised:
        check(project)
    assert error in str(raised.value)


def test_an_error_in_inline_sql_has_its_line_in_the_settings(project):
    project.write("ondatra.toml", '[jobs.report]\ncron = "@daily"\nsql = """\nSELECT 1;\nSELEC 2\n"""')
    with pytest.raises(OndatraError, match=r"^ondatra\.toml:5: "):
        check(project)


def test_another_duckdb_file(project):
    project.write("ondatra.toml", '[connections.other]\npath = "other.duckdb"\n')
    done = project.cli("connections", "--json")
    assert (done.returncode, json.loads(done.stdout)[0]["ok"], list(project.root.glob("*.duckdb"))) == (
        1,
        False,
        [],
    )
    assert run_job(project, "CREATE TABLE t AS SELECT 1", connection="other")["status"] == "ok"
    assert [path.name for path in project.root.glob("*.duckdb")] == ["other.duckdb"]
    assert "ok (DuckDB v" in project.cli("connections").stdout


def test_an_output_that_cannot_be_written_is_named_before_anything_runs(shop):
    shop.write("reports", "a file, not a folder")
    report = run_job(shop, "DELETE FROM sales; SELECT 1", output="reports/a.csv", transaction=False)
    assert (f"{shop.root / 'reports' / 'a.csv'}: " in report["error"], len(shop.rows("sales"))) == (True, 8)


def test_a_value_that_python_cannot_hold_is_a_plain_error(shop):
    assert "Cast it to VARCHAR" in run_job(shop, "SELECT INTERVAL 2000000000 MONTH")["error"]
