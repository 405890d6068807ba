import json
import sqlite3
import sys

import duckdb
import pytest

from ondatra_sched import OndatraError
from ondatra_sched.connections.resolving import resolve
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Connection
from tests.servers import READER


def endpoint(project, url="", path=""):
    return resolve(project.layout, Connection("app", 2, url, path), Environment(project.layout))


@pytest.mark.parametrize("fixture", ["postgres_server", "postgres_standby", "pgbouncer", "mariadb_server"])
def test_a_transaction_that_reads_cannot_write(project, request, fixture):
    server = request.getfixturevalue(fixture)
    primary = getattr(server, "primary", server)
    name = primary.new_database()
    primary.execute("CREATE TABLE t (n int)", database=name)
    getattr(server, "catch_up", lambda: None)()
    with (
        pytest.raises(OndatraError, match=r"(?i)^Connection app: .*read.only"),
        endpoint(project, server.url(name)).transaction(write=False) as connection,
    ):
        connection.cursor().execute("INSERT INTO t VALUES (1)")
    assert endpoint(project, server.url(name, READER)).version().startswith(("PostgreSQL 1", "MariaDB 1"))


def test_files_are_found_from_the_root_and_never_made_by_a_reader(project):
    for place in ({"url": "sqlite:///a b%23.db"}, {"path": "other.duckdb"}):
        with pytest.raises(OndatraError, match="is not there"):
            endpoint(project, **place).version()
    sqlite3.connect(project.root / "a b#.db").close()
    duckdb.connect(project.root / "other.duckdb").close()
    assert endpoint(project, "sqlite:///a b%23.db").version() == f"SQLite {sqlite3.sqlite_version}"
    assert endpoint(project, path="other.duckdb").version() == f"DuckDB v{duckdb.__version__}"


@pytest.mark.parametrize(
    "login", ["me:s3cr3t@", "me:a/s3cr3t@", "me:1/s3cr3t@", "me:1#s3cr3t@", "me:1?s3cr3t@", "me:a@s3cr3t@"]
)
def test_no_error_shows_a_mysql_password(project, tmp_path, login):
    with pytest.raises(OndatraError, match=r"ondatra\.toml:2") as caught:
        endpoint(project, f"mysql://{login}/shop?unix_socket={tmp_path}/none").version()
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize("option", ["sslmode=require", "ssl_mode=verify_ca", "connect_timeout=soon"])
def test_a_mysql_option_that_would_be_ignored_is_refused(project, option):
    with pytest.raises(OndatraError, match="not valid"):
        endpoint(project, f"mysql://me@/shop?{option}")


@pytest.mark.parametrize(("module", "url"), [("psycopg", "postgresql:///a"), ("pymysql", "mysql:///a")])
def test_a_missing_driver_names_its_extra(project, monkeypatch, module, url):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OndatraError, match=rf"pip install 'ondatra-sched\[{url[:5]}"):
        endpoint(project, url)


def test_on_macos_an_unreachable_server_names_the_local_network_setting(project, monkeypatch):
    server = endpoint(project, "mysql://me@/shop")
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "Local Network" in server.unreachable("[Errno 65] No route to host").hint
    assert "Local Network" not in server.unreachable("Connection refused").hint


def test_mysql_and_sqlite_are_listed_and_jobs_on_them_are_refused(project, mariadb_server):
    sqlite3.connect(project.root / "till.db").close()
    project.write(".env", f"SHOP={mariadb_server.url(mariadb_server.new_database())}\nTILL=sqlite:///till.db")
    for name in ("shop", "till"):
        project.append("ondatra.toml", f'[connections.{name}]\nurl = "${{{name.upper()}}}"\n')
        project.append("ondatra.toml", f'[jobs.{name}]\ncron = "@daily"\nsql = "SELECT 1"\n')
        project.append("ondatra.toml", f'connection = "{name}"\n')
    listed = json.loads(project.cli("connections", "--json").stdout)
    assert [(found["kind"], found["ok"]) for found in listed] == [("mysql", True), ("sqlite", True)]
    for name in ("shop", "till"):
        done = project.cli("run", "--job", name, "--dry-run")
        assert (done.returncode, "PostgreSQL and DuckDB only" in done.stderr) == (1, True)
