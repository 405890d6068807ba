"""A pick among tied rows may fall either way, but each key keeps exactly one row."""

import pytest

KEYS = 2000
ORDERS = "SELECT i AS id, i % 2000 AS k, hash(i) % 3 AS at_, hash(i + 5) % 5000 AS x FROM range({}, {}) t(i)"
NAMES = "SELECT i AS x, if(i % 100 = {0}, 'new {0}', 'old') AS name FROM range(5000) t(i)"
LATEST = "(FROM orders QUALIFY row_number() OVER (PARTITION BY k ORDER BY at_ DESC) = 1)"
NUMBERED = "(SELECT *, row_number() OVER (PARTITION BY k ORDER BY at_ DESC) AS n FROM orders)"


def ticks(project, query):
    """The model's result after the names change, then the orders, then both."""
    project.parquet("in/0.parquet", ORDERS.format(0, 20_000))
    project.parquet("names.parquet", NAMES.format(-1))
    project.model("orders", "FROM 'in/*.parquet'")
    project.model("names", "FROM 'names.parquet'")
    project.model("m", query)
    project.run()
    for tick in (1, 2, 3):
        if tick != 2:
            project.parquet("names.parquet", NAMES.format(tick))
        if tick != 1:
            project.parquet(f"in/{tick}.parquet", ORDERS.format(tick * 20_000, tick * 20_000 + 20))
        yield project.run()["main.m"]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT k, x, name FROM {LATEST} JOIN names USING (x)",
        f"SELECT k, x, name FROM {LATEST} LEFT JOIN names USING (x)",
        f"SELECT k, x, name FROM {NUMBERED} o JOIN names USING (x) WHERE n = 1",
        f"SELECT c.k, o.x, name FROM range({KEYS}) c(k), {LATEST} o, names d WHERE c.k = o.k AND o.x = d.x",
        f"SELECT k, x, min(name) AS name FROM {LATEST} JOIN names USING (x) GROUP BY ALL",
        f"SELECT k, x, name FROM {LATEST} JOIN names USING (x) UNION ALL BY NAME FROM names WHERE false",
    ],
)
def test_a_join_on_the_picked_row_neither_loses_nor_doubles_a_key(project, query):
    for result in ticks(project, query):
        assert result.action == "incremental", result.reason
        assert project.query("SELECT count(*), count(DISTINCT k) FROM m SEMI JOIN names USING (x, name)") == [
            (KEYS, KEYS)
        ]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT x, count(*) AS n FROM {LATEST} JOIN names USING (x) GROUP BY x",
        f"SELECT x, name, 1 AS n FROM {LATEST} JOIN names USING (x)",
    ],
)
def test_a_result_without_the_key_of_the_pick_counts_each_key_once(project, query):
    for result in ticks(project, query):
        assert result.action == "incremental", result.reason
        assert project.query("SELECT sum(n) FROM m") == [(KEYS,)]


def test_a_pick_in_a_cte_is_made_once_for_all_that_read_it(project):
    query = (
        f"WITH latest AS {LATEST} SELECT k FROM latest WHERE x % 2 = 0 "
        "UNION ALL SELECT k FROM latest JOIN names USING (x) WHERE x % 2 = 1 AND id >= 0"
    )
    for result in ticks(project, query):
        assert project.query("SELECT count(*), count(DISTINCT k) FROM m") == [(KEYS, KEYS)]
        assert result.action == "incremental", result.reason
