"""A change to files is seen, and only what changed is read."""

import os
from types import SimpleNamespace

import duckdb
import pytest

from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files import content
from ondatra_sched.sources.files.fileset import FileSet
from ondatra_sched.sources.files.listing import list_files
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import Need
from ondatra_sched.warehouse.session import Session
from tests.files.samples import lines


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
    assert (result.action, result.inserted, result.reason) == ("incremental", 1, "d/0.csv is new")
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


def test_other_readers_are_watched(source, project):
    source.load({"n/a.txt": "one"}, "SELECT content FROM read_text('n/*')")
    project.write("n/a.txt", "two")
    source.run()
    assert source.rows == [("two",)]
    assert source.run().action == "skip"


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


def test_a_view_that_reads_a_file_in_place_follows_it_as_it_grows(source, project):
    source.load({"a.csv": "n\n1\n"}, "-- @kind: view\nFROM 'a.csv' LIMIT 5")
    project.append("a.csv", "2\n")
    assert source.run().action == "rebuild"
    assert project.cli("sql", "FROM t", "--format", "csv").stdout.split() == ["n", "1", "2"]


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
            context = SimpleNamespace(session=session, watch=watch, is_dry=True)
            files = FileSet(scan, list_files(scan, watch), context, Need(remembered))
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


@pytest.mark.parametrize("header", ["id,filename", "id,v"])
def test_a_join_on_files_that_mentions_filename_is_maintained(source, project, header):
    project.model("names", "SELECT 1 AS id, 'one' AS name")
    query = "SELECT *, strlen(filename) AS n FROM 'a.csv' LEFT JOIN names USING (id)"
    source.load({"a.csv": f"{header}\n" + lines(range(2, 99))}, query)
    project.append("a.csv", lines([1]))
    assert source.change() == (1, 0)
    assert project.rows("t")[0] == (1, "x", "one", 1 if "filename" in header else len("a.csv"))
