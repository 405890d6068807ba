"""Dependencies, order and selection."""

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.state.store import Access
from ondatra_sched.pipeline.workspace import Visit, open_workspace
from tests.support import Heard

CONFIG = """
CREATE MACRO biggest() AS (SELECT max(v) FROM raw.zed);
CREATE MACRO rows_of(name) AS TABLE FROM query_table(name);
CREATE MACRO overloaded() AS 0, (x) AS (SELECT max(v) + x FROM raw.zed);
CREATE VIEW seen AS FROM raw.zed;
"""


@pytest.mark.parametrize(
    "query",
    [
        "FROM RAW.Zed",
        'FROM "warehouse"."raw"."zed"',
        "WITH zed AS (FROM raw.zed) FROM zed",
        "SELECT (SELECT max(v) FROM raw.zed) AS v",
        "SELECT 1 AS one WHERE EXISTS (FROM raw.zed WHERE v = 1)",
        "PIVOT raw.zed ON k USING sum(v)",
        "PIVOT (FROM raw.zed) ON k, v USING count(*) ORDER BY 1",
        "FROM (PIVOT raw.zed ON k IN ('a') USING sum(v))",
        "UNPIVOT raw.zed ON v",
        "SELECT biggest() AS v",
        "SELECT overloaded(1) AS v",
        "FROM rows_of('raw.zed')",
        "FROM rows_of(raw.zed)",
        "FROM seen",
        "FROM query('SELECT v FROM raw.zed')",
        "WITH RECURSIVE r AS (SELECT v FROM raw.zed UNION ALL SELECT v + 1 FROM r WHERE v < 3) FROM r",
    ],
)
def test_the_edge_is_found(project, query):
    project.write("config/macros.sql", CONFIG)
    project.model("raw.zed", "SELECT 'a' AS k, 1 AS v")
    project.model("a", query)
    assert list(project.actions().items()) == [("raw.zed", "rebuild"), ("main.a", "rebuild")]
    assert set(project.actions().values()) == {"skip"}
    before = project.rows("a")
    project.model("raw.zed", "SELECT 'a' AS k, 2 AS v")
    assert project.actions()["main.a"] in ("rebuild", "incremental")
    assert project.rows("a") != before or "count" in query


def test_the_edge_is_found_through_another_clients_view_and_macro(project):
    project.model("raw.zed", "SELECT 1 AS v")
    project.run()
    project.query(
        "CREATE VIEW theirs AS FROM raw.zed; CREATE MACRO their_max() AS (SELECT max(v) FROM raw.zed)"
    )
    project.model("a", "FROM theirs")
    project.model("b", "SELECT their_max() AS v")
    project.run()
    project.model("raw.zed", "SELECT 2 AS v")
    project.run()
    assert project.rows("a") == project.rows("b") == [(2,)]
    project.query("CREATE OR REPLACE VIEW theirs AS SELECT 7 AS v; CREATE OR REPLACE MACRO their_max() AS 7")
    project.run()
    assert project.rows("a") == project.rows("b") == [(7,)]


def test_a_cte_with_a_models_name_is_no_edge(project):
    project.model("a", "WITH b AS (SELECT 1 AS v) FROM b")
    project.model("b", "FROM a")
    assert list(project.run()) == ["main.a", "main.b"]


def test_a_cycle_is_shown(project):
    project.model("a", "FROM b")
    project.model("b", "FROM c")
    project.model("c", "FROM b")
    with pytest.raises(OndatraError, match=r"main\.b -> main\.c -> main\.b"):
        project.run()


def test_names_follow_the_path(project):
    project.write("models/raw/api/users.sql", "SELECT 1 AS v")
    project.write("models/Odd Name.SQL", "SELECT 1 AS v")
    project.write("models/.hidden.sql", "not sql")
    assert set(project.run()) == {"raw.api__users", "main.Odd Name"}


def test_two_files_for_one_table_are_refused(project):
    project.write("models/raw/a/b.sql", "SELECT 1")
    project.write("models/raw/a__b.sql", "SELECT 1")
    with pytest.raises(OndatraError, match="are both the table"):
        project.run()


@pytest.mark.parametrize(
    ("select", "expected"),
    [("b", "b"), ("+b", "ab"), ("b+", "bc"), ("+MAIN.B+", "abc"), ("models/d.sql", "d")],
)
def test_selection(project, select, expected):
    for name, query in {"a": "SELECT 1", "b": "FROM a", "c": "FROM b", "d": "FROM a"}.items():
        project.model(name, query)
    project.run()
    assert list(project.run(select, full=True)) == [f"main.{name}" for name in expected]


def test_an_unknown_model_is_wrong_usage_with_the_nearest_name(project):
    project.model("raw.orders", "SELECT 1")
    with pytest.raises(OndatraError, match=r"Did you mean raw\.orders") as caught:
        project.run("raw.order")
    assert caught.value.exit_code == 2


def test_selecting_a_model_whose_input_was_never_built_says_what_to_do(project):
    project.model("a", "SELECT 1")
    project.model("b", "FROM a")
    assert "never been built" in project.run("b")["main.b"].reason


def test_a_deep_chain_runs(project):
    project.model("m0", "SELECT 1 AS v")
    for number in range(1, 60):
        project.model(f"m{number}", f"SELECT v + 1 AS v FROM m{number - 1}")
    project.run()
    assert project.rows("m59") == [(60,)]


def test_a_secret_in_a_macro_that_reads_files_is_not_cached(project):
    project.write(".env", "SALT=pepper-and-salt")
    project.write("a.csv", "email\nx\n")
    project.write(
        "config/a.sql", "CREATE MACRO people() AS TABLE SELECT md5('${SALT}' || email) FROM 'a.csv'"
    )
    project.model("a", "FROM people()")
    project.model("b", "FROM a")
    assert project.actions() == {"main.a": "rebuild", "main.b": "rebuild"}
    assert b"pepper" not in (project.root / ".ondatra/queries").read_bytes()
    assert project.actions() == {"main.a": "skip", "main.b": "skip"}


@pytest.mark.parametrize(
    ("select", "exclude", "expected"),
    [
        (["mart.*"], [], "mart.a mart.b"),
        (["+MART.*"], ["mart.b"], "mart.a raw.x"),
        ([], ["raw.x+"], "raw.y"),
        (["models/raw/*"], ["y"], "raw.x"),
    ],
)
def test_wildcards_and_exclusions(project, select, exclude, expected):
    for name, query in {"raw.x": "SELECT 1", "raw.y": "SELECT 2", "mart.a": "FROM raw.x"}.items():
        project.model(name, query)
    project.model("mart.b", "FROM mart.a")
    assert graph_of(project).select(select, exclude) == set(expected.split())


def test_a_wildcard_that_matches_nothing_is_wrong_usage(project):
    project.model("mart.a", "SELECT 1")
    with pytest.raises(OndatraError, match=r"Did you mean mart\.\*") as caught:
        project.run("marts.*")
    assert caught.value.exit_code == 2


def test_the_edge_of_a_check_is_kept_apart(project):
    project.model("x", "SELECT 1 AS v")
    project.model("y", "SELECT 1 AS v")
    project.model("a", "-- @constraint: v IN (FROM x)\n-- @constraint: v IN (FROM y)\nFROM x")
    graph = graph_of(project)
    assert (graph.models["main.a"].needs, graph.check_edges["main.a"]) == (["main.x", "main.y"], ["main.y"])


@pytest.mark.parametrize("pattern", ["out/**/*.csv", "./out/*.csv", "out/../out/x.csv"])
def test_an_export_is_an_edge_to_its_readers(project, pattern):
    project.model("a", f"FROM '{pattern}'")
    for value in (1, 2):
        project.model("z", f"-- @export: out/x.csv\nSELECT {value} AS v")
        project.run()
        assert project.rows("a") == [(value,)]


@pytest.mark.parametrize(("pattern", "is_refused"), [("data/**/*.csv", True), ("data/*.csv", False)])
@pytest.mark.parametrize("export", ["data/out/x.csv", "data/out/deep/x.csv"])
def test_a_model_may_not_read_its_own_export(project, pattern, export, is_refused):
    project.write("data/a.csv", "v\n1\n")
    project.model("a", f"-- @export: {export}\nFROM '{pattern}'")
    result = project.run()["main.a"]
    assert ("one of its own inputs" in result.reason) == (result.action == "failed") == is_refused


def graph_of(project):
    with open_workspace(Visit(project.layout, project.database, Heard()), Access.DRY) as workspace:
        return workspace.graph
