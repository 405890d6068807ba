"""A model reads what DuckDB says that it reads, and runs again when any of that changes."""

import duckdb
import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.verify import verify
from tests.support import Heard

VIEW = "-- @kind: view\n"


def settle(project):
    """Runs the project, which must succeed and then pass `verify`."""
    results = project.run()
    assert not [r.reason for r in results.values() if r.action in ("failed", "blocked")]
    verdicts = verify(project.layout, project.database, (), Heard())
    assert not [v for v in verdicts if v.verdict != "equal" and "it uses" not in v.reason]
    return results


def plain(project, config, query):
    """Returns the columns and rows that DuckDB alone gives."""
    with duckdb.connect() as connection:
        connection.execute(f"SET file_search_path = '{project.root}'; {config}")
        rows = connection.execute(f"FROM ({query}) ORDER BY ALL").fetchall()
        return [column[0] for column in connection.description], rows


def built(project, table):
    return [row[0] for row in project.query(f"DESCRIBE {table}")], project.rows(table)


@pytest.mark.parametrize("query", ["FROM orders", "FROM seen", "FROM every()", "SELECT biggest() AS v"])
def test_a_view_looks_in_its_own_schema_first(project, query):
    project.write(
        "config/a.sql",
        "CREATE VIEW seen AS FROM orders; CREATE MACRO every() AS TABLE FROM orders;"
        "CREATE MACRO biggest() AS (SELECT max(v) FROM orders)",
    )
    project.write("main.csv", "v\n1\n")
    project.write("staging.csv", "v\n10\n")
    project.model("orders", "FROM 'main.csv'")
    project.model("staging.v", VIEW + query)
    project.model("a", "SELECT v FROM staging.v")
    settle(project)
    assert project.rows("a") == [(1,)]
    project.model("staging.orders", "FROM 'staging.csv'")
    settle(project)
    assert project.rows("a") == [(10,)]
    project.append("main.csv", "200\n")
    settle(project)
    assert project.rows("a") == [(10,)]
    project.append("staging.csv", "20\n")
    settle(project)
    assert project.rows("a") == ([(20,)] if "biggest" in query else [(10,), (20,)])


def test_a_name_in_a_views_own_schema_is_an_edge_and_its_changes_pass_through(project):
    project.write("z.csv", "v\n1\n")
    project.model("raw.z", "FROM 'z.csv'")
    project.model("raw.v", VIEW + "SELECT z.v, raw.z.v AS w FROM z")
    project.model("a", "FROM raw.v")
    assert list(settle(project)) == ["raw.z", "raw.v", "main.a"]
    project.append("z.csv", "2\n")
    assert settle(project)["main.a"].action == "incremental"
    assert project.rows("a") == [(1, 1), (2, 2)]


def test_a_view_that_would_read_itself_fails_alone(project):
    project.model("orders", "SELECT 1 AS v")
    project.model("staging.orders", VIEW + "FROM orders")
    results = project.run()
    assert "the view reads itself" in results["staging.orders"].reason
    assert results["main.orders"].action == "rebuild"


@pytest.mark.parametrize("kind", ["", VIEW])
@pytest.mark.parametrize(
    ("config", "query"),
    [
        ("CREATE VIEW swapped(y, x) AS FROM 'a.csv'", "SELECT x FROM swapped"),
        ("CREATE VIEW swapped(y) AS SELECT y, x FROM 'a.csv'", "FROM main.swapped AS s(p)"),
        ("CREATE VIEW v AS FROM 'a.csv'; CREATE VIEW w(q) AS FROM v", "WITH v AS (SELECT 0) FROM w, v"),
        (
            "CREATE MACRO m(n) AS TABLE SELECT list_transform([x], lambda n: n + 1) l, n k FROM 'a.csv'",
            "FROM m(7)",
        ),
        ("CREATE MACRO m(n) AS TABLE SELECT [n + 1 FOR n IN [x]] AS l FROM 'a.csv' WHERE x < n", "FROM m(7)"),
        ("CREATE MACRO m(path := 'a.csv') AS TABLE FROM read_csv(path)", "FROM m()"),
        ("CREATE MACRO m(p) AS TABLE FROM read_csv(p)", "FROM m('a.csv') UNION ALL FROM m('b.csv')"),
        ("CREATE MACRO m(p VARCHAR) AS TABLE FROM read_csv(p)", "FROM m('a.csv')"),
        ("CREATE MACRO m() AS TABLE FROM 'a.csv', z", "WITH z AS (SELECT 5 AS five) FROM m()"),
        ("CREATE MACRO m() AS (SELECT sum(x) FROM z)", "WITH z AS (FROM 'a.csv') SELECT y, m() AS s FROM z"),
        ("CREATE MACRO count_if(c) AS max(c::INT)", "SELECT y, count_if(x > 0) AS n FROM 'a.csv' GROUP BY y"),
        ("CREATE MACRO product(c) AS c + 1", "SELECT product(x) AS n FROM 'a.csv'"),
        ("CREATE MACRO m() AS 1; CREATE MACRO IF NOT EXISTS m() AS 2", "SELECT x + m() AS v FROM 'a.csv'"),
    ],
)
def test_views_and_macros_give_what_they_give_in_duckdb(project, config, query, kind):
    project.write("config/a.sql", config)
    project.write("a.csv", "x,y\n1,2\n")
    project.write("b.csv", "x,y\n5,6\n")
    project.model("z", "SELECT 0 AS x")
    project.model("first", kind + query)
    project.model("a", "FROM first")
    config = "CREATE TABLE z AS SELECT 0 AS x;" + config
    for row in ("3,2\n", "4,9\n"):
        settle(project)
        assert built(project, "a") == plain(project, config, query)
        project.append("a.csv", row)


def test_a_macro_that_is_dropped_again_is_an_edit(project):
    project.model("a", "SELECT reverse('ab') AS v")
    for tail, value in (("", "macro"), ("; DROP MACRO IF EXISTS reverse", "ba")):
        project.write("config/a.sql", "CREATE MACRO reverse(x) AS 'macro'" + tail)
        settle(project)
        assert project.rows("a") == [(value,)]


@pytest.mark.parametrize(
    "query",
    ["SUMMARIZE 'a.csv'", "SUMMARIZE v", "DESCRIBE v", "TABLE v", "SUMMARIZE FROM v", "FROM t: 'a.csv'"],
)
def test_the_short_forms_of_a_query_follow_their_file(project, query):
    project.write("config/a.sql", config := "CREATE VIEW v AS FROM 'a.csv'")
    project.model("a", query)
    for text in ("x\n5\n", "x,y\n6,7\n"):
        project.write("a.csv", text)
        settle(project)
        assert built(project, "a") == plain(project, config, query)


def test_an_edit_of_a_views_list_of_columns_is_seen(project):
    project.model("a", "SELECT x FROM v")
    project.model("b", "SELECT x FROM theirs")
    for columns, x in (("x, y", 1), ("y, x", 2)):
        project.write("config/a.sql", f"CREATE VIEW v({columns}) AS SELECT 1, 2")
        project.query(f"CREATE OR REPLACE VIEW theirs({columns}) AS SELECT 1, 2")
        settle(project)
        assert project.rows("a") == project.rows("b") == [(x,)]


def test_a_cte_does_not_capture_a_name_in_a_view(project):
    project.write("config/a.sql", "CREATE VIEW sales AS FROM 'a.csv' JOIN shops USING (id)")
    project.write("a.csv", "id\n1\n")
    project.model("a", "WITH shops AS (SELECT 1 AS id, 'cte' AS name) SELECT name FROM sales")
    for name in ("north", "south"):
        project.model("shops", f"SELECT 1 AS id, '{name}' AS name")
        settle(project)
        assert project.rows("a") == [(name,)]


def test_the_first_branch_of_a_recursive_cte_reads_the_table_of_its_name(project):
    project.model("a", "WITH RECURSIVE z AS (FROM z UNION ALL SELECT v + 1 FROM z WHERE v < 2) FROM z")
    for start, rows in ((1, [(1,), (2,)]), (5, [(5,)])):
        project.model("z", f"SELECT {start} AS v")
        settle(project)
        assert project.rows("a") == rows


@pytest.mark.parametrize(
    "config",
    [
        "SET VARIABLE vat = {}; CREATE MACRO m(a, rate := getvariable('vat')) AS a * rate",
        "CREATE MACRO vat() AS {}; CREATE MACRO m(a, rate := vat()) AS a * rate",
        "CREATE MACRO m(a) AS a * {}; CREATE MACRO m(a) AS TABLE SELECT a",
        "CREATE MACRO m(a) AS TABLE SELECT a; CREATE MACRO m(a) AS a * {}",
        "SET VARIABLE vat = {}; CREATE MACRO of_(name) AS getvariable(name); CREATE MACRO m(a) AS of_('vat')",
        "SET VARIABLE v = {} = 2; SET integer_division = getvariable('v'); CREATE MACRO m(a) AS 3 / 2 * 2",
    ],
)
def test_whatever_a_macro_stands_on_is_an_input(project, config):
    project.model("a", "SELECT m(1)::INT AS v")
    for value in (2, 3):
        project.write("config/a.sql", config.format(value))
        settle(project)
        assert project.rows("a") == [(value,)]


@pytest.mark.parametrize(
    ("config", "call"),
    [("CREATE MACRO m(t := now()) AS t", "m()"), ("", "ts.age()")],
)
def test_a_hidden_use_of_the_clock_runs_every_time(project, config, call):
    project.write("config/a.sql", config)
    project.model("a", f"SELECT {call} AS v FROM (SELECT TIMESTAMP '2020-01-01' AS ts)")
    project.run()
    assert "every time" in project.run()["main.a"].reason


def test_the_age_between_two_times_is_steady(project):
    project.model("a", "SELECT ts.age(ts) AS v FROM (SELECT TIMESTAMP '2020-01-01' AS ts)")
    project.run()
    assert project.actions() == {"main.a": "skip"}


def test_an_enum_that_is_read_from_a_file_follows_it(project):
    project.write("config/a.sql", "CREATE TYPE size AS ENUM (SELECT name FROM 'sizes.csv')")
    project.model("a", "SELECT enum_range(NULL::size) AS sizes")
    for sizes in (["s", "m"], ["s", "m", "l"]):
        project.write("sizes.csv", "name\n" + "\n".join(sizes) + "\n")
        assert project.cli("run").returncode == 0
        assert project.rows("a") == [(sizes,)]


def test_what_another_client_stores_is_an_input(project):
    project.model("a", "SELECT enum_range(NULL::size) AS sizes")
    project.model("b", "SELECT scaled(1) AS v")
    for n in (2, 3):
        project.query(
            f"CREATE OR REPLACE TYPE size AS ENUM ('{n}'); CREATE OR REPLACE MACRO scaled(a, b := {n}) AS b"
        )
        project.run()
        assert (project.rows("a"), project.rows("b")) == ([([str(n)],)], [(n,)])


@pytest.mark.parametrize("is_built", [True, False])
@pytest.mark.parametrize(
    "config",
    [
        "SET VARIABLE latest = (SELECT max(id) FROM raw.orders)",
        "CREATE VIEW seen AS FROM raw.orders; SET VARIABLE latest = (SELECT max(id) FROM seen)",
        "CREATE TEMP TABLE latest AS FROM raw.orders",
        "CREATE TEMP TABLE t(id INT PRIMARY KEY); INSERT INTO t FROM raw.orders ON CONFLICT DO NOTHING",
        "CREATE TYPE ids AS ENUM (SELECT id::VARCHAR FROM raw.orders)",
    ],
)
def test_config_that_would_be_a_tick_behind_a_model_is_refused(project, config, is_built):
    project.model("raw.orders", "SELECT 1 AS id")
    if is_built:
        project.run()
    project.write("config/a.sql", "\n" + config)
    with pytest.raises(OndatraError, match=r"(?s)config/a\.sql:2: .*write a macro"):
        project.run()


def test_files_are_found_and_watched_on_the_search_path(project):
    project.write("config/a.sql", "SET file_search_path = 'data,more'")
    project.model("a", "FROM 'a.csv'")
    project.model("b", "SELECT content FROM read_text('a.txt')")
    project.model("c", "FROM 'c*.csv'")
    for value in (1, 2):
        for name in ("data/a.csv", "data/c1.csv", "more/c2.csv"):
            project.write(name, f"v\n{value}\n")
        project.write("more/a.txt", str(value))
        assert project.cli("run").returncode == 0
        assert [project.rows(name) for name in "abc"] == [[(value,)], [(str(value),)], [(value,)] * 2]
        project.idle()
    project.write("a.csv", "v\n9\n")
    assert project.cli("run").returncode == 0
    assert project.rows("a") == [(9,)]


def test_a_macro_cannot_hide_a_function_that_keeps_the_tables_right(project):
    project.write("config/a.sql", "CREATE MACRO hash(x) AS 1")
    with pytest.raises(OndatraError, match="would hide a function"):
        project.run()


@pytest.mark.parametrize(
    "config", ["CREATE TEMP TABLE events(id BIGINT)", "CREATE VIEW events AS SELECT 0 AS id"]
)
@pytest.mark.parametrize("kind", ["table", "append"])
def test_a_temporary_table_does_not_take_a_models_rows(project, config, kind):
    project.write("config/a.sql", config)
    project.model("events", f"-- @kind: {kind}\nFROM 'in.csv'")
    for ids in ("1", "1\n2"):
        project.write("in.csv", f"id\n{ids}\n")
        assert project.actions()["main.events"] != "failed"
    assert project.rows("events") == [(1,), (2,)]


def test_duckdbs_binder_catches_a_table_that_the_text_does_not_show(project):
    project.model("z", "SELECT 1 AS v")
    project.run()
    project.query("CREATE MACRO theirs() AS TABLE FROM z")
    project.model("a", "FROM theirs()")
    assert "Add the line `-- @reads: main.z`" in project.run()["main.a"].reason
    project.model("a", "-- @reads: main.z\nFROM theirs()")
    project.model("z", "SELECT 2 AS v")
    project.run()
    assert project.rows("a") == [(2,)]


def test_a_collation_is_a_change(project):
    project.model("b", "SELECT count(DISTINCT v) AS n FROM a")
    for collation, count in (("", 3), ("COLLATE NOCASE", 2), ("COLLATE NOCASE.NOACCENT", 1), ("", 3)):
        project.model("a", f"SELECT v {collation} AS v FROM (VALUES ('a'), ('A'), ('á')) AS t(v)")
        project.run("b")  # ahead of its input
        settle(project)
        assert project.rows("b") == [(count,)]


def test_the_readers_of_a_renamed_model_fail(project):
    project.model("raw.orders", "SELECT 1 AS v")
    project.model("a", "FROM raw.orders")
    project.run()
    (project.root / "models/raw/orders.sql").rename(project.root / "models/raw/sales.sql")
    reason = project.run()["main.a"].reason
    assert "raw.orders, whose model is gone" in reason
    project.query(reason[reason.index("CREATE TABLE") :].partition(")")[0])
    project.model("a", "FROM raw.orders_kept")
    assert project.actions()["main.a"] == "rebuild"


@pytest.mark.parametrize(
    "text", ["SELECT *\nFROM {{ ref('b') }}", "\n{{ config(materialized='table') }} SELECT 1"]
)
def test_jinja_points_to_the_page_on_dbt(project, text):
    project.model("a", text)
    reason = project.run()["main.a"].reason
    assert reason.startswith("models/a.sql:2: {{ ")
    assert "docs/migrating.md" in reason


def test_a_variant_column_says_what_to_do(project):
    project.model("a", "SELECT 1::VARIANT AS v")
    assert "::JSON" in project.run()["main.a"].reason
    project.model("a", "SELECT 1::VARIANT::JSON AS v")
    assert project.actions() == {"main.a": "rebuild"}
