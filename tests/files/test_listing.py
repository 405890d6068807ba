import os
import sys

import duckdb
import pytest

from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.files.listing import list_files
from ondatra_sched.sources.files.patterns import would_read
from ondatra_sched.sources.scan import Scan

FILES = """d/a.csv d/B.csv d/.h.csv d/é.csv d/x[1].csv d/y.csv/q.csv
d/s/c.csv d/s/n.txt d/s/t/e.csv d/s-x/f.csv o/l.csv"""


@pytest.fixture
def listed(project, monkeypatch, private_home):
    for name in FILES.split():
        project.write(name, "a\n1\n")
    (private_home / "h.csv").write_text("a\n1\n")
    if os.name != "nt":
        os.symlink("../o", project.root / "d/link")
        os.symlink("../o/l.csv", project.root / "d/ln.csv")
        os.symlink("nothing", project.root / "d/broken.csv")
    monkeypatch.chdir(project.root)
    watch = Watch(project.layout, project.database)
    return lambda pattern: [path for path, _ in list_files(Scan("read_csv", (pattern,)), watch)]


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "d/a.csv",
            "d/*.csv",
            "d/?.csv",
            "d/[a-b].csv",
            "d/[!a].csv",
            "d/x[1].csv",
            "d/*/*.csv",
            "d/*/c.csv",
        ),
        *("d/**", "d/**/*.csv", "**/e.csv", "d/**/t/*", "./d//a*", "d/../o/*", "~/*.csv", "{root}/o/*"),
        *("file://{root}/o/*", "d/[", "none/*", "none.csv"),
    ],
)
def test_the_files_and_their_order_are_those_of_duckdb(listed, project, pattern):
    pattern = pattern.format(root=project.root)
    with duckdb.connect() as connection:
        assert listed(pattern) == [
            path for (path,) in connection.execute(f"FROM glob('{pattern}')").fetchall()
        ]


def test_a_folder_stands_for_the_files_of_the_format_below_it(listed):
    assert listed("d/s") == [
        path for (path,) in duckdb.sql("SELECT filename FROM read_csv('d/s')").fetchall()
    ]


def test_a_glob_never_takes_in_the_warehouse_or_our_state(listed, source):
    source.project.model("t", "SELECT 1")
    before = listed("**")
    source.load({}, "SELECT 1")
    assert os.path.exists(source.project.database)
    assert listed("**") == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_pipe_is_passed_over_and_a_name_that_is_not_text_is_refused(source, project):
    project.write("d/a.csv", "n\n1\n")
    os.mkfifo(project.root / "d/pipe.csv")
    source.load({}, "FROM 'd/*.csv'")
    assert source.rows == [(1,)]
    project.write(os.fsdecode(b"d/caf\xe9.csv"), "n\n2\n")
    assert "is not UTF-8" in source.failure(source.run())


def test_only_names_matter_to_the_glob_function(source, project):
    source.load({"d/a.txt": "x"}, "FROM glob('d/*')")
    project.write("d/a.txt", "y")
    assert source.run().action == "skip"
    project.write("d/b.txt", "y")
    source.run()
    assert len(source.rows) == 2


def test_a_pattern_that_matches_nothing_is_named(source):
    assert "no file b.csv" in source.failure(source.load({"a.csv": "a\n1\n"}, "FROM 'b.csv'"))
    assert "No file matches b/*.csv" in source.failure(source.load({}, "FROM read_csv(['a.csv', 'b/*.csv'])"))


@pytest.mark.parametrize(
    "pattern",
    ["d/*.csv", "d/**/*.csv", "d/**", "**/e.csv", "d/*/*.csv", "./d//a*", "d/x[1].csv", "d/s", "{root}/o/*"],
)
def test_a_path_matches_a_pattern_exactly_when_it_would_be_listed(listed, project, pattern):
    pattern = pattern.format(root=project.root)
    found = {os.path.abspath(path) for path in listed(pattern)}
    for path in FILES.split():
        assert would_read("read_csv", pattern, path) == (os.path.abspath(path) in found), path


def test_the_files_that_editors_leave_beside_a_file_are_passed_over(source):
    junk = dict.fromkeys(["d/._a.csv", "d/~$a.csv", "d/.~lock.a.csv#"], b"\0\5\x16\7\xff")
    source.load({"d/a.csv": "n\n1\n", **junk}, "FROM read_csv('d/*')")
    assert source.rows == [(1,)]
