"""The old rows of a file that was rewritten or removed are found, where that pays."""

import pytest

from ondatra_sched.sources.files.provenance import Provenance
from tests.files.samples import lines


def test_a_row_that_moves_between_files_is_no_change(glob, project):
    project.write("d/1.csv", "id,v\n" + lines(range(4)))
    project.append("d/2.csv", lines([4]))
    assert glob.change() == (0, 0)
    (project.root / "d/2.csv").unlink()
    assert glob.change() == (0, 5)


def test_old_rows_are_found_after_duckdb_has_vacuumed_the_table(source, project):
    sizes = [5000, 130_000, 2_000_000, 5000]
    for n, size in enumerate(sizes):
        project.parquet(f"d/{n}.parquet", f"SELECT {n} AS f, range AS id FROM range({size})")
    source.load({}, "FROM 'd/*.parquet'")
    for n in (0, 1):
        (project.root / f"d/{n}.parquet").unlink()
        assert source.change() == (0, sizes[n])
        project.query("CHECKPOINT")
    project.parquet("d/3.parquet", "SELECT 3 AS f, if(range = 70, -1, range) AS id FROM range(5000)")
    assert source.change() == (1, 1)
    assert project.query("SELECT count(*), min(id) FROM t WHERE f = 3") == [(5000, -1)]


@pytest.mark.parametrize("rows", [1000, 200_000])
def test_the_share_of_changed_rows_decides_and_not_the_size(source, project, rows):
    source.read("id,v\n" + lines(range(rows)))
    project.write("a.csv", "id,v\n" + lines(range(rows)).replace("\n7,x", "\n7,y"))
    assert source.change() == (1, 1)
    project.write("a.csv", "id,v\n" + lines(range(rows), "z"))
    result = source.run()
    assert result.action == "rebuild"
    assert "too large a share" in result.reason


@pytest.mark.parametrize(
    "sql", ["SELECT id AS rowid FROM 'd/*.csv'", "FROM read_csv(['d/*.csv', 'd/1.csv'])"]
)
def test_odd_tables_stay_exact(glob, project, sql):
    glob.load({}, sql)
    project.write("d/1.csv", "id,v\n1,x\n")
    glob.run()
    assert len(glob.rows) == (5 if "rowid" in sql else 6)


def test_a_few_corrections_in_a_large_file_are_a_small_change(source, project):
    for n in range(6):
        project.parquet(f"d/{n}.parquet", f"SELECT {n} AS f, range % 40000 AS v FROM range(50000)")
    source.load({}, "FROM 'd/*.parquet'")
    project.parquet("d/2.parquet", "SELECT 2 AS f, if(range < 3, -1, range % 40000) AS v FROM range(49999)")
    assert source.change() == (3, 4)
    assert project.query(f"FROM t EXCEPT ALL FROM '{project.root}/d/*.parquet'") == []


def test_logs_that_grow_by_turns_are_remembered_in_bounded_space():
    held = Provenance([], [0, 0])
    for _ in range(1000):
        held = held.after(2, {0: 0, 1: 1}, [], [(0, 1, 7), (1, 1, 9)])
    assert len(held.runs) < 200
    assert (sum(rows for _, rows in held.runs), held.digests) == (2000, [7000, 9000])
