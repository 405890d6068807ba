"""Changes through the DAG: counts, catching up, ties, and when a rebuild is chosen."""

import duckdb
import pytest

from ondatra_sched.warehouse.session import Session

ROWS = "SELECT i AS id, i % 500 AS k, i % 7 AS g, i / 10 AS f FROM range({}, {}) t(i)"


@pytest.fixture
def events(project):
    project.parquet("in/0.parquet", ROWS.format(0, 5000))
    project.model("raw", "FROM 'in/*.parquet'")
    return project


def add(project, start, end):
    project.parquet(f"in/{start}.parquet", ROWS.format(start, end))


def counts(result):
    return result.action, result.inserted, result.deleted


def stored_changes(project):
    return project.query("SELECT count(*) FROM duckdb_tables() WHERE table_name LIKE 'change %'")[0][0]


def test_each_model_reports_its_net_change(events):
    events.model("kept", "FROM raw WHERE id % 2 = 0")
    events.model("sums", "SELECT k, count(*) AS n FROM kept GROUP BY k")
    events.model("lowest", "SELECT k, min(id) AS id FROM kept GROUP BY k")
    events.model("after", "FROM lowest")
    events.run()
    add(events, 5000, 5006)
    assert {name: counts(result) for name, result in events.run().items()} == {
        "main.raw": ("incremental", 6, 0),
        "main.kept": ("incremental", 3, 0),
        "main.sums": ("incremental", 3, 3),
        "main.lowest": ("incremental", 0, 0),
        "main.after": ("skip", 0, 0),
    }
    assert stored_changes(events) == 0


def test_a_model_that_failed_catches_up_from_stored_changes_which_are_then_dropped(events):
    events.model("a", "SELECT id, CASE WHEN id = 5001 THEN error('bad') ELSE k END AS k FROM raw")
    events.run()
    add(events, 5000, 5003)
    assert events.actions()["main.a"] == "failed"
    add(events, 6000, 6004)
    assert events.actions()["main.a"] == "failed"
    assert stored_changes(events) == 1
    (events.root / "in/5000.parquet").unlink()
    assert counts(events.run()["main.a"]) == ("incremental", 4, 0)
    assert stored_changes(events) == 0


def test_a_rebuilt_model_hands_on_a_small_change(project):
    project.model("big", ROWS.format(0, 200_000))
    project.model("a", "FROM big WHERE g = 1")
    project.run()
    project.model("big", f"SELECT * REPLACE (if(id % 800 = 1, -1, k) AS k) FROM ({ROWS.format(0, 200_000)})")
    results = project.run()
    assert results["main.big"].action == "rebuild"
    assert counts(results["main.a"]) == ("incremental", 36, 36)


@pytest.mark.parametrize("rows", [2_000, 200_000])
def test_the_share_of_rows_decides_not_the_size(project, rows):
    project.parquet("in/0.parquet", ROWS.format(0, rows))
    project.write("kinds.csv", "g,name\n" + "".join(f"{g},kind {g}\n" for g in range(7)))
    project.model("raw", "FROM 'in/*.parquet'")
    project.model("named", "FROM raw JOIN 'kinds.csv' USING (g)")
    project.run()
    add(project, rows, rows + rows // 50)
    assert project.actions()["main.named"] == "incremental"
    project.write("kinds.csv", "g,name\n" + "".join(f"{g},sort {g}\n" for g in range(7)))
    result = project.run()["main.named"]
    assert result.action == "rebuild"
    assert "too large" in result.reason


TIED = "(SELECT *, row_number() OVER (PARTITION BY k ORDER BY 1) AS n FROM raw)"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT k, id FROM {TIED} WHERE n = 1",
        f"SELECT k, id FROM {TIED} WHERE n = 1 AND id >= 0",
        f"SELECT d.k, t.id FROM (SELECT DISTINCT k FROM raw) d JOIN {TIED} t ON t.k = d.k AND t.n = 1",
        "SELECT k, id FROM (SELECT k, any_value(id) AS id FROM raw GROUP BY k) UNION ALL SELECT -1, -1",
    ],
)
def test_a_pick_among_ties_never_outlives_its_row(events, query):
    events.model("picked", query.replace("ORDER BY 1", "ORDER BY g * 0"))
    events.run()
    gone = [-2]
    for _ in range(4):
        gone += [row[0] for row in events.query("SELECT id FROM picked WHERE id % 500 < 5 AND id >= 0")]
        events.parquet(
            "in/0.parquet",
            f"FROM ({ROWS.format(0, 5000)}) WHERE id NOT IN {tuple(gone)} ORDER BY hash(id, {len(gone)})",
        )
        assert events.actions()["main.picked"] == "incremental"
        assert events.query(
            "SELECT count(*), count(raw.id) FROM picked LEFT JOIN raw USING (id) WHERE id >= 0"
        ) == [(500, 500)]


@pytest.mark.parametrize(
    "key",
    [
        "'it''s ' || k",
        "DATE '2020-01-01' + k::INT",
        "to_timestamp(k * 3600)",
        "k / 3",
        "(k / 8)::DECIMAL(30, 3)",
        "[k, NULL]",
        "{'a': k}",
        "to_days(k::INT)",
        "nullif(k, 1)::UBIGINT",
        "(k::VARCHAR || chr(0))::VARCHAR",
        "k::VARCHAR::BLOB",
        "md5(k::VARCHAR)::UUID",
        "(['x', 'y', 'z'][k % 3 + 1])::ENUM('x', 'y', 'z')",
    ],
)
def test_keys_of_any_type(events, key):
    query = f'SELECT {key} AS "odd ""key", count(*) AS n FROM raw GROUP BY ALL'
    events.model("sums", query)
    events.model("after", 'SELECT "odd ""key", n + 1 AS n FROM sums')
    events.run()
    add(events, 5000, 5003)
    assert set(events.actions().values()) == {"incremental"}
    assert events.rows("sums") == events.rows(f"({query})")
    assert events.query("SELECT sum(n) - count(*) FROM after") == [(5003,)]


def test_values_that_compare_equal_are_deleted_exactly(project):
    project.model("after", "SELECT z, i FROM raw")
    for values in ("('0.0', '1 month'), ('-0.0', '30 days')", "('-0.0', '30 days')"):
        project.model("raw", f"SELECT z::DOUBLE AS z, i::INTERVAL AS i FROM (VALUES {values}) t(z, i)")
        actions = project.actions()
    assert actions["main.after"] == "incremental"
    assert project.query("SELECT z::TEXT, i::TEXT FROM after") == [("-0.0", "30 days")]


@pytest.mark.parametrize(
    ("upstream", "query"),
    [
        ("SELECT id AS rowid, k FROM raw", "SELECT * FROM up"),
        ("SELECT id AS rowid, k FROM raw", "SELECT k, max(rowid) AS rowid FROM up GROUP BY k"),
        (
            "SELECT id, (['a', 'A'][id % 2 + 1]) COLLATE nocase AS k FROM raw",
            "SELECT id FROM up WHERE k = 'a'",
        ),
        ("FROM raw", "SELECT main.up.k, count(*) AS n FROM main.up GROUP BY ALL"),
        ("FROM raw", "SELECT COLUMNS('k|g'), count(*) AS n FROM up GROUP BY ALL"),
        ("FROM raw", "SELECT up AS whole, k FROM up"),
        ("SELECT {'k': k, 'g': g} AS s, id FROM raw", "SELECT s.k, max(id) AS id FROM up GROUP BY ALL"),
        ("SELECT {'k': k, 'g': g} AS s, id FROM raw", "SELECT DISTINCT unnest(s) FROM up"),
        ("FROM raw", "SELECT k, total(id) AS t, plus(k) AS p FROM up GROUP BY k"),
        ("FROM raw", "SELECT total(id) AS t FROM up"),
        ("FROM raw", "SELECT id, id < top() AS is_low FROM up"),
        ("FROM raw", "SELECT geomean(id + 1)::INT AS m FROM up"),
        ("FROM raw", "SELECT * FROM up a JOIN up b USING (id)"),
    ],
)
def test_awkward_queries_stay_exact(events, upstream, query):
    macros = (
        "CREATE MACRO total(x) AS sum(x); CREATE MACRO plus(x) AS x + 1; "
        "CREATE MACRO top() AS (SELECT count(*) FROM up);"
    )
    events.write("config/m.sql", macros)
    events.model("up", upstream)
    events.model("down", query)
    events.run()
    add(events, 5000, 5004)
    events.parquet("in/0.parquet", ROWS.format(3, 5000))
    assert "failed" not in events.actions().values()
    with duckdb.connect() as oracle:
        oracle.execute(
            f"CREATE TABLE raw AS FROM '{events.root}/in/*.parquet'; CREATE TABLE up AS {upstream}; {macros}"
        )
        assert events.rows("down") == oracle.execute(f"FROM ({query}) ORDER BY ALL").fetchall()


def test_files_too_large_to_copy_are_maintained_as_they_grow(project, monkeypatch):
    monkeypatch.setattr("ondatra_sched.pipeline.planner.LARGEST_COPY_BYTES", 0)
    add(project, 0, 5000)
    project.model("sums", "SELECT k, count(*) AS n FROM 'in/*.parquet' GROUP BY k")
    project.run()
    add(project, 5000, 5002)
    assert counts(project.run()["main.sums"]) == ("incremental", 2, 2)
    (project.root / "in/0.parquet").unlink()
    assert project.actions() == {"main.sums": "rebuild"}
    assert project.rows("sums") == [(0, 1), (1, 1)]


def test_a_left_join_to_an_empty_table_loses_no_row(events):
    events.model("nothing", "FROM raw WHERE id < 0")
    query = "SELECT k, count(*) OVER (PARTITION BY k) AS n FROM raw LEFT JOIN nothing USING (k)"
    events.model("a", query)
    events.run()
    events.parquet("in/new.parquet", "SELECT 5000 AS id, 777::BIGINT AS k, 0 AS g, 0.0::DOUBLE AS f")
    assert counts(events.run()["main.a"]) == ("incremental", 1, 0)


@pytest.fixture
def statements(monkeypatch):
    """All that the runs send to DuckDB."""
    sent, rows = [], Session.rows
    monkeypatch.setattr(Session, "rows", lambda self, sql: sent.append(sql) or rows(self, sql))
    return sent


def follows(project, query):
    project.model("m", query)
    project.run()
    add(project, 5000, 5003)
    result = project.run()["main.m"]
    assert result.action == "incremental", result.reason
    assert project.rows("m") == project.rows(f"({query})")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT main.raw.k, sum(main.raw.id) AS total FROM main.raw GROUP BY ALL",
        "SELECT warehouse.main.raw.k, count(*) FROM main.raw GROUP BY ALL",
        "SELECT t.s.k, count(*) AS n FROM (SELECT {'k': k} AS s FROM raw) t GROUP BY ALL",
        " UNION ALL ".join(f"SELECT id, {n} AS n FROM raw WHERE k = {n}" for n in range(210)),
    ],
    ids=lambda query: query[:40],
)
def test_long_names_and_long_queries_are_maintained(events, query):
    follows(events, query)


def test_a_macro_is_not_merged_as_the_aggregate_whose_name_it_has(events):
    events.write("config/m.sql", "CREATE MACRO count_if(x) AS count(DISTINCT x)")
    events.model("m", "SELECT k, count_if(id >= 0) AS n FROM raw GROUP BY k")
    events.run()
    add(events, 5000, 5003)
    events.run()
    assert events.query("SELECT DISTINCT n FROM m") == [(1,)]


def test_the_sql_for_a_change_grows_in_proportion_to_a_chain_of_left_joins(events, statements):
    steps = (f"c{n + 1} AS (SELECT c.* FROM c{n} c LEFT JOIN raw r ON r.id = c.id + {n})" for n in range(12))
    query = f"WITH c0 AS (FROM raw), {', '.join(steps)} FROM c12"
    follows(events, query)
    assert max(map(len, statements)) < 40 * len(query)


def test_deleted_rows_are_subtracted_and_their_groups_are_not_read(events, statements):
    add(events, 5000, 5003)
    query = "SELECT g, count(*) AS n, sum(id) AS total, min(id) AS low FROM raw GROUP BY g"
    events.model("m", query)
    events.run()
    (events.root / "in/5000.parquet").unlink()
    statements.clear()
    assert counts(events.run()["main.m"]) == ("incremental", 3, 3)
    assert events.rows("m") == events.rows(f"({query})")
    assert not [sql for sql in statements if "GROUP BY g" in sql and '"raw"' in sql]


def test_the_first_rows_of_an_order_stay_in_that_order(events):
    query = "SELECT k, sum(id) AS total FROM raw GROUP BY k ORDER BY total DESC LIMIT 5"
    follows(events, query)
    assert events.query("FROM m") == events.query(query)
