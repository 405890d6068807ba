"""What is special to PostgreSQL and MariaDB."""

import json
import signal
import subprocess
import threading
from contextlib import closing

import duckdb
import pytest

from ondatra_sched.sources.databases import fetching
from tests.databases.apps import SERVERS, App, execute, same_rows, tick
from tests.runs.ticks import until
from tests.servers import READER, PostgresServer
from tests.support import PROGRAM

servers = pytest.mark.parametrize("app", list(SERVERS), indirect=True)
SLEEPING = {
    "postgres": "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' "
    "AND datname = current_database() AND application_name = 'ondatra-sched'",
    "mariadb": "SELECT id FROM information_schema.processlist WHERE state = 'User sleep' AND db = database()",
}


def follow(project, app, query, *steps):
    """Runs each step, and compares the model with the same query on the server."""
    project.model("raw.t", query.replace("FROM ", "FROM app."))
    for step in ("SELECT 1", *steps):
        app.execute(step)
        tick(project)
        assert same_rows(project.rows("raw.t"), app.execute(query)), step


def between_tables(monkeypatch, action):
    """Does something once, when the first table of a snapshot has been fetched."""
    fetch, pending = fetching._fetch, [action]

    def fetch_and_act(*arguments):
        fetched = fetch(*arguments)
        while pending:
            pending.pop()()
        return fetched

    monkeypatch.setattr(fetching, "_fetch", fetch_and_act)


@pytest.mark.parametrize("app", [*SERVERS, "sqlite"], indirect=True)
def test_all_tables_come_from_one_snapshot(project, app, monkeypatch):
    if app.kind == "sqlite":
        app.execute("PRAGMA journal_mode = WAL")
    for name in "ab":
        app.execute(f"CREATE TABLE {name} (n INTEGER)")
        project.model(f"raw.{name}", f"FROM app.{name}")
    between_tables(monkeypatch, lambda: app.execute("INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1)"))
    tick(project)
    assert project.rows("raw.a") == project.rows("raw.b") == []
    tick(project)
    assert project.rows("raw.a") == project.rows("raw.b") == [(1,)]


def test_ddl_that_writes_no_row_versions(project, postgres):
    postgres.fill()
    postgres.execute("CREATE TYPE mood AS ENUM ('sad')", "ALTER TABLE orders ADD mood mood DEFAULT 'sad'")
    follow(
        project,
        postgres,
        "SELECT * FROM orders",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'",
        "ALTER TABLE orders DROP mood, ADD mood text DEFAULT 'other'",
        "ALTER TABLE orders RENAME note TO x; ALTER TABLE orders RENAME mood TO note; "
        "ALTER TABLE orders RENAME x TO mood",
        "ALTER TABLE orders ALTER amount TYPE bigint USING amount + 1",
        "VACUUM FULL orders",
        "CREATE TABLE o AS SELECT 1 AS id; DROP TABLE orders; ALTER TABLE o RENAME TO orders",
        "TRUNCATE orders",
    )


def test_partitions_with_a_grant_on_the_parent_alone(project, postgres):
    postgres.execute(
        "CREATE TABLE t (k int, n int) PARTITION BY LIST (k)",
        f"ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM {READER}",
    )
    follow(
        project,
        postgres,
        "SELECT * FROM t",
        "CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)",
        "INSERT INTO t SELECT n % 2, n FROM generate_series(1, 9000) AS n",
        "UPDATE t SET k = 1 - k WHERE n < 4",
        "CREATE TABLE t2 AS SELECT 5 AS n, 2 AS k; ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)",
        "ALTER TABLE t DETACH PARTITION t2; ALTER TABLE t2 DROP n, ADD n int DEFAULT 6; "
        "ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)",
        "ALTER TABLE t DETACH PARTITION t2",
        "TRUNCATE t0",
    )


def test_a_materialized_view_that_is_refreshed_in_mid_fetch(project, postgres, monkeypatch):
    postgres.execute("CREATE TABLE a (n int)", "CREATE MATERIALIZED VIEW b AS SELECT * FROM a")
    for name in "ab":
        project.model(f"raw.{name}", f"FROM app.{name}")
    write = "INSERT INTO a VALUES (1); REFRESH MATERIALIZED VIEW b"
    between_tables(monkeypatch, lambda: postgres.execute(write))
    tick(project)
    assert project.rows("raw.a") == project.rows("raw.b") == [(1,)]


def test_a_truncate_and_reload_is_waited_for_with_no_other_lock_held(project, postgres):
    for name in "ab":
        postgres.execute(f"CREATE TABLE {name} AS SELECT 1 AS n")
        project.model(f"raw.{name}", f"FROM app.{name}")
    with closing(postgres.connect()) as migration:
        migration.execute("BEGIN; TRUNCATE b; INSERT INTO b VALUES (2)")

        def finish():
            until(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
            migration.execute("LOCK a NOWAIT; TRUNCATE a; INSERT INTO a VALUES (2); COMMIT")

        thread = threading.Thread(target=finish)
        thread.start()
        tick(project)
        thread.join()
    assert project.rows("raw.a") == project.rows("raw.b") == [(2,)]


def test_grants_of_single_columns_and_row_security(project, postgres):
    postgres.fill()
    postgres.execute(f"REVOKE ALL ON orders FROM {READER}; GRANT SELECT (id, amount) ON orders TO {READER}")
    follow(project, postgres, "SELECT id, amount FROM orders", "DELETE FROM orders WHERE id = 8")
    project.model("raw.t", "FROM app.orders")
    assert "permission denied" in project.run()["raw.t"].reason
    postgres.execute(
        f"GRANT SELECT ON orders TO {READER}; CREATE TABLE shown (id int); INSERT INTO shown VALUES (0)",
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY p ON orders USING (id IN (SELECT id FROM shown))",
    )
    tick(project)
    postgres.execute("UPDATE shown SET id = 16")
    tick(project)
    assert project.query("SELECT id FROM raw.t") == [(16,)]


def test_only_the_changed_blocks_are_fetched(project, postgres, monkeypatch):
    postgres.fill()
    follow(project, postgres, "SELECT id, amount FROM orders")
    spooled = []
    between_tables(
        monkeypatch,
        lambda: spooled.extend(p.read_text() for p in project.root.glob(".ondatra/scratch/*/*/*")),
    )
    postgres.execute("DELETE FROM orders WHERE id = 16")
    tick(project)
    assert 0 < spooled[-1].count("\n") < 150


def test_nothing_stays_on_a_pooled_connection(project, postgres, pgbouncer):
    def state():
        with pgbouncer.connect(postgres.name, READER) as connection:
            return [
                execute(connection, query)
                for query in (
                    "SELECT pg_backend_pid(), count(*) FROM pg_prepared_statements",
                    "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'",
                )
            ]

    postgres.fill()
    postgres.configure(through=pgbouncer)
    before = state()
    project.model("raw.typo", "FROM app.nothing")
    project.run()
    (project.root / "models/raw/typo.sql").unlink()
    follow(project, postgres, "SELECT id FROM orders", "DELETE FROM orders WHERE id = 8")
    assert state() == before


def test_a_server_that_is_down_fails_only_its_readers_and_a_restore_is_noticed(project):
    with PostgresServer().running() as server:
        app = App(project, "postgres", server)
        app.execute("CREATE TABLE t (n int)")
        server.stop()
        subprocess.run(["cp", "-a", "data", "backup"], cwd=server.folder, check=True)
        server.start()
        project.model("raw.free", "SELECT 1 AS n")
        follow(project, app, "SELECT * FROM t", "INSERT INTO t VALUES (1)")
        server.stop()
        results = project.run()
        assert (results["raw.free"].action, results["raw.t"].action) == ("skip", "failed")
        assert "Cannot connect to app" in results["raw.t"].reason
        assert project.rows("raw.t") == [(1,)]
        subprocess.run("rm -r data && mv backup data", shell=True, cwd=server.folder, check=True)
        server.start()
        app.execute("INSERT INTO t VALUES (2)")  # in the same place, with the same transaction number
        tick(project)
        assert project.rows("raw.t") == [(2,)]


def start_slow_fetch(project, app):
    sleep = "pg_sleep(n)::text" if app.kind == "postgres" else "sleep(n)"
    app.execute("CREATE TABLE t AS SELECT 0 AS n", f"CREATE VIEW slow AS SELECT n, {sleep} AS slept FROM t")
    project.model("raw.t", "FROM app.slow")
    tick(project)
    app.execute("UPDATE t SET n = 600")
    process = subprocess.Popen(
        [PROGRAM, "run", "--json"], cwd=project.root, stdout=subprocess.PIPE, text=True
    )
    until(lambda: app.execute(SLEEPING[app.kind]))
    return process


@servers
def test_the_warehouse_is_free_during_a_fetch_and_a_lost_server_loses_nothing(project, app):
    process = start_slow_fetch(project, app)
    with duckdb.connect(project.database) as other:
        assert other.execute("SELECT n FROM raw.t").fetchall() == [(0,)]
    ((number,),) = app.execute(SLEEPING[app.kind])
    app.execute(f"SELECT pg_terminate_backend({number})" if app.kind == "postgres" else f"KILL {number}")
    (model,) = json.loads(process.communicate(timeout=60)[0])["models"]
    assert (model["action"], "Connection app" in model["reason"]) == ("failed", True)
    assert project.query("SELECT n FROM raw.t") == [(0,)]
    app.execute("DELETE FROM t")
    tick(project)
    assert project.rows("raw.t") == []


@servers
def test_a_run_that_is_stopped_ends_its_statement_on_the_server(project, app):
    process = start_slow_fetch(project, app)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    until(lambda: not app.execute(SLEEPING[app.kind]), 3)
    assert not list(project.root.glob(".ondatra/scratch/*"))


@pytest.mark.parametrize(
    "table",
    ["(a text, b text, PRIMARY KEY (a(9)))", "(a text, b text)", "(a text, b text) ENGINE = MyISAM"],
)
def test_mariadb_changes_that_a_weaker_checksum_would_miss(project, mariadb, table):
    mariadb.execute(f"CREATE TABLE t {table}")
    follow(
        project,
        mariadb,
        "SELECT * FROM t",
        "INSERT INTO t SELECT seq, 'x' FROM seq_1_to_50 UNION ALL VALUES ('p', 'one'), ('q', 'two')",
        "UPDATE t SET b = IF(a = 'p', 'two', 'one') WHERE a IN ('p', 'q')",
        "UPDATE t SET b = 'ONE' WHERE a = 'q'",
        "UPDATE t SET b = NULL WHERE a = 'q'",
        "UPDATE t SET b = '' WHERE a = 'q'",
        "ALTER TABLE t ADD c int DEFAULT 5",
    )
