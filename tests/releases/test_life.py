"""Renaming, adopting, describing and dropping."""

import json

import pytest

from ondatra_sched import OndatraError, Project

COUNTER = "# @kind: append\n{}def fetch(state):\n state['n'] = state.get('n', 0) + 1\n yield dict(state)"


def comments(project, name):
    return project.query(
        f"SELECT comment FROM duckdb_tables() WHERE table_name = '{name}' UNION ALL "
        f"SELECT comment FROM duckdb_columns() WHERE table_name = '{name}'"
    )


@pytest.mark.parametrize("path", ["raw/new", "other/new"])
def test_a_renamed_model_keeps_its_history_and_cursor(project, path):
    project.write("models/raw/old.py", COUNTER.format(""))
    project.run()
    (project.root / "models/raw/old.py").unlink()
    project.write(f"models/{path}.py", COUNTER.format("# @was: raw.old\n"))
    name = path.replace("/", ".")
    assert project.run(dry_run=True)[name].action == "incremental"
    assert project.run()[name].warnings == ("renamed from raw.old",)
    project.run()
    assert (project.rows(name), project.notes) == ([(1,), (2,), (3,)], [])
    assert not project.query("FROM duckdb_tables() WHERE table_name = 'old'")


def test_was_does_nothing_in_a_new_clone(project):
    project.model("new", "-- @was: old\n-- @kind: append\nSELECT 1 AS n")
    assert project.actions() == {"main.new": "rebuild"}


def test_was_that_comes_late_loses_neither_table(project):
    project.model("old", "-- @kind: append\nSELECT 1 AS n")
    project.run()
    (project.root / "models/old.sql").unlink()
    project.model("new", "-- @kind: append\nSELECT 2 AS n")
    project.run()
    project.model("new", "-- @kind: append\n-- @was: old\nSELECT 2 AS n WHERE false")
    assert "--adopt main.new" in project.run()["main.new"].reason
    project.run(adopt=("new",))
    assert (project.rows("new"), project.rows("new__replaced")) == ([(1,)], [(2,)])


@pytest.mark.parametrize(
    ("kind", "rows"), [("append", [(1,), (2,), (3,)]), ("merge", [(1,), (2,), (3,)]), ("table", [(2,), (3,)])]
)
def test_adopt_takes_over_a_table_of_another_tool(project, kind, rows):
    project.query("CREATE TABLE t AS SELECT unnest([1, 2]) AS n")
    project.model(
        "t", f"-- @kind: {kind}\n{'-- @unique_key: n' * (kind == 'merge')}\nSELECT unnest([2, 3]) AS n"
    )
    assert "--adopt main.t" in project.run()["main.t"].reason
    assert project.cli("run", "--adopt", "t").returncode == 0
    assert (project.rows("t"), project.actions()) == (rows, {"main.t": "skip"})


def test_drop_removes_only_what_no_model_needs_and_asks_about_history(project):
    project.model("a", "-- @kind: append\nSELECT 1 AS n")
    project.model("b", "FROM a")
    project.run()
    api = Project(project.root, quiet=True)
    with pytest.raises(OndatraError, match=r"maintained by models/a\.sql"):
        api.drop("a")
    (project.root / "models/a.sql").unlink()
    with pytest.raises(OndatraError, match=r"read by models/b\.sql"):
        api.drop("a")
    (project.root / "models/b.sql").unlink()
    refused = project.cli("drop", "a", "b", input="")
    assert (refused.returncode, "--yes" in refused.stderr, project.rows("b")) == (1, True, [(1,)])
    assert json.loads(project.cli("drop", "a", "b", "--yes", "--json").stdout)["dropped"] == [
        "main.a",
        "main.b",
    ]
    project.run()
    assert project.notes == []
    assert project.query("SELECT table_name FROM duckdb_tables() ORDER BY 1") == [("format",), ("state",)]


def test_drop_asks_about_a_table_that_no_model_built(project):
    project.model("a", "SELECT 1 AS n")
    project.query("CREATE TABLE a__rolled_back_2 AS SELECT 1 AS n")
    with pytest.raises(OndatraError, match=r"a__rolled_back_2 \(1 row\)"):
        Project(project.root).drop("a__rolled_back_2")


def test_drop_refuses_a_table_that_the_release_still_maintains(live):
    (live.root / "models/a.sql").unlink()
    with pytest.raises(OndatraError, match="in the current release"):
        Project(live.root).drop("a")


def test_a_description_is_the_comment_and_comments_survive_a_rebuild(project):
    project.model("a", "-- @description: It's one.\nSELECT 1 AS n")
    project.run()
    project.query("COMMENT ON COLUMN a.n IS 'a number'")
    project.model("a", "-- @description: It's one.\nSELECT 2 AS n")
    project.run()
    assert comments(project, "a") == [("It's one.",), ("a number",)]
    assert "It's one." in project.cli("graph").stdout
    project.model("a", "SELECT 2 AS n")
    assert (project.actions(), comments(project, "a")) == ({"main.a": "skip"}, [(None,), ("a number",)])


def test_selectors_and_a_checks_edge_in_the_graph(project):
    project.model("raw.a", "SELECT 1 AS n")
    project.model("mart.b", "-- @constraint: references(n, raw.a.n)\nSELECT 1 AS n")
    project.model("mart.c", "FROM mart.b")
    assert project.cli("graph", "mart.*", "--exclude", "c", "-q").stdout.split() == ["mart.b"]
    drawn = project.cli("graph", "--mermaid").stdout
    assert ("m0 -. check .-> m1" in drawn, "m1 --> m2" in drawn) == (True, True)
    assert set(project.run(exclude=("mart.*",))) == {"raw.a"}


def test_counts_are_the_net_change_or_else_the_size(project):
    project.model("a", "SELECT * FROM range(300)")
    project.model("b", "SELECT * FROM range(300)")
    project.model("c", "FROM b WHERE range > 0")
    project.run()
    assert {(result.inserted, result.deleted) for result in project.run(full=True).values()} == {(0, 0)}
    project.model("a", "SELECT * FROM range(301)")
    project.model("b", "SELECT * FROM range(301)")
    lines = [line.split()[:4] for line in project.cli("run").stdout.splitlines() if line.startswith("main.")]
    lines.sort()  # a and b may run side by side, if their last builds were slow
    assert lines[:2] == [["main.a", "rebuild", "301", "rows"], ["main.b", "rebuild", "+1", "its"]]


def test_a_new_model_under_the_former_name_does_not_write_into_the_history(project):
    text = "-- @kind: merge\n-- @unique_key: id\n{}SELECT 1 AS id, {} AS n"
    project.model("old", text.format("", 1))
    project.run()
    project.model("new", text.format("-- @was: old\n", 1))
    project.model("old", text.format("", 99))
    assert (set(project.actions().values()), project.rows("old")) == ({"failed"}, [(1, 1)])
