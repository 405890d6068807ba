"""Programs that hold the warehouse, and files that are not ours to open."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from ondatra_sched.errors import OndatraError
from tests.support import Folder


@contextmanager
def holder(project, read_only, first="SELECT 1"):
    code = (
        f"import duckdb, sys; c = duckdb.connect({project.database!r}, {read_only}); c.execute({first!r})\n"
        "print('held', flush=True)\n"
        "for line in sys.stdin: print(c.execute(line).fetchall(), flush=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "held\n"
        yield process


@pytest.fixture
def built(project):
    project.model("a", "SELECT 1 AS v")
    project.run()
    project.model("a", "SELECT 2 AS v")
    return project


def test_a_read_only_holder_does_not_stop_the_run(built):
    with holder(built, read_only=True) as process:
        assert built.actions() == {"main.a": "rebuild"}
        assert f"PID {process.pid}" in built.notes[0]
        assert "reconnect" in built.notes[0]
        print("FROM a", file=process.stdin, flush=True)
        assert process.stdout.readline() == "[(1,)]\n"
        assert built.rows("a") == [(2,)]
    assert sorted(path.name for path in built.root.glob("warehouse*")) == ["warehouse.duckdb"]


def test_rows_still_in_the_write_ahead_log_survive_a_read_only_holder(built):
    with holder(built, read_only=False, first="CREATE TABLE theirs AS SELECT 7 AS v") as writer:
        writer.kill()
    assert (built.root / "warehouse.duckdb.wal").exists()
    with holder(built, read_only=True):
        built.run()
    assert (built.rows("a"), built.rows("theirs")) == ([(2,)], [(7,)])


def test_a_read_write_holder_is_waited_for_and_then_named(built, monkeypatch):
    monkeypatch.setattr("ondatra_sched.warehouse.opening.LOCK_WAIT_SECONDS", 1)
    with (
        holder(built, read_only=False, first="CREATE TABLE theirs AS SELECT 7 AS v") as process,
        pytest.raises(OndatraError, match=rf"python.*\(PID {process.pid}\)"),
    ):
        built.run()
    assert (built.rows("a"), built.rows("theirs")) == ([(1,)], [(7,)])


def test_a_newer_format_is_refused_unchanged(built):
    built.query("UPDATE _ondatra.format SET version = 99")
    before = (built.root / "warehouse.duckdb").read_bytes()
    with pytest.raises(OndatraError, match="format 99"):
        built.run()
    assert (built.root / "warehouse.duckdb").read_bytes() == before


def test_a_file_that_is_no_database_is_refused_unchanged(built):
    built.write("warehouse.duckdb", "notes" * 5000)
    with pytest.raises(OndatraError, match="Cannot open"):
        built.run()
    assert (built.root / "warehouse.duckdb").read_text() == "notes" * 5000


def test_the_warehouse_has_the_storage_format_that_older_clients_read(built):
    built.run()
    assert built.query("SELECT tags['storage_version'] FROM duckdb_databases() WHERE NOT internal") == [
        ("v1.4.0+",)
    ]


def test_a_backslash_in_the_path_is_named(tmp_path):
    with pytest.raises(OndatraError, match="backslash"):
        Folder(tmp_path / "a\\b").run()
