from datetime import date
from decimal import Decimal

import duckdb
import pytest

from ondatra_sched import OndatraError
from ondatra_sched.jobs.postgres_sql import split
from tests.jobs.writing import PURGES, add_job, check, log_of, run_job
from tests.runs.ticks import kept_bytes, printed, start_running, statuses, tick_timing_out, until
from tests.servers import PASSWORD

SLEEPERS = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"


def count(postgres):
    return postgres.execute("SELECT count(*) FROM sales").fetchone()[0]


def test_args_and_a_do_block(project, postgres):
    sql = """DELETE FROM sales WHERE year < $2;
        SELECT set_config('job.region', $1, true);
        DO $$ BEGIN
            INSERT INTO sales VALUES (current_setting('job.region'), 2030, 0);
            RAISE NOTICE 'added; 100%%';
        END $$;
        SELECT region, $2 * $2 AS square FROM sales WHERE region = $1 OR region LIKE 's%' ORDER BY 1"""
    report = run_job(project, sql, connection="pg", args=["o'brien; --", 2027], output="a.csv")
    assert [statement["rows"] for statement in report["statements"]] == [1, 1, None, 2]
    assert (project.root / "a.csv").read_text() == "region,square\no'brien; --,4108729\nsouth,4108729\n"
    assert "NOTICE: added; 100%" in log_of(project)
    assert count(postgres) == 3


def test_a_failure_rolls_back_and_has_its_line(project, postgres):
    report = run_job(project, "DELETE FROM sales;\nSELECT 'é'\nFROM missing", connection="pg")
    assert report["error"] == 'jobs/report.sql:3: relation "missing" does not exist'
    assert count(postgres) == 3


def test_a_failure_in_mid_result_or_at_commit_is_a_failure(project, postgres):
    sql = "SELECT 1 / (5000 - n) FROM generate_series(1, 9000) n"
    assert "division by zero" in run_job(project, sql, connection="pg", output="a.csv")["error"]
    assert not (project.root / "a.csv").exists()
    postgres.execute("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    for name, sql in (("late", ""), ("early", "; SET CONSTRAINTS ALL IMMEDIATE")):
        error = run_job(project, f"INSERT INTO t VALUES (1), (1){sql}", name, connection="pg")["error"]
        assert "duplicate key" in error and "\n  Key (n)=(1)" in error  # indented, so that no alert has it


def test_vacuum_needs_no_transaction(project, postgres):
    assert "transaction = false" in run_job(project, "VACUUM sales", connection="pg")["error"]
    assert run_job(project, "VACUUM sales", "tidy", connection="pg", transaction=False)["status"] == "ok"


@pytest.mark.parametrize("purge", PURGES)
def test_outside_a_transaction_rows_are_either_saved_or_kept(project, postgres, purge):
    keys = {"connection": "pg", "output": "a.csv", "transaction": False}
    (project.root / "a.csv").mkdir()
    assert ("Cannot write" in run_job(project, purge, "first", **keys)["error"], count(postgres)) == (True, 3)
    (project.root / "a.csv").rmdir()
    assert ("missing" in run_job(project, f"{purge}; VACUUM missing", **keys)["error"], count(postgres)) == (
        True,
        0,
    )
    assert len((project.root / "a.csv").read_text().splitlines()) == 4


def test_a_timeout_cancels_the_statement_on_the_server(project, postgres):
    add_job(project, "DELETE FROM sales; SELECT pg_sleep(600)", connection="pg", timeout="0.1s")
    process = tick_timing_out(project, "report")
    until(lambda: postgres.execute(SLEEPERS).fetchall())
    project.write("overdue", "")
    process.communicate(timeout=90)
    assert (process.returncode, statuses(project, job="report")) == (1, ["timeout"])
    assert "DELETE  3 rows" in log_of(project)
    until(lambda: not postgres.execute(SLEEPERS).fetchall(), 20)
    assert count(postgres) == 3


def test_a_connection_lost_in_mid_statement(project, postgres):
    add_job(project, "SELECT pg_sleep(600)", connection="pg")
    process = start_running(project, "run", "--job", "report", job="report")
    until(lambda: postgres.execute(SLEEPERS.replace("1", "pg_terminate_backend(pid)")).fetchall())
    errors = process.communicate(timeout=30)[1]
    assert (process.returncode, "connection" in errors, "Traceback" in errors) == (1, True, False)


@pytest.mark.parametrize("ending", ["parquet", "json"])
def test_types_survive_in_the_output(project, postgres, ending):
    sql = """SELECT sum(amount) AS total, true AS yes, DATE '2027-01-02' AS day, '' AS empty,
        NULL::text AS gone, E'a"b,\\r\\nc' AS odd, '007' AS code FROM sales"""
    assert run_job(project, sql, connection="pg", output=f"a.{ending}")["error"] is None
    row = (Decimal("13.5"), True, date(2027, 1, 2), "", None, 'a"b,\r\nc', "007")
    assert duckdb.sql(f"FROM '{project.root}/a.{ending}'").fetchall() == [row]


def test_an_empty_result_is_saved_and_formulas_stay_text(project, postgres):
    run_job(project, "SELECT * FROM sales WHERE false", "none", connection="pg", output="none.parquet")
    assert duckdb.sql(f"FROM '{project.root}/none.parquet'").columns == ["region", "year", "amount"]
    run_job(project, "SELECT '=1+1' AS f, -5.5 AS n, false AS b", connection="pg", output="a.csv")
    assert (project.root / "a.csv").read_text() == "f,n,b\n'=1+1,-5.5,false\n"


def test_the_server_checks_the_syntax_and_runs_nothing(project, postgres):
    add_job(project, "DELETE FROM sales; SELECT * FROM not_there_yet", connection="pg")
    assert (len(check(project)), count(postgres)) == (2, 3)
    project.write("jobs/report.sql", "SELECT 1;\nSELECT *\nFROM WHERE")
    with pytest.raises(OndatraError, match=r"^jobs/report\.sql:3: syntax error"):
        check(project)


@pytest.mark.parametrize("transaction", [True, False])
def test_nothing_stays_on_a_pooled_connection(project, postgres, pgbouncer, transaction):
    name = postgres.info.dbname
    postgres.execute(f"ALTER DATABASE {name} SET DateStyle = German")
    state = """SELECT pg_backend_pid(), current_setting('lock_timeout'), current_setting('DateStyle'),
        (SELECT count(*) FROM pg_prepared_statements)"""
    before = pgbouncer.execute(state, database=name)
    project.write("ondatra.toml", f'[connections.pg]\nurl = "{pgbouncer.url(name)}"\n')
    sql = "SELECT * FROM sales; SELECT DATE '2027-01-02' AS day"
    assert run_job(project, sql, connection="pg", output="a.csv", transaction=transaction)["error"] is None
    check(project)
    assert (project.root / "a.csv").read_text() == "day\n2027-01-02\n"
    assert pgbouncer.execute(state, database=name) == before


@pytest.mark.parametrize(
    "sql",
    [
        "SET statement_timeout = $1",
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM sales WHERE year = $1",
        "CREATE VIEW v AS SELECT * FROM sales WHERE year = $1",
        "CREATE TABLE t (n int DEFAULT $1)",
        "CREATE INDEX ON sales (year) WHERE year > $1",
        "ALTER TABLE sales ALTER year SET DEFAULT $1",
        "COPY (SELECT $1) TO '/dev/null'",
        "EXECUTE kept($1)",
        "EXPLAIN ANALYZE EXECUTE kept($1)",
        "CREATE TEMP TABLE t AS SELECT * FROM sales WHERE year = $1",
        "EXPLAIN (ANALYZE) SELECT $1",
        "DECLARE c CURSOR FOR SELECT $1",
        "WITH old AS (SELECT $1 AS year) DELETE FROM sales USING old",
        "(SELECT $1)",
        "CALL take($1)",
    ],
)
def test_args_are_refused_at_once_wherever_the_server_would_refuse_them(project, postgres, sql):
    postgres.execute("PREPARE kept(int) AS SELECT $1; CREATE PROCEDURE take(int) LANGUAGE sql AS ''")
    postgres.execute("BEGIN")
    refused = postgres.pgconn.exec_params(sql.encode(), [b"2027"], [23]).error_message
    postgres.execute("ROLLBACK")
    add_job(project, sql, connection="pg", args=[2027])
    if refused:
        with pytest.raises(OndatraError, match=r"^jobs/report\.sql:1: PostgreSQL takes no args"):
            check(project)
    else:
        assert len(check(project)) == 1


def test_connections_tests_each_and_shows_no_password(project, postgres):
    assert "ok (PostgreSQL" in project.cli("connections").stdout
    project.write(".env", "REPORT_PASSWORD=wr0ng-one")
    done = project.cli("connections", "--json")
    assert (done.returncode, "authentication failed" in printed(done)[0]["error"]) == (1, True)
    assert "wr0ng" not in done.stdout + done.stderr


@pytest.mark.parametrize("source", ["PGPASSWORD", "PGPASSFILE"])
def test_a_password_from_libpqs_own_sources(project, postgres, source):
    settings = project.root / "ondatra.toml"
    settings.write_text(settings.read_text().replace(":${REPORT_PASSWORD}", ""))
    file = project.write("pgpass", "*:*:*:*:" + PASSWORD.replace(":", "\\:"))
    file.chmod(0o600)
    project.write(".env", f"{source}='{PASSWORD if source == 'PGPASSWORD' else file}'")
    assert run_job(project, "SELECT 1", connection="pg")["error"] is None


@pytest.mark.parametrize("password", ["${REPORT_PASSWORD}", "s3cr3t", "s3cr3t%zz", "a@s3cr3t", "a/s3cr3t"])
def test_a_server_that_is_down_is_a_failed_run_with_no_password_in_it(project, tmp_path, password):
    pytest.importorskip("psycopg")
    project.write(".env", "REPORT_PASSWORD=s3cr3t")
    project.write(
        "ondatra.toml", f'[connections.pg]\nurl = "postgresql://me:{password}@/db?host={tmp_path}"\n'
    )
    error = run_job(project, "SELECT 1", connection="pg")["error"]
    assert "ondatra.toml:2" in error
    assert statuses(project, job="report") == ["failed"]
    assert b"s3cr3t" not in kept_bytes(project)


def test_a_check_with_the_server_down_still_finds_plain_mistakes(project, tmp_path):
    pytest.importorskip("psycopg")
    project.write("ondatra.toml", f'[connections.pg]\nurl = "postgresql:///db?host={tmp_path}"\n')
    add_job(project, "SELECT 1", connection="pg")
    assert len(check(project)) == 1
    for sql, words in [
        ("SELEC 1", "mean select"),
        ("DO $$ x", "never closed"),
        ("COPY t TO STDOUT", "output"),
    ]:
        project.write("jobs/report.sql", sql)
        with pytest.raises(OndatraError, match=words):
            check(project)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT ';', 'it''s;', E'\\';', \"a;b\", '\\'",
        "SELECT /* a /* nested; */ ; */ 1 -- ;\n + 1",
        "DO $a$ $$ ; $1 $a$",
        "SELECT a$1, b$$",
        "CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)",
        "CREATE FUNCTION f(int) RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN $1 END; END",
    ],
)
def test_a_semicolon_inside_a_statement_does_not_split_it(statement):
    assert [(found.text, found.parameters) for found in split(f"{statement};;\nSELECT $3, $2, $3")] == [
        (statement, ()),
        ("SELECT $2, $1, $2", (2, 3)),
    ]
