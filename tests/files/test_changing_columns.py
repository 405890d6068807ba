"""The columns and types of a glob follow its files as they come and go."""

from datetime import date

import duckdb
import pytest

from tests.files.samples import lines


def test_a_new_file_has_the_date_order_of_its_siblings(source, project):
    source.load({"d/1.csv": "day\n12/31/2024\n"}, "FROM 'd/*.csv'")
    project.write("d/2.csv", "day\n03/04/2024\n")
    assert source.change() == (1, 0)
    assert project.rows("t")[0] == (date(2024, 3, 4),)
    (project.root / "d/1.csv").unlink()
    assert "dateformat" in source.failure(source.run())


def test_a_type_widens_with_a_new_file_and_narrows_when_it_goes(glob, project):
    project.write("d/3.csv", "id,v\n" + lines(range(300)) + "2.75,x\n")
    glob.run()
    assert glob.columns["id"] == "DOUBLE"
    assert (2.75, "x") in glob.rows
    (project.root / "d/3.csv").unlink()
    glob.run()
    assert glob.columns["id"] == "BIGINT"


def test_a_later_file_adds_a_column_or_has_only_a_header(glob, project):
    project.write("d/3.csv", "id,v\n")
    assert glob.change() == (0, 0)
    project.write("d/4.csv", "id,w,v\n9,1,x\n")
    glob.run()
    assert glob.columns == {"id": "BIGINT", "v": "VARCHAR", "w": "BIGINT"}


@pytest.mark.parametrize(
    ("ending", "one", "more"), [("csv", "n\n1\n", "2\n"), ("json", '{"n":1}\n', '{"n":2}\n')]
)
def test_partitions_have_the_types_that_all_the_paths_give(source, project, ending, one, more):
    source.load({f"d/k=a/x.{ending}": one}, f"FROM 'd/*/*.{ending}'")
    project.write(f"d/k=7/x.{ending}", one)
    project.append(f"d/k=a/x.{ending}", more)
    assert source.change() == (2, 0)
    assert project.rows("t") == [(1, "7"), (1, "a"), (2, "a")]


def test_values_that_are_text_apart_can_be_amounts_together(source, project):
    assert source.read("v\n(3.25)\n") == [("(3.25)",)]
    project.append("a.csv", "7\n")
    source.run()
    assert source.rows == [(-3.25,), (7,)]


@pytest.mark.parametrize(
    ("name", "full", "empty"),
    [("a.csv", "id,v\n1,2.5\n", "id,v\n"), ("a.json", '[{"id":1,"v":2.5}]', "[]")],
)
@pytest.mark.parametrize(
    "query", ["SELECT id, v * 2 AS v FROM '{}'", "SELECT id, sum(v) * 2 AS v FROM '{}' GROUP BY 1"]
)
def test_a_delivery_with_no_rows_keeps_the_types(source, project, name, full, empty, query):
    source.load({name: full}, query.format(name))
    project.write(name, empty)
    for request in ({}, {"full": True}):
        assert project.actions(**request)["main.t"] != "failed"
        assert (source.rows, source.columns) == ([], {"id": "BIGINT", "v": "DOUBLE"})
    project.write(name, full)
    source.run()
    assert source.rows == [(1, 5)]


@pytest.mark.parametrize("kind", ["append", "merge\n-- @unique_key: id"])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_an_emptied_inbox_brings_no_rows_to_a_model_that_keeps_them(source, project, kind, ending):
    def deliver(n):
        path = project.write(f"in/{n}.{ending}", "")
        duckdb.sql(f"COPY (SELECT {n} AS id) TO '{path}'")
        return path

    first = deliver(1)
    source.load({}, f"-- @kind: {kind}\nSELECT id + 1 AS id, filename[:2] AS f FROM 'in/*.{ending}'")
    first.unlink()
    assert source.run().action != "failed"
    assert source.run().action == "skip"
    deliver(2)
    source.run()
    assert project.rows("t") == [(2, "in"), (3, "in")]


@pytest.mark.parametrize(("name", "one"), [("a.csv", "id\n{}\n"), ("a.jsonl", '{{"id":{}}}\n')])
def test_an_empty_file_brings_no_rows_to_a_model_that_keeps_them(source, project, name, one):
    for content in (one.format(1), "", one.format(2)):
        assert (
            source.load({name: content}, f"-- @kind: append\nSELECT id + 1 FROM '{name}'").action != "failed"
        )
    assert project.rows("t") == [(2,), (3,)]


def test_an_emptied_folder_does_not_empty_a_table(glob, project):
    for path in project.root.glob("d/*"):
        path.unlink()
    assert "No file matches" in glob.failure(glob.run())
    assert len(glob.rows) == 9
