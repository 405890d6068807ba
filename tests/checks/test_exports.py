"""An export holds exactly the rows that passed the checks."""

import duckdb

LARGE = 2**53 + 1


def test_a_sum_of_integers_keeps_every_digit_in_parquet(project):
    query = f"""SELECT sum({LARGE}) AS n, {{"HUGEINT,": [n]}} AS nested, 'x' AS text"""
    project.model("t", f"-- @export: t.parquet\n{query}")
    project.run()
    saved = duckdb.sql(f"FROM '{project.root / 't.parquet'}'").fetchall()
    assert saved == [(LARGE, {"HUGEINT,": [LARGE]}, "x")]


def test_rows_that_fail_a_check_are_not_exported(project):
    for value, action in ((1, "rebuild"), (-1, "failed")):
        project.model("t", f"-- @export: t.csv\n-- @constraint: v > 0\nSELECT {value} AS v")
        assert project.actions() == {"main.t": action}
    assert (project.root / "t.csv").read_text() == "v\n1\n"
