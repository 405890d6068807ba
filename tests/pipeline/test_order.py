"""A query that relies on the order of a file, or of an ORDER BY, gets what a full rebuild gives it."""

import duckdb
import pytest

OBSERVERS = {
    "numbered": "SELECT row_number() OVER () AS line, v FROM kept",
    "joined": "SELECT k, string_agg(v, '') AS v, last(v) AS final FROM kept GROUP BY k",
    "earlier": "SELECT k, v, lag(v) OVER (PARTITION BY k) AS before FROM kept",
    "opening": "FROM kept LIMIT 2",
}


@pytest.mark.parametrize("kind", ["table", "view"])
def test_the_order_of_files_is_kept_for_those_that_rely_on_it(project, kind):
    project.model("raw", "FROM 'in/*.csv'")
    project.model("kept", f"-- @kind: {kind}\nWITH every AS (FROM raw) SELECT k, v FROM every WHERE v <> 'x'")
    project.model("counts", "SELECT k, list_sort(list(v)) AS v FROM kept GROUP BY k")
    for name, query in OBSERVERS.items():
        project.model(name, query)

    def tick(name, rows):
        project.write(f"in/{name}.csv", "k,v\n" + "".join(f"{row[0]},{row[1]}\n" for row in rows.split()))
        actions = project.actions()
        with duckdb.connect() as oracle:
            oracle.execute(f"CREATE TABLE kept AS FROM '{project.root}/in/*.csv' WHERE v <> 'x'")
            for model, query in OBSERVERS.items():
                assert project.rows(model) == oracle.execute(f"FROM ({query}) ORDER BY ALL").fetchall(), model
        return [actions[f"main.{model}"] for model in ("raw", "joined", "counts")]

    tick("b", "1a 2b 1c")
    assert tick("b", "1a 2b 1c 1x 1d") == ["incremental"] * 3
    assert tick("c", "2e 1g") == ["incremental"] * 3
    for name, rows in (("b", "1z 2b 1c 1d"), ("a", "1m"), ("b", "1d 1c 2b 1z"), ("a", "1m 1p")):
        assert tick(name, rows) == ["rebuild", "rebuild", "incremental"]
    assert set(project.actions().values()) == {"skip"}


def test_an_order_that_a_dependant_relies_on_is_kept(project):
    project.write("in.csv", "v\n2\n3\n")
    project.model("a", "FROM 'in.csv'")
    project.model("b", "FROM a ORDER BY v")
    project.model("c", "FROM b WHERE v > 0")
    project.model("d", "FROM c LIMIT 1")
    project.run()
    project.append("in.csv", "1\n")
    project.run()
    assert project.rows("d") == [(1,)]
    project.model("b", "FROM a ORDER BY v DESC")
    project.run()
    assert project.rows("d") == [(3,)]


def test_an_aggregate_over_a_sorted_subquery_keeps_that_order(project):
    project.write("in.csv", "k,v\n1,b\n")
    project.model("a", "FROM 'in.csv'")
    project.model("b", "SELECT k, string_agg(v, '') AS v FROM (FROM a ORDER BY v) GROUP BY k")
    project.run()
    project.append("in.csv", "1,a\n")
    project.run()
    assert project.rows("b") == [(1, "ab")]


@pytest.mark.parametrize(
    ("query", "sees_order"),
    [
        ("SELECT sum(v) AS v FROM sales LIMIT 100", False),
        ("FROM (SELECT sum(v) AS v FROM sales), (SELECT count(*) AS n FROM sales) LIMIT 100", False),
        ("WITH total AS (SELECT max(v) AS v FROM sales) FROM total LIMIT 1", False),
        ("SELECT v * (SELECT rate FROM rates LIMIT 1) AS v FROM sales", False),
        ("SELECT list_contains(list(v), 9) AS v FROM sales", False),
        ("SELECT v, (SELECT sum(rate) FROM rates) AS rate FROM sales LIMIT 1", True),
        ("SELECT v, sum(v) OVER () AS total FROM sales LIMIT 1", True),
        ("WITH s AS (FROM sales), t AS (FROM s) SELECT rate, (FROM t LIMIT 1) AS v FROM rates", True),
        ("WITH sales AS (SELECT max(v) AS v FROM (FROM sales LIMIT 1)) FROM sales", True),
        ("SELECT v, rowid AS line FROM sales", True),
    ],
)
def test_order_is_kept_only_where_it_can_change_the_result(project, query, sees_order):
    project.write("in/b.csv", "v\n2\n3\n")
    project.model("sales", "FROM 'in/*.csv'")
    project.model("rates", "SELECT 2 AS rate")
    project.model("a", query)
    project.run()
    project.write("in/a.csv", "v\n9\n")
    assert project.actions()["main.sales"] == ("rebuild" if sees_order else "incremental")
    with duckdb.connect() as oracle:
        oracle.execute(f"CREATE TABLE sales AS FROM '{project.root}/in/*.csv'")
        oracle.execute("CREATE TABLE rates AS SELECT 2 AS rate")
        assert project.rows("a") == oracle.execute(f"FROM ({query}) ORDER BY ALL").fetchall()
