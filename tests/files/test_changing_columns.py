"""The columns and types of a glob follow its files as they come and go."""

from datetime import date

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
