import os

from ondatra_sched.runs.logs import writer as log
from ondatra_sched.runs.logs.reader import LogReader
from tests.runs.ticks import open_gate, start, start_at_gate, tick, until


def write(project, numbers):
    for number in numbers:
        log.append_to_log(project.layout, "pipeline", f"line {number}")


def numbers_in(lines):
    return [int(line.split()[-1]) for line in lines]


def test_it_is_rotated_by_size_and_read_across_files(project, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 200)
    write(project, range(100))
    assert sorted(os.listdir(project.root / ".ondatra/logs")) == [
        "pipeline.log",
        *(f"pipeline.log.{n}" for n in "123"),
    ]
    assert numbers_in(LogReader(project.layout, "pipeline").tail(15)) == list(range(85, 100))


def test_following_misses_no_line_at_a_rotation(project, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 200)
    reader = LogReader(project.layout, "pipeline")
    seen = reader.tail(10)
    for first in range(0, 90, 9):
        write(project, range(first, first + 9))
        seen += reader.news()
    assert numbers_in(seen + reader.news()) == list(range(90))


def test_logs_follows_a_tick(project):
    project.model("a", "SELECT 1 AS n")
    write(project, [1])
    with start(project, "logs", "-f") as following:
        try:
            assert following.stdout.readline().endswith("line 1\n")
            tick(project)
            assert following.stdout.readline().endswith("scheduled run\n")
            assert "main.a  rebuild" in following.stdout.readline()
        finally:
            following.terminate()


def test_a_run_is_in_the_log_before_its_first_model_ends(project):
    process = start_at_gate(project, "run")
    try:
        until(lambda: LogReader(project.layout, "pipeline").tail(1))
        assert project.cli("logs").stdout.endswith("manual run\n")
    finally:
        assert open_gate(project, process) == [0]
