"""A file that is still being written is never half loaded. The clock is a fake one that runs the writer."""

import errno
import os
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from ondatra_sched.sources.files import content, load, waiting
from ondatra_sched.sources.files.copies import Copies, Piece
from ondatra_sched.sources.files.versions import File


class Clock:
    """Moves only when it is slept on, and is so far ahead that other files are old however slow the test."""

    def __init__(self):
        self.now = time.time_ns() + 3600 * 10**9
        self.slept = 0
        self.writer = lambda: None

    def time_ns(self):
        return self.now

    monotonic_ns = time_ns

    def sleep(self, seconds):
        self.now += int(seconds * 1e9)
        self.slept += seconds
        self.writer()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(waiting, "time", clock)
    monkeypatch.setattr(waiting, "QUIET_NS", 10**9)
    return clock


@pytest.fixture
def write(project, clock):
    def write(name, text, mode="ab"):
        os.utime(project.write(name, text, mode), ns=(clock.now, clock.now))

    return write


def test_a_young_file_is_waited_for_until_it_is_a_second_old(source, clock, write):
    write("a.csv", "n\n1\n2")
    more = iter(["3\n"])
    clock.writer = lambda: [write("a.csv", text) for text in more]
    source.load({}, "FROM 'a.csv'")
    assert source.rows == [(1,), (23,)]
    assert 1 <= clock.slept < 1.2


def test_an_old_file_is_not_waited_for(source, clock):
    source.read("n\n1\n")
    assert clock.slept == 0


@pytest.mark.parametrize(
    ("name", "start", "more", "end"),
    [("a.csv", "n\n12\n1", "2\n1", "2"), ("a.jsonl", '{"n":12}\n{"n":1', '2}\n{"n":1', "2}")],
)
def test_a_growing_file_is_loaded_to_its_last_complete_line(
    source, project, clock, write, name, start, more, end
):
    write(name, start)
    clock.writer = lambda: write(name, more)
    source.load({}, f"FROM '{name}'")
    assert set(source.rows) == {(12,)}
    assert clock.slept < 2.1
    assert source.change()[0] > 0
    clock.writer = lambda: None
    write(name, end)
    assert source.change() == (1, 0)
    assert source.rows == [(12,)] * (project.root / name).read_text().count("12")


def test_a_file_being_written_over_skips_the_model_and_fails_the_third_time(source, clock, write):
    source.read("n\n1\n2\n")
    write("a.csv", "n\n7\n", "wb")
    clock.writer = lambda: write("a.csv", "8\n")
    results = [source.run() for _ in range(3)]
    assert [result.action for result in results] == ["skip", "skip", "failed"]
    assert all("a.csv is still being written" in result.reason for result in results)
    assert source.rows == [(1,), (2,)]


def test_a_growing_file_that_is_not_read_by_the_line_skips_the_model(source, clock, write):
    write("a.json", '[{"n":1},\n')
    clock.writer = lambda: write("a.json", '{"n":1},\n')
    assert "still being written" in source.load({}, "FROM 'a.json'").reason


def test_the_waits_of_a_run_do_not_add_up(project, clock, write):
    for n in range(5):
        write(f"{n}.csv", "n\n1\n")
        project.model(f"t{n}", f"FROM '{n}.csv'")
    clock.writer = lambda: [write(f"{n}.csv", "1\n") for n in range(5)]
    assert set(project.actions().values()) == {"rebuild"}
    assert clock.slept < 2.5


@pytest.fixture
def during_the_read(monkeypatch):
    def arrange(act):
        original, acts = load.load_all, [act]

        def load_all(*arguments):
            while acts:
                acts.pop()()
            return original(*arguments)

        monkeypatch.setattr(load, "load_all", load_all)

    return arrange


def test_lines_added_during_the_read_are_loaded_once_on_the_next_tick(source, project, during_the_read):
    during_the_read(lambda: project.append("a.csv", "2\n3"))
    assert source.read("n\n1\n") == [(1,)]
    assert source.change() == (2, 0)


def test_a_file_replaced_during_the_read_skips_the_model(source, project, during_the_read):
    during_the_read(lambda: project.write("a.csv", "n\n77\n7"))
    assert "still being written" in source.load({"a.csv": "n\n1\n"}).reason
    source.run()
    assert source.rows == [(77,), (7,)]


def test_a_growing_file_whose_last_line_ends_inside_quotes_skips_the_model(source, clock, write):
    write("a.csv", 'n,text\n1,"one\n')
    clock.writer = lambda: write("a.csv", "more\n")
    assert "still being written" in source.load({}, "FROM 'a.csv'").reason


def test_a_file_that_stops_in_mid_line_is_watched_however_old_it_looks(source, project, clock):
    more = iter(["3\n"])
    clock.writer = lambda: [project.append("a.csv", text) for text in more]
    assert source.read("n\n1\n2") == [(1,), (23,)]


def test_old_files_with_no_final_newline_share_one_second_and_only_when_they_change(project, clock):
    for n in range(5):
        project.write(f"{n}.csv", "n\n1")
        project.model(f"t{n}", f"FROM '{n}.csv'")
    time.sleep(0.03)
    assert set(project.actions().values()) == set(project.actions(full=True).values()) == {"rebuild"}
    assert 1 <= clock.slept < 1.2


def test_a_file_that_its_writer_has_locked_on_windows_is_still_being_written(source, project, monkeypatch):
    def locked(path, mode):
        raise PermissionError(errno.EACCES, "Permission denied", path)

    source.read("n\n1\n")
    project.append("a.csv", "2\n")
    monkeypatch.setattr(content, "os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(content, "builtins", SimpleNamespace(open=locked))
    result = source.run()
    assert (result.action, "a.csv is still being written" in result.reason) == ("skip", True)


def test_a_copy_of_a_file_with_a_windows_path_lands_in_our_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    file = File("C:/lake/year=2024\\month=1/orders.csv", None, 0, index=0, seen=(0, 0, 0, 0))
    copy = Path(Copies().write(Piece(file), [b"x"]))
    assert copy.relative_to(tmp_path).parts[1:-1] == ("year=2024", "month=1")
