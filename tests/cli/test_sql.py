import json
from decimal import Decimal

import pytest

from ondatra_sched.runs.lock import warehouse_lock
from tests.runs.ticks import open_gate, printed, start, start_at_gate


@pytest.fixture
def built(project):
    project.model("sales", "FROM (VALUES (1, 'north', 10), (2, '=cmd()', -5), (3, NULL, 7)) t(id, region, n)")
    project.run()
    return project


def test_a_table(built):
    assert built.cli("sql", "FROM sales ORDER BY id; -- all").stdout.splitlines() == [
        "id  region   n",
        " 1  north   10",
        " 2  =cmd()  -5",
        " 3  NULL     7",
        "(3 rows)",
    ]


def test_a_long_table_says_that_it_is_cut(project):
    assert "the first 1,000 rows" in project.cli("sql", "FROM range(1_000_000_000_000)").stdout


def test_csv_keeps_formulas_as_text(built):
    done = built.cli("sql", "FROM sales ORDER BY id", "--format", "csv")
    assert done.stdout == "id,region,n\n1,north,10\n2,'=cmd(),-5\n3,,7\n"


def test_json_is_valid_and_loses_nothing(project):
    query = """SELECT 1234567890123456.78 AS d, 0.5 AS half, 'nan'::DOUBLE AS nan,
        ['inf'::DOUBLE] AS l, NULL AS z, 'NaN "é"' AS "a""b", TIMESTAMPTZ '2027-01-02 03:04:05+00' AS t,
        {x: true} AS s, 0.25::DECIMAL(2, 2) AS q"""
    done = project.cli("sql", query, "--format", "json", env={"TZ": "UTC"})
    assert json.loads(done.stdout, parse_float=Decimal, parse_constant=pytest.fail) == [
        {
            "d": Decimal("1234567890123456.78"),
            "half": Decimal("0.5"),
            "nan": "NaN",
            "l": ["Infinity"],
            "z": None,
            'a"b': 'NaN "é"',
            "t": "2027-01-02T03:04:05+00:00",
            "s": {"x": True},
            "q": Decimal("0.25"),
        }
    ]
    assert printed(project.cli("sql", "SELECT 1 WHERE false", "--json")) == []


@pytest.mark.parametrize("form", ["table", "csv", "json"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SHOW TABLES", "sales"),
        ("PIVOT sales ON region USING sum(n)", "north"),
        ("EXPLAIN FROM sales", "sales"),
    ],
)
def test_statements_that_are_no_plain_select(built, form, query, expected):
    assert expected in built.cli("sql", query, "--format", form).stdout


def test_it_cannot_write(built):
    done = built.cli("sql", "DELETE FROM sales")
    assert (done.returncode, "only reads" in done.stderr, len(built.rows("sales"))) == (1, True, 3)


def test_it_has_the_macros_and_the_root_of_the_project(built):
    built.write("config/macros.sql", "CREATE MACRO twice(x) AS 2 * x;")
    built.write("data/n.csv", "n\n21\n")
    done = built.cli("sql", "SELECT twice(n) AS n FROM 'data/n.csv'", "--json", cwd=built.root / "models")
    assert printed(done) == [{"n": 42}]


def test_a_broken_config_does_not_stop_it(built):
    built.write("config/macros.sql", "SELEC")
    done = built.cli("sql", "SELECT count(*) AS n FROM sales", "--json")
    assert (printed(done), "config/macros.sql:1" in done.stderr) == ([{"n": 3}], True)


def test_quiet_gives_the_rows_alone_but_still_says_that_they_are_cut(built):
    assert built.cli("sql", "SELECT count(*) AS a_long_name FROM sales", "-q").stdout == "3\n"
    assert built.cli("sql", "-- quite empty\nFROM sales LIMIT 0", "--quiet").stdout == ""
    assert "the first 1,000" in built.cli("sql", "FROM range(1001)", "-q").stderr
    done = built.cli("logs", "--quiet")
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "sales"),
    [
        ("ondatra.toml", "nonsense", 1),
        (".env", "not a pair", 0),
        ("ondatra.toml", 'database = "ondatra.db"', 0),
    ],
)
def test_the_history_can_be_asked_whatever_the_settings_say(built, name, text, sales):
    built.write(name, text)
    built.cli("run")
    assert (
        built.cli("sql", "SELECT count(*) FROM ondatra.runs JOIN ondatra.jobs USING (job)", "-q").stdout
        == "1\n"
    )
    done = built.cli("sql", "FROM sales")
    assert (done.returncode, "not valid TOML" in done.stderr) == (sales, bool(sales))


def test_before_the_first_run_it_says_so_and_creates_nothing(project):
    done = project.cli("sql", "FROM sales")
    assert (done.returncode, "ondatrasql run" in done.stderr) == (1, True)
    assert [path.name for path in project.root.iterdir()] == ["models"]


def test_the_history_as_tables(project):
    project.model("a", "SELECT 1 AS n")
    project.cli("run")
    query = """SELECT model, action, inserted, typeof(r.finished_at) AS kind, run_count, next_run
        FROM ondatra.model_runs JOIN ondatra.runs r ON id = run_id JOIN ondatra.jobs USING (job)"""
    assert printed(project.cli("sql", query, "--json")) == [
        {
            "model": "main.a",
            "action": "rebuild",
            "inserted": 1,
            "kind": "TIMESTAMP WITH TIME ZONE",
            "run_count": 1,
            "next_run": None,
        }
    ]


def test_it_answers_while_a_run_is_fetching(project):
    project.model("a", "SELECT 1 AS n")
    project.run()
    run = start_at_gate(project, "run")
    assert printed(project.cli("sql", "SELECT status FROM ondatra.runs", "--json")) == [{"status": "running"}]
    assert printed(project.cli("sql", "FROM a", "--json")) == [{"n": 1}]
    project.query("CREATE TABLE by_another_client AS FROM a")
    open_gate(project, run)
    assert project.rows("gate") == [(1,)]


def test_it_waits_for_a_run_that_writes_unless_it_asks_only_of_the_history(project):
    project.model("a", "SELECT 1 AS n")
    project.cli("run")
    with warehouse_lock(project.layout) as turn:
        turn.acquire()
        assert printed(project.cli("sql", "SELECT status FROM ondatra.runs", "--json")) == [{"status": "ok"}]
        query = start(project, "sql", "FROM a", "--format", "csv")
        assert "waiting" in query.stderr.readline()
    assert query.communicate(timeout=60)[0] == "n\n1\n"
