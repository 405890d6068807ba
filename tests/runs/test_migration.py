"""A history of format 1, as release 0.1.0 wrote it."""

import json
import os
import sqlite3
from contextlib import closing

from tests.runs.test_alerts import told, with_command
from tests.runs.ticks import runs, tick

QUEUED = {
    "event": "recovered",
    "project": "shop",
    "job": "pipeline",
    "host": "h",
    "status": "ok",
    "error": None,
}
FORMAT_1 = f"""
CREATE TABLE jobs (
    job TEXT PRIMARY KEY, run_count INTEGER NOT NULL DEFAULT 0, error_count INTEGER NOT NULL DEFAULT 0,
    alerted INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, job TEXT NOT NULL, trigger TEXT NOT NULL, status TEXT NOT NULL,
    started_at REAL NOT NULL, finished_at REAL, error TEXT, attempt INTEGER NOT NULL,
    pid INTEGER NOT NULL, by_os INTEGER NOT NULL, whole INTEGER NOT NULL, idle INTEGER NOT NULL);
CREATE INDEX runs_by_job ON runs (job, idle);
CREATE INDEX runs_unended ON runs (job) WHERE status = 'running';
CREATE TABLE model_runs (
    run_id INTEGER, model TEXT COLLATE NOCASE, action TEXT NOT NULL, reason TEXT NOT NULL,
    inserted INTEGER NOT NULL, deleted INTEGER NOT NULL, ms INTEGER NOT NULL,
    PRIMARY KEY (run_id, model)) WITHOUT ROWID;
CREATE TABLE undelivered (
    id INTEGER PRIMARY KEY, job TEXT NOT NULL, channel TEXT NOT NULL, details TEXT NOT NULL);
PRAGMA user_version = 1;
INSERT INTO jobs VALUES ('pipeline', 40, 3, 1);
INSERT INTO runs VALUES (7, 'pipeline', 'schedule', 'failed', 1.7e9, 1.7e9 + 1, 'main.a: no', 1, 9, 1, 1, 0);
INSERT INTO model_runs VALUES (7, 'main.a', 'failed', 'no', 0, 0, 5);
INSERT INTO undelivered VALUES (1, 'pipeline', 'command', '{json.dumps(QUEUED)}');
"""


def test_it_is_read_as_it_is_and_the_next_run_carries_everything_over(project, server):
    with_command(project, f'webhook = "{server.url}"')
    project.model("a", "SELECT error('no')")
    path = project.write(".ondatra/history.sqlite", "")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            FORMAT_1 + "INSERT INTO undelivered SELECT 2, job, 'webhook', details FROM undelivered"
        )
        database.commit()
    before, old = path.read_bytes(), runs(project)
    assert (old[0]["id"], old[0]["release"], runs(project, model="a")[0]["ms"]) == (7, None, 5)
    assert path.read_bytes() == before
    tick(project)
    assert told(project) == [QUEUED]  # and no new one, since both channels know that main.a fails
    assert [heard.body["event"] for heard in server.heard] == ["recovered"]
    assert runs(project)[1:] == old
    assert project.cli("sql", "SELECT run_count, error_count FROM ondatra.jobs", "-q").stdout.split() == [
        "41",
        "4",
    ]
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600
    project.model("a", "SELECT 1")
    tick(project)
    assert told(project)[-1]["recovered"] == ["main.a"]
