"""An export holds exactly the rows that passed the checks."""

import json

import duckdb
import pytest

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


@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
def test_an_export_is_written_when_the_model_changed_or_the_file_is_missing(project, ending):
    project.write("in.csv", "v\n2\n1\n")
    project.model("a", f"-- @export: out/a.{ending}\nFROM 'in.csv' ORDER BY v")
    path = project.root / f"out/a.{ending}"
    project.idle()
    stamp = path.stat().st_mtime_ns
    project.run(full=True)
    assert path.stat().st_mtime_ns == stamp
    path.unlink()
    project.idle()
    project.append("in.csv", "0\n")
    project.run()
    assert project.query(f"FROM '{path}'") == [(0,), (1,), (2,)]
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]


def test_a_formula_stays_text_in_a_csv(project):
    project.model("a", """-- @export: a.csv\nSELECT '=1+1' AS "@h", '-5' AS n, -5 AS i, ' +cmd' AS s""")
    project.run()
    assert (project.root / "a.csv").read_text() == "'@h,n,i,s\n'=1+1,-5,-5,' +cmd\n"


def test_a_model_that_reads_an_export_runs_after_it(project):
    project.model("z", "-- @export: out/z.parquet\nSELECT 1 AS v")
    project.model("a", "FROM 'out/z.parquet'")
    assert list(project.actions().items()) == [("main.z", "rebuild"), ("main.a", "rebuild")]


def test_a_json_export_is_json_and_keeps_every_digit(project):
    query = "SELECT unnest(['0.1', 'nan', '-inf', NULL]::DOUBLE[]) AS f, 1234567890123456789.01 AS d"
    project.model("a", f"-- @export: a.json\n{query}")
    project.run()
    rows = json.loads((project.root / "a.json").read_text(), parse_float=str, parse_constant=pytest.fail)
    assert rows == [{"f": f, "d": "1234567890123456789.01"} for f in ("0.1", "NaN", "-Infinity", None)]
