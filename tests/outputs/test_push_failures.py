"""A push is exact through kills, outages and restores, and readers see only whole versions."""

import shutil
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from ondatra_sched.pipeline.outputs.push import table
from ondatra_sched.pipeline.outputs.push.target import Target

MODEL = "-- @push: app.t\n-- @unique_key: id\nFROM 'in.csv'"

# Ends the process, with no clean-up, once the push has run a statement that starts with these words.
KILLED_RUN = """
import os, sys
from ondatra_sched.__main__ import main
from ondatra_sched.pipeline.outputs.push.output import Push
from ondatra_sched.pipeline.outputs.push.target import Target
words, sys.argv[1:], execute = sys.argv[1], ["run"], Target.execute
Target.execute = lambda self, sql: (execute(self, sql), sql.startswith(words) and os._exit(9))[0]
Push._record_sighting = lambda *_: os._exit(9)
main()
"""


def write_rows(project, ids, *cells):
    rows = [(n, *cells) for n in ids]
    header = ",".join(("id", "name", "more")[: len(cells) + 1])
    project.write("in.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows), ""]))
    return sorted(rows, key=repr)


@pytest.mark.parametrize("words", ["DELETE", "the commit"])
def test_a_killed_push_leaves_a_whole_version_and_the_next_catches_up(project, app, words):
    project.model("t", MODEL)
    first = write_rows(project, range(5), "a")
    project.run()
    second = write_rows(project, range(2, 7), "b")
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, words], cwd=project.root).returncode == 9
    assert app.rows() == (second if words == "the commit" else first)
    write_rows(project, range(5), "a")  # the version that the warehouse last knew the target to have
    project.run()
    assert app.rows() == first


def test_a_push_that_fails_at_any_statement_is_made_good(project, app, monkeypatch):
    """The first push, and one that changes the columns, are each cut off one statement later each time."""
    execute, left = Target.execute, [0]

    def failing(self, sql):
        count, left[0] = execute(self, sql), left[0] - 1
        if left[0] == 0:
            raise ConnectionResetError("cut off")
        return count

    monkeypatch.setattr(Target, "execute", failing)
    project.model("t", MODEL)
    for ids, cells in ((range(3), (7,)), (range(1, 5), ("text", "more"))):
        before, wanted = ids.start and [row[0] for row in app.rows()], write_rows(project, ids, *cells)
        for statements in range(1, 40):
            left[0] = statements
            if project.actions()["main.t"] != "failed":
                break
            assert not before or [row[0] for row in app.rows()] in (before, list(ids))
        assert statements > 2 and app.rows() == wanted


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_an_outage_fails_the_run_blocks_nothing_and_is_caught_up_from_the_change_log(
    project, request, monkeypatch, kind
):
    app = request.getfixturevalue(kind)
    project.model("t", MODEL)
    project.model("total", "SELECT count(*) AS n FROM t")
    write_rows(project, range(5), "a")
    project.run()
    app.server.stop()
    try:
        for last in (6, 7):
            wanted = write_rows(project, range(1, last), "a")
            results = project.run()
            assert (
                results["main.t"].action == "failed" and "Cannot connect to app" in results["main.t"].reason
            )
            assert project.rows("total") == [(last - 1,)]
    finally:
        app.server.start()
    monkeypatch.setattr(table, "compare", lambda *_: pytest.fail("it read the target back"))
    assert project.actions() == {"main.t": "skip", "main.total": "skip"}
    assert app.rows() == wanted
    assert project.query("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'change %'") == []


def test_the_target_follows_a_warehouse_that_is_restored_from_a_backup(project, sqlite):
    project.model("t", MODEL)
    first = write_rows(project, range(5), "a")
    project.run()
    backup = shutil.copy(project.database, project.root.parent)
    write_rows(project, range(6), "b")
    project.run()
    shutil.copy(backup, project.database)
    write_rows(project, range(5), "a")
    project.run()
    assert sqlite.rows() == first


def test_readers_never_see_it_empty_or_half_done(project, app):
    project.model("t", MODEL)
    project.model("other", "-- @push: app.other\nSELECT 1 AS v")
    project.run("other")
    seen, is_done = set(), threading.Event()

    def read():
        with closing(app.connect()) as connection:
            while not is_done.wait(0.001):
                cursor = connection.cursor()
                try:
                    cursor.execute("SELECT count(*), count(DISTINCT name) FROM t")
                    seen.add(tuple(cursor.fetchall()[0]))
                except Exception as error:
                    seen.add("not there" if "exist" in str(error) or "no such" in str(error) else str(error))

    reader = threading.Thread(target=read)
    reader.start()
    for step in range(3):
        write_rows(project, range(step * 1000, step * 1000 + 3000), f"step {step}")
        project.run()
    is_done.set()
    reader.join()
    assert seen - {"not there"} == {(3000, 1)}


def test_nothing_stays_on_a_pooled_connection(project, postgres, pgbouncer):
    postgres.url = pgbouncer.url(postgres.database)
    postgres.connect_project(project)
    project.model("t", MODEL)
    for ids in (range(3), range(1, 4)):
        wanted = write_rows(project, ids, "a")
        project.run(full=True)
    assert postgres.rows() == wanted
    left = """SELECT (SELECT count(*) FROM pg_class WHERE relpersistence = 't'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), current_setting('lock_timeout')"""
    assert pgbouncer.execute(left, database=postgres.database) == [(0, 0, "0")]
