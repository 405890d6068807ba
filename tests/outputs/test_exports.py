"""An export holds exactly the rows that passed the checks."""

import json
import shutil
from io import BytesIO

import duckdb
import openpyxl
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


def test_nan_is_a_string_at_any_depth_of_a_json_export(project):
    query = r"""SELECT {l: ['nan', '-inf', '0.5', NULL]::DOUBLE[],
        "NaN": 'a\" NaN \', m: MAP {1: 'inf'::FLOAT}}"""
    project.model("a", f"-- @export: a.jsonl\n{query} AS v")
    project.run()
    assert json.loads((project.root / "a.jsonl").read_text(), parse_constant=pytest.fail) == {
        "v": {"l": ["NaN", "-Infinity", 0.5, None], "NaN": 'a\\" NaN \\', "m": {"1": "Infinity"}}
    }


def test_an_export_is_the_committed_table_when_another_fails(project):
    directives = "-- @export: first.csv\n-- @export: out/second.csv\n-- @export: third.csv\n"
    project.model("a", f"{directives}SELECT 1 AS v")
    project.model("b", "FROM a")
    project.run()
    shutil.rmtree(project.root / "out")
    project.write("out", "a file in the way of the folder")
    project.model("a", f"{directives}SELECT 2 AS v")
    results = project.run()
    assert results["main.a"].action == "failed" and "out/second.csv" in results["main.a"].reason
    assert project.rows("a") == project.rows("b") == [(2,)]
    assert (project.root / "first.csv").read_text() == (project.root / "third.csv").read_text() == "v\n2\n"
    (project.root / "out").unlink()
    assert project.actions() == {"main.a": "skip", "main.b": "skip"}
    assert (project.root / "out/second.csv").read_text() == "v\n2\n"


def test_exports_follow_a_warehouse_that_is_restored_from_a_backup(project, bucket):
    project.write(".env", bucket.dotenv)
    directives = f"-- @export: a.csv\n-- @export: {bucket.url}/a.csv\n"
    project.model("a", f"{directives}SELECT 1 AS v")
    project.run()
    backup = shutil.copy(project.database, project.root.parent)
    project.model("a", f"{directives}SELECT 2 AS v")
    project.idle()
    assert bucket.get("a.csv") == b"v\n2\n"
    shutil.copy(backup, project.database)
    project.model("a", f"{directives}SELECT 1 AS v")
    assert project.actions() == {"main.a": "skip"}
    assert (project.root / "a.csv").read_bytes() == bucket.get("a.csv") == b"v\n1\n"


def test_an_object_that_was_deleted_is_written_again_within_the_hour(project, bucket, an_hour_passes):
    project.write(".env", bucket.dotenv)
    project.model("a", f"-- @export: {bucket.url}/in a folder/a.xlsx\nSELECT 1 AS v")
    project.idle()
    bucket.store.delete("in a folder/a.xlsx")
    an_hour_passes()
    project.run()
    assert list(openpyxl.load_workbook(BytesIO(bucket.get("in a folder/a.xlsx"))).active.values) == [
        ("v",),
        (1,),
    ]


def test_wrong_keys_fail_the_export_and_block_no_dependant(project, bucket):
    project.write(".env", bucket.dotenv.replace("test-secret", "wrong-secret"))
    project.model("a", f"-- @export: {bucket.url}/a.csv\nSELECT 1 AS v")
    project.model("b", "FROM a")
    results = project.run()
    assert "403" in results["main.a"].reason and "AWS_SECRET_ACCESS_KEY" in results["main.a"].reason
    assert results["main.b"].action == "rebuild"
    project.write(".env", bucket.dotenv)
    project.run()
    assert bucket.get("a.csv") == b"v\n1\n"


@pytest.mark.parametrize("destination", ["a.txt", "gs://bucket/a.csv", "s3://a.csv", "s3://bucket/../a.csv"])
def test_a_destination_that_cannot_be_written_is_refused(project, destination):
    project.model("a", f"-- @export: {destination}\nSELECT 1 AS v")
    assert f"Cannot write {destination}" in project.run()["main.a"].reason


def test_a_sorted_model_with_an_export_stays_incremental(project):
    project.write("in.csv", "k,v\nb,2\nd,4\n")
    project.model("raw", "FROM 'in.csv'")
    query = "-- @export: a.csv\nSELECT k, sum(v) AS total FROM raw GROUP BY k ORDER BY "
    project.model("a", query + "total DESC")
    project.run()
    project.append("in.csv", "c,3\nb,7\n")
    assert project.actions()["main.a"] == "incremental"
    assert (project.root / "a.csv").read_text() == "k,total\nb,9\nd,4\nc,3\n"
    project.model("a", query + "k")
    project.run()
    assert (project.root / "a.csv").read_text() == "k,total\nb,9\nc,3\nd,4\n"


def test_an_export_is_sorted_by_a_column_that_it_does_not_have(project):
    project.write("in.csv", "k,v\nb,2\nd,4\n")
    project.model("a", "-- @export: a.csv\nSELECT k FROM 'in.csv' ORDER BY v")
    project.run()
    project.append("in.csv", "z,3\n")
    project.run()
    assert (project.root / "a.csv").read_text() == "k\nb\nz\nd\n"
