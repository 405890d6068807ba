"""Failures, dry runs, views, and files read in odd places."""

import pytest


@pytest.mark.parametrize(
    ("query", "where"),
    [
        ("-- note\nSELECT\n  amont\nFROM range(3)", "a.sql:3"),
        ("SELECT 1\nFROM FROM", "a.sql:2"),
        ("SELECT\n  v,\n  word::INT\nFROM 'in.csv'", "a.sql:3"),
        ("SELECT v\nFROM read_csv(\n'in.csv'\n)\nGROUP BY nope", "a.sql:5"),
        ("DELETE FROM b", "a.sql:1"),
        ("SELECT 1; SELECT 2", "a.sql:1"),
        ("-- nothing", "a.sql:1"),
        ("\n-- @knid: view\nSELECT 1", "a.sql:2: unknown directive @knid.\nDid you mean kind?"),
        ("-- @kind: apend\nSELECT 1", "Did you mean append?"),
    ],
)
def test_a_failed_model_keeps_its_table_and_blocks_only_its_dependants(project, query, where):
    project.write("in.csv", "v,word\n1,one\n")
    project.model("a", "SELECT 1 AS v")
    project.model("b", "FROM a")
    project.model("c", "FROM b")
    project.run()
    project.model("a", query)
    project.model("d", "SELECT 2 AS v")
    results = project.run()
    assert [result.action for result in results.values()] == ["failed", "rebuild", "blocked", "blocked"]
    assert where in results["main.a"].reason
    assert results["main.c"].reason == "main.a failed"
    assert project.rows("a") == [(1,)]
    assert project.actions()["main.a"] == "failed"


def test_a_dry_run_says_what_would_run_and_changes_nothing(project):
    project.write("in.csv", "v\n1\n")
    project.model("a", "FROM 'in.csv'")
    project.model("b", "SELECT sum(v) AS v FROM a")
    project.model("c", "SELECT v, count(*) AS n FROM 'in.csv' GROUP BY v")
    assert set(project.actions(dry_run=True).values()) == {"rebuild"}
    assert sorted(path.name for path in project.root.iterdir()) == ["in.csv", "models"]
    project.run()
    project.append("in.csv", "2\n")
    before = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    results = project.run(dry_run=True)
    assert {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()} == before
    assert "in.csv" in results["main.a"].reason
    assert {name: result.action for name, result in results.items()} == project.actions()


def test_a_view_holds_nothing_and_passes_changes_on(project):
    project.write("in.csv", "k,v\n1,1\n2,2\n")
    project.model("a", "FROM 'in.csv'")
    project.model("v", "-- @kind: view\nSELECT k, v * 10 AS v FROM a")
    project.model("w", "-- @kind: view\nSELECT * FROM v JOIN 'in.csv' AS f(k, raw) USING (k)")
    project.model("b", "SELECT k, sum(v + raw) AS v FROM w GROUP BY k")
    project.run()
    project.append("in.csv", "3,3\n")
    assert project.actions() == {
        "main.a": "incremental",
        "main.v": "skip",
        "main.w": "skip",
        "main.b": "incremental",
    }
    project.model("v", "-- @kind: view\nSELECT k, v * 100 AS v FROM a")
    project.run("b")
    assert project.rows("b") == [(1, 101), (2, 202), (3, 303)]
    assert project.query("SELECT count(*) FROM duckdb_views() WHERE view_name IN ('v', 'w')") == [(2,)]
    assert set(project.actions().values()) == {"skip"}


def test_a_model_changes_between_table_and_view(project):
    for kind in ("table", "view", "table", "view"):
        project.model("a", f"-- @kind: {kind}\nSELECT '{kind}' AS v")
        project.model("b", "FROM a")
        project.run()
        assert project.rows("b") == [(kind,)]


def test_a_view_that_another_client_replaced_is_restored(project):
    project.model("a", "-- @kind: view\nSELECT 1 AS v")
    project.run()
    project.query("CREATE OR REPLACE VIEW a AS SELECT 2 AS v")
    assert "restored" in project.run()["main.a"].reason
    assert project.rows("a") == [(1,)]


def test_a_volatile_view_runs_its_dependants(project):
    project.model("a", "-- @kind: view\nSELECT random() AS v")
    project.model("b", "FROM a")
    project.run()
    before = project.rows("b")
    project.run()
    assert project.rows("b") != before


def test_a_dynamic_pivot_reads_files(project):
    project.write("in.csv", "k,v\na,1\nb,2\n")
    project.model("p", "PIVOT (FROM 'in.csv') ON k USING sum(v)")
    project.model("q", "FROM (PIVOT 'in.csv' ON k USING sum(v)), read_csv('in.csv') WHERE k = 'a'")
    project.run()
    project.append("in.csv", "c,3\n")
    project.run()
    assert (project.rows("p"), project.rows("q")) == ([(1, 2, 3)], [(1, 2, 3, "a", 1)])


@pytest.mark.parametrize(
    "query", ["SELECT *, filename FROM 'in.csv'", "SELECT *, filename FROM 'in.csv' LIMIT 5"]
)
def test_filename_is_not_part_of_the_star(project, query):
    project.write("in.csv", "v\n1\n")
    project.model("a", query)
    project.run()
    assert project.rows("a") == [(1, "in.csv")]


def test_bookkeeping_goes_with_the_model_that_needed_it(project):
    project.write("in.csv", "v\n1\n")
    project.model("a", "SELECT v, count(*) AS n FROM 'in.csv' GROUP BY v")
    project.run()
    project.model("a", "SELECT 1 AS v")
    project.run()
    assert project.query("SELECT table_name FROM duckdb_tables() ORDER BY 1") == [
        ("a",),
        ("format",),
        ("state",),
    ]


@pytest.mark.parametrize("query", ["FROM loaded('in.csv')", "SELECT a.* FROM twice() a, seen", "FROM seen"])
def test_files_that_a_macro_or_a_view_reads_are_read_with_care(project, query):
    project.write(
        "config/m.sql",
        "CREATE MACRO loaded(path) AS TABLE FROM read_csv(path);"
        "CREATE MACRO twice() AS TABLE FROM loaded('in.csv');"
        "CREATE VIEW seen AS FROM 'in.csv';",
    )
    project.write("in.csv", "id;amount\n1;1,50\n")
    project.model("a", query)
    project.run()
    assert project.rows("a") == [(1, 1.5)]
    assert project.actions() == {"main.a": "skip"}


def test_a_readers_option_that_comes_from_a_variable_is_an_input(project):
    project.write("in.csv", "v\nx\ny\n")
    project.model(
        "a", "SELECT count(v) AS n FROM read_csv('in.csv', header = true, nullstr = getvariable('none'))"
    )
    for none, count in (("x", 1), ("z", 2)):
        project.write("config/v.sql", f"SET VARIABLE none = '{none}'")
        project.run()
        assert project.rows("a") == [(count,)]


def test_a_view_never_names_a_scratch_file(project):
    project.write("in.csv", "v\r\n1\r\n2\n")
    project.model("plain", "-- @kind: view\nFROM 'in.csv'")
    project.model("named", "-- @kind: view\nSELECT *, filename FROM 'in.csv'")
    project.model("first", "-- @kind: view\nFROM 'in.csv' LIMIT 1")
    assert "Read them in a `table` model" in project.run()["main.first"].reason
    assert (project.rows("plain"), project.rows("named")) == ([(1,), (2,)], [(1, "in.csv"), (2, "in.csv")])


@pytest.mark.parametrize("query", ["FROM 'in.csv'", "SELECT DISTINCT v FROM 'in.csv'"])
def test_a_word_among_numbers_is_pointed_out(project, query):
    project.write("in.csv", "v\n1\n2\nn/a\n3\n")
    project.model("a", query)
    assert project.run()["main.a"].warnings == ("column v is text: in.csv has 'n/a' in it",)


@pytest.mark.parametrize("kind", ["table", "view"])
def test_an_edit_further_up_does_not_double_a_keyless_append(project, kind):
    project.write("in.csv", "v\na\nb\n")
    project.model("up", f"-- @kind: {kind}\nFROM 'in.csv'")
    project.model("kept", "-- @kind: append\nFROM up")
    project.run()
    project.model("up", f"-- @kind: {kind}\nSELECT v FROM 'in.csv'")
    project.run()
    project.write("in.csv", "v\nb\nc\n")  # the harmless edit is behind it
    assert project.actions()["main.kept"] == "incremental"
    project.model("up", f"-- @kind: {kind}\nSELECT upper(v) AS v FROM 'in.csv'")
    for _ in range(2):
        assert "@unique_key" in project.run()["main.kept"].reason
    assert project.rows("kept") == [("a",), ("b",), ("c",)]


def test_a_failure_names_the_value_that_made_a_column_text(project):
    project.write("a.csv", "id,v\n1,5\n2,five\n3,4\n")
    project.model("total", "SELECT sum(v) FROM 'a.csv'")
    assert "a.csv has 'five'" in project.run()["main.total"].reason


@pytest.mark.parametrize(
    "trouble",
    [
        "SELECT (n || 'x')::INT AS n FROM a",
        "-- @constraint: n < 0\nFROM a",
        "SELECT missing FROM a",
    ],
)
def test_a_failure_among_models_that_commit_together_costs_only_its_own(project, trouble):
    for n in (1, 2):
        project.model("a", f"SELECT {n} AS n")
        project.model("b", trouble)
        project.model("new.c", "FROM a")
        project.model("new.d", "FROM new.c")
        failed = [name for name, action in project.actions().items() if action == "failed"]
        assert (failed, project.rows("new.d")) == (["main.b"], [(n,)])
        assert not project.query("FROM duckdb_tables() WHERE table_name = 'b'")
