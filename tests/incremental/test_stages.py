"""Subqueries that are stored in the engine's schema, so that the query around them can be maintained."""

import duckdb
import pytest

from ondatra_sched.pipeline.incremental import costs
from ondatra_sched.pipeline.overview import overview
from ondatra_sched.pipeline.request import Request
from ondatra_sched.runs.report import Observer

ORDERS = "SELECT i seen, i % 3000 id, i % 7 shop, i % 11 amount, 'n' || i note FROM range({}, {}) t(i)"
LATEST = "WITH latest AS (FROM orders QUALIFY row_number() OVER (PARTITION BY id ORDER BY seen DESC) = 1)\n"
BY_SHOP = LATEST + "SELECT shop, sum(amount) FROM latest GROUP BY shop"


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setattr(costs, "ROWS_FOR_STAGES", 10_000)
    add(project, 0, 15_000)
    project.model("orders", "FROM 'in/*.parquet'")
    return project


def add(project, start, end):
    project.parquet(f"in/{start}.parquet", ORDERS.format(start, end))


def stages(project):
    found = project.query(
        "SELECT list(column_name ORDER BY column_index) FROM duckdb_columns() "
        "WHERE table_name LIKE 'stage %' GROUP BY table_name"
    )
    return [columns for (columns,) in found]


def assert_follows(project, query):
    project.model("m", query)
    project.run()
    for start in (15_000, 15_020):
        add(project, start, start + 20)
        result = project.run()["main.m"]
        assert result.action == "incremental", result.reason
        assert project.rows("m") == project.rows(f"({query})")
    assert project.query("DESCRIBE m") == project.query(f"DESCRIBE {query}")


def test_a_stage_holds_only_the_columns_that_are_read(shop):
    assert_follows(shop, BY_SHOP)
    assert stages(shop) == [["seen", "id", "shop", "amount"]]


@pytest.mark.parametrize(
    "rest",
    [
        "SELECT shop, max(latest) AS whole FROM latest GROUP BY shop",
        "SELECT shop, max(latest.to_json()::TEXT) AS whole FROM latest GROUP BY shop",
        "SELECT shop, max(note.upper()) AS n FROM latest GROUP BY shop",
        "SELECT shop, max(e) AS e FROM latest AS l(a, b, shop, d, e) GROUP BY shop",
        "SELECT shop, count(*) AS n FROM (SELECT DISTINCT * EXCLUDE (id, seen) FROM latest) GROUP BY shop",
        "SELECT shop, count(*) AS n FROM (FROM latest UNION ALL FROM orders) GROUP BY shop",
        "SELECT shop, max(note_1) FROM (FROM latest l JOIN orders o ON o.seen = l.seen - 1) GROUP BY 1",
        "SELECT * EXCLUDE (id) FROM latest",
    ],
)
def test_a_column_that_counts_without_being_named_is_kept(shop, rest):
    assert_follows(shop, LATEST + rest)
    assert any("note" in columns for columns in stages(shop))


def test_a_view_can_be_the_stage(shop):
    shop.model("newest", f"-- @kind: view\n{LATEST} FROM latest")
    assert_follows(shop, "SELECT amount, count(*) AS n FROM newest GROUP BY ALL")


@pytest.mark.parametrize(
    "query",
    [
        f"{BY_SHOP} ORDER BY sum(amount) % 10, -latest.shop",
        f"SELECT *, 1 FROM ({BY_SHOP}) ORDER BY 1 DESC",
        f"FROM ({BY_SHOP}) AS totals ORDER BY totals.shop DESC",
        f"{BY_SHOP} UNION ALL SELECT 3.5, -1 ORDER BY 1 DESC",
    ],
)
def test_a_build_keeps_the_order_that_was_asked_for(shop, query):
    shop.model("m", query)
    shop.run()
    assert stages(shop)
    assert shop.query("FROM m") == shop.query(query)


def test_a_query_that_needs_none_has_none_and_an_old_one_is_dropped(shop):
    assert_follows(shop, BY_SHOP)
    shop.model("m", LATEST + "SELECT id, max(shop) FROM latest WHERE shop < 5 GROUP BY id")
    shop.run()
    assert stages(shop) == []


def test_a_stage_is_rolled_back_with_its_model(shop):
    shop.model("m", f"-- @constraint: shop < 7\n{BY_SHOP}")
    shop.run()
    shop.parquet(
        "in/bad.parquet", "SELECT 99999::BIGINT seen, 1::BIGINT id, 7::BIGINT shop, 1::BIGINT amount, '' note"
    )
    assert shop.actions()["main.m"] == "failed"
    (shop.root / "in/bad.parquet").unlink()
    add(shop, 15_000, 15_020)
    assert shop.actions()["main.m"] == "incremental"
    assert shop.rows("m") == shop.rows(f"({BY_SHOP})")


def test_a_stage_that_was_dropped_is_made_again(shop):
    shop.model("m", BY_SHOP)
    shop.run()
    ((name,),) = shop.query("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'stage %'")
    shop.query(f'DROP TABLE _ondatra."{name}"')
    add(shop, 20_000, 20_020)
    assert shop.actions()["main.m"] == "rebuild"
    assert shop.rows("m") == shop.rows(f"({BY_SHOP})")
    assert stages(shop)


@pytest.mark.parametrize("damage", ["DELETE FROM {} WHERE id < 9", "UPDATE {} SET amount = amount + 1"])
def test_a_stage_that_another_client_changed_is_made_again(shop, damage):
    shop.model("m", BY_SHOP)
    shop.run()
    ((name,),) = shop.query("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'stage %'")
    shop.query(damage.format(f'_ondatra."{name}"'))
    add(shop, 15_000, 15_020)
    assert "another client" in shop.run()["main.m"].reason
    assert shop.rows("m") == shop.rows(f"({BY_SHOP})")
    add(shop, 15_020, 15_040)
    assert shop.actions()["main.m"] == "incremental"


def test_an_error_in_a_stage_has_the_line_of_the_file(shop):
    shop.model("m", BY_SHOP.replace("(FROM", "(\n\nSELECT *, note::INT AS n FROM").replace("amount", "n"))
    assert shop.run()["main.m"].reason.startswith("models/m.sql:3:")


def test_rows_that_only_a_stage_would_compute_fail_nothing(shop):
    query = (
        "SELECT total::INT % 2 AS odd, count(*) AS n "
        "FROM (SELECT shop, sum((5 - shop)::UTINYINT / 2) AS total FROM orders GROUP BY shop) "
        "WHERE shop < 6 GROUP BY ALL"
    )
    shop.model("m", query)
    shop.run()
    assert shop.rows("m") == shop.rows(f"({query})")
    with pytest.raises(duckdb.ConversionException):
        shop.query(query.replace("WHERE shop < 6", ""))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT shop, round(sum(amount) / 7, 2), coalesce(max(seen), 0) - min(seen) FROM orders GROUP BY 1",
        "SELECT shop, count(*) AS n FROM orders GROUP BY shop HAVING n > 17_857 AND min(note) <> ''",
        "SELECT shop + 1 AS next, avg(amount / 4), avg(amount / 4) FILTER (id < 9) FROM orders GROUP BY shop",
        "SELECT shop, avg(amount * 0.37), sum(amount * 0.37) FROM orders GROUP BY ALL",
        "SELECT sum(amount) FROM orders GROUP BY shop",
        "SELECT shop, amount FROM orders GROUP BY 1, 2 "
        "QUALIFY rank() OVER (PARTITION BY shop ORDER BY sum(id)) = 1",
    ],
)
def test_new_rows_in_every_group_are_combined_with_partial_aggregates(shop, query):
    add(shop, 20_000, 130_000)
    assert_follows(shop, query)
    assert len(stages(shop)) == 1


def test_a_float_sum_that_every_rebuild_agrees_on_is_not_taken_apart(shop):
    assert_follows(shop, "SELECT id // 4 AS k, round(avg(amount / 100), 3) FROM orders GROUP BY k")
    assert stages(shop) == []


@pytest.mark.parametrize("beside", ["count(*)", "min(seen)", "sum(amount * 0.37)"])
def test_an_average_of_exact_numbers_has_the_last_bit_of_a_rebuild(shop, beside):
    assert_follows(shop, f"SELECT id, avg(amount * 0.37), {beside} FROM orders GROUP BY id")


def test_an_aggregate_that_follows_the_order_of_a_subquery_is_rebuilt(shop):
    shop.model("m", LATEST + "SELECT shop, first(note) FROM latest GROUP BY shop")
    shop.run()
    add(shop, 15_000, 15_020)
    assert "relies on the order" in shop.run()["main.m"].reason
    assert stages(shop) == []


def test_the_graph_knows_of_windows_with_no_key_in_common(shop):
    shop.model("staged", BY_SHOP)
    shop.model("m", "SELECT count(*) OVER (PARTITION BY id), count(*) OVER (PARTITION BY shop) FROM orders")
    shop.run()
    reasons = {
        one.name: one.not_incremental for one in overview(shop.layout, shop.database, Observer(), Request())
    }
    assert (reasons["main.staged"], reasons["main.m"]) == ("", "its windows have no PARTITION BY in common")


def test_a_large_stage_that_keeps_most_rows_is_stored_in_runs_of_its_key(shop):
    add(shop, 20_000, 520_000)
    assert_follows(shop, BY_SHOP.replace("PARTITION BY id", "PARTITION BY seen"))
    ((name,),) = shop.query("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'stage %'")
    rising = f'SELECT seen > lag(seen) OVER (ORDER BY rowid) AS rises FROM _ondatra."{name}"'
    assert shop.query(f"SELECT avg(rises::INT) FROM ({rising})")[0][0] > 0.99


def test_a_stage_holds_only_the_groups_that_are_read(shop):
    assert_follows(
        shop, "FROM (SELECT id, max(amount) AS top FROM orders GROUP BY id) WHERE id < 10 AND top > 1"
    )
    ((name,),) = shop.query("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'stage %'")
    assert shop.query(f'SELECT count(*) FROM _ondatra."{name}"') == [(10,)]


def test_a_dependant_that_relies_on_the_order_of_a_limit_sees_it(shop):
    shop.model("top", "SELECT seen + 0 AS seen FROM (FROM orders ORDER BY seen DESC LIMIT 30)")
    shop.model("m", "SELECT first(seen) AS seen FROM top")
    shop.run()
    add(shop, 15_000, 15_020)
    shop.run()
    assert shop.rows("m") == [(15_019,)]


@pytest.mark.parametrize("kinds", [3, 30])  # DuckDB pivots many values in another way than a few
@pytest.mark.parametrize(
    "query",
    [
        "PIVOT raw ON kind USING sum(v) GROUP BY k",
        "PIVOT (SELECT k, kind FROM raw) ON kind ORDER BY k DESC",
        "PIVOT raw ON kind, v % 2 USING count(v), median(v) AS middle GROUP BY k",
        "WITH wide AS (PIVOT (SELECT kind, v FROM raw) ON kind USING max(v)) SELECT *, kind1 + 1 FROM wide",
    ],
)
def test_a_pivot_with_no_list_is_maintained_until_its_columns_change(project, monkeypatch, query, kinds):
    monkeypatch.setattr(costs, "ROWS_FOR_STAGES", 0)
    rows = "SELECT i % 7 AS k, 'kind' || i % {} AS kind, i AS v FROM range({}, {}) t(i) WHERE i % 21 <> 4"
    project.parquet("in/0.parquet", rows.format(kinds, 0, 2000))
    project.model("raw", "FROM 'in/*.parquet'")
    project.model("m", query)
    assert project.run()["main.m"].reason == "first build"

    def tick():
        action = project.run()["main.m"].action
        with duckdb.connect(project.database) as warehouse:
            held, rebuilt = (warehouse.sql(f"FROM {one} ORDER BY ALL") for one in ("m", f"({query})"))
            assert (held.columns, held.types) == (rebuilt.columns, rebuilt.types)
            assert held.fetchall() == rebuilt.fetchall()
        return action

    project.parquet("in/1.parquet", "SELECT 9::BIGINT AS k, 'kind1' AS kind, 5000::BIGINT AS v")
    assert tick() == "incremental"
    project.parquet("in/2.parquet", "SELECT 1::BIGINT AS k, 'a new kind' AS kind, 4::BIGINT AS v")
    assert tick() == "rebuild"
    project.parquet("in/2.parquet", "SELECT 1::BIGINT AS k, 'another' AS kind, 4::BIGINT AS v")
    assert tick() == "rebuild"
    (project.root / "in/1.parquet").unlink()
    assert tick() == "incremental"


def test_a_pivot_whose_columns_are_needed_to_plan_is_rebuilt_with_that_reason(project):
    project.parquet("in/0.parquet", "SELECT 1 AS k, 'a' AS kind")
    project.model("raw", "FROM 'in/*.parquet'")
    project.model("m", "SELECT a FROM (PIVOT raw ON kind) UNION ALL SELECT k FROM raw ORDER BY a")
    project.run()
    project.parquet("in/1.parquet", "SELECT 2 AS k, 'a' AS kind")
    assert "not incremental: PIVOT with no IN list" in project.run()["main.m"].reason
