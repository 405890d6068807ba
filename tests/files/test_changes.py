"""A change to files is seen, costs what it changes, and gives what a full read would."""

import os
import random
from datetime import date

import duckdb
import pytest

from ondatra_sched.pipeline.sources.files import content
from ondatra_sched.pipeline.sources.files.fileset import FileSet
from ondatra_sched.pipeline.sources.files.listing import list_files
from ondatra_sched.pipeline.sources.files.provenance import Provenance
from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.warehouse.session import Session
from tests.support import Folder


def lines(ids, value="x"):
    return "".join(f"{n},{value}\n" for n in ids)


@pytest.fixture
def glob(source):
    source.load(
        {"d/1.csv": "id,v\n" + lines(range(5)), "d/2.csv": "id,v\n" + lines(range(5, 9))}, "FROM 'd/*.csv'"
    )
    return source


def test_an_edit_of_the_same_size_with_the_time_put_back_is_seen(source, project):
    project.model("total", "SELECT sum(v) FROM t")
    source.load({"a.csv": "id,v\n1,1000\n"})
    before = os.stat(project.root / "a.csv")
    os.utime(project.write("a.csv", "id,v\n1,9000\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "a.csv" in source.run().reason
    assert project.rows("total") == [(9000,)]


def test_a_file_saved_again_unchanged_runs_nothing_and_is_still_traced(glob, project):
    project.write("d/1.csv", (project.root / "d/1.csv").read_bytes())
    assert glob.run().action == "skip"
    (project.root / "d/1.csv").unlink()
    assert glob.change() == (0, 5)


def test_a_file_that_joins_leaves_or_is_renamed_is_seen(glob, project):
    project.write("d/0.csv", "id,v\n20,y\n")
    result = glob.run()
    assert (result.action, result.inserted, result.reason) == ("incremental", 1, f"d{os.sep}0.csv is new")
    os.rename(project.root / "d/1.csv", project.root / "d/3.csv")
    assert glob.change() == (0, 0)
    (project.root / "d/3.csv").unlink()
    assert glob.change() == (0, 5)
    assert [row[0] for row in project.rows("t")] == [5, 6, 7, 8, 20]


def test_rows_that_show_their_file_follow_a_rename(source, project):
    source.load({"d/1.csv": "id\n1\n", "d/2.csv": "id\n2\n"}, "SELECT id, filename[3] AS f FROM 'd/*.csv'")
    os.rename(project.root / "d/1.csv", project.root / "d/3.csv")
    assert source.change() == (1, 1)
    assert project.rows("t") == [(1, "3"), (2, "2")]


def test_a_row_that_moves_between_files_is_no_change(glob, project):
    project.write("d/1.csv", "id,v\n" + lines(range(4)))
    project.append("d/2.csv", lines([4]))
    assert glob.change() == (0, 0)
    (project.root / "d/2.csv").unlink()
    assert glob.change() == (0, 5)


@pytest.mark.parametrize(
    ("old", "more", "change", "rows"),
    [
        ("n\n1\n", "2\n", (1, 0), [1, 2]),
        ("n\n1", "\n2", (1, 0), [1, 2]),
        ("n\n1", "2\n", (1, 1), [12]),
        ("n\r\n1\r\n", "2\n3\r\n", (2, 0), [1, 2, 3]),
        ("title,\nn,m\n1,1\n", "2,2\n", (1, 0), [1, 2]),
    ],
)
def test_a_file_that_grew(source, project, old, more, change, rows):
    source.read(old)
    project.append("a.csv", more)
    assert source.change() == change
    assert [row[0] for row in project.rows("t")] == rows


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("a.csv", "a,b\n1,2\n", "3,4\n5\n"), ("a.jsonl", '{"a":1}\n' * 2, '{"a":2}\n{\n')],
)
def test_a_fault_in_new_lines_has_its_line_in_the_whole_file(source, project, name, good, bad):
    source.load({name: good})
    project.append(name, bad)
    assert f"{name}, line 4:" in source.failure(source.run())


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


def test_parquet_files_may_add_columns_and_widen_types(source, project):
    project.parquet("d/1.parquet", "SELECT 1 AS a")
    project.parquet("d/2.parquet", "SELECT 2.75::DOUBLE AS A, 'x' AS b")
    source.load({}, "FROM 'd/*.parquet'")
    project.parquet("d/3.parquet", "SELECT 3 AS a")
    assert source.change() == (1, 0)
    assert source.rows == [(1, None), (2.75, "x"), (3, None)]
    project.parquet("d/4.parquet", "SELECT 9007199254740993 AS a")
    assert "4.parquet: column a" in source.failure(source.run())


def test_parquet_keeps_its_virtual_columns_and_partitions(source, project):
    project.parquet("d/k=1/a.parquet", "SELECT 5 AS a")
    source.load({}, "SELECT *, file_row_number, filename[-9:] FROM 'd/*/*.parquet'")
    assert source.rows == [(5, 1, 0, "a.parquet")]


def test_a_parquet_file_cut_short_is_named(source, project):
    project.parquet("a.parquet", "SELECT 5 AS a")
    assert "a.parquet" in source.failure(
        source.load({"a.parquet": (project.root / "a.parquet").read_bytes()[:-9]})
    )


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


def test_other_readers_are_watched(source, project):
    source.load({"n/a.txt": "one"}, "SELECT content FROM read_text('n/*')")
    project.write("n/a.txt", "two")
    source.run()
    assert source.rows == [("two",)]
    assert source.run().action == "skip"


VALUES = [*"112233", "", "2.5", "1234567890123456.78", "007"]
FORMATS = {
    "csv": lambda rows: "k,v\n" + "".join(f"{k},{v}\n" for k, v in rows),
    "jsonl": lambda rows: "".join(f'{{"k":{k},"v":{v.replace("007", "true") or "null"}}}\n' for k, v in rows),
}


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("FILE_SEEDS", 2))))
def test_an_incremental_read_equals_a_full_read(source, project, tmp_path, ending, seed):
    chance = random.Random(seed)
    sql = chance.choice(["FROM {}", "SELECT v, filename[3] FROM {} WHERE k < 3"]).format(f"'d/*.{ending}'")
    files = {"z": [(0, "1")]}

    def some_rows():
        return [
            (chance.randrange(4), chance.choice(VALUES[: chance.choice([7] * 15 + [8, 9, 10])]))
            for _ in range(3)
        ]

    actions = []
    for step in range(14):
        for _ in range(chance.randint(1, 2)):
            name, other = chance.sample("abcd", 2)
            rows = files.pop(name, [])
            match chance.choice(["grow", "grow", "edit", "remove", "rename"]):
                case "grow":
                    files[name] = rows + some_rows()
                case "edit":
                    files[name] = some_rows()[:1] + rows[1:-1]
                case "rename":
                    files[other] = rows
        fresh = Folder(tmp_path / str(step))
        for old in project.root.glob("d/*"):
            old.unlink()
        for folder in (project, fresh):
            for name, rows in files.items():
                folder.write(f"d/{name}.{ending}", FORMATS[ending](rows))
            folder.model("t", sql)
        actions.append(source.run().action)
        assert fresh.actions() == {"main.t": "rebuild"}
        assert project.query("DESCRIBE t") == fresh.query("DESCRIBE t")
        assert project.rows("t") == fresh.rows("t")
    assert "incremental" in actions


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


@pytest.mark.parametrize("old", [1, 63, 64, 65, 128, 199])
def test_the_checksum_of_a_beginning_is_that_of_the_shorter_file(project, monkeypatch, old):
    monkeypatch.setattr(content, "_SEGMENT", 64)
    monkeypatch.setattr(content, "_BLOCK", 16)
    whole = bytes(range(200))
    longer, shorter = str(project.write("a", whole)), str(project.write("b", whole[:old]))
    edited = str(project.write("c", whole[: old - 1] + b"\xff"))
    assert content.checksums(longer, old, 200) == content.checksums(shorter, old) + content.checksums(
        longer, 200
    )
    assert content.checksums(edited, old) != content.checksums(shorter, old)


def test_an_aggregate_over_files_read_in_place_takes_only_the_new_rows(glob, project):
    glob.load({}, "SELECT filename[3] AS f, count(*) FROM 'd/*.csv' GROUP BY ALL")
    project.append("d/2.csv", lines([9]))
    project.write("d/3.csv", "id,v\n" + lines([10]))
    glob.run()
    assert project.rows("t") == [("1", 5), ("2", 5), ("3", 1)]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_appended_gives_the_new_rows_until_a_file_goes(project, ending):
    scan = Scan(f"read_{ending}", (str(project.root / f"*.{ending}"),))

    def add(n):
        duckdb.sql(f"COPY (SELECT {n} AS n) TO '{project.root / f'{n}.{ending}'}'")

    def look(remembered):
        watch = Watch(project.layout, project.database)
        with Session() as session:
            files = FileSet(session, scan, list_files(scan, watch), remembered, watch, dry_run=True)
            appended = files.appended()
            return appended and session.rows(f"FROM {appended} AS new"), files.remembered()

    add(1)
    _, first = look(None)
    add(2)
    rows, second = look(first)
    assert rows == [(2,)]
    assert look(second)[0] == []
    (project.root / f"1.{ending}").unlink()
    assert look(second)[0] is None
