"""An application's database of each kind, which a project knows as the connection `app`."""

import json
import sqlite3
from contextlib import closing

import duckdb

from ondatra_sched.runs.snapshot import idle_report
from tests.servers import READER

SERVERS = {"postgres": "postgres_server", "mariadb": "mariadb_server"}
KINDS = [*SERVERS, "sqlite", "duckdb"]


class App:
    """`connect` gives its own driver's connection in autocommit mode. The project reads as READER."""

    def __init__(self, project, kind, server=None):
        self.project, self.kind, self.server = project, kind, server
        self.name = server.new_database() if server else f"app.{kind}"
        self.schema = {"postgres": "public", "mariadb": self.name}.get(kind, "main")
        self.configure()

    def configure(self, through=None, **keys):
        if self.server:
            keys["url"] = (through or self.server).url(self.name, READER)
        else:
            keys |= {"url": f"sqlite:///{self.name}"} if self.kind == "sqlite" else {"path": self.name}
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        self.project.write("ondatra.toml", f'timezone = "UTC"\n[connections.app]\n{lines}')

    def connect(self):
        if self.server:
            return self.server.connect(self.name)
        path = self.project.root / self.name
        if self.kind == "sqlite":
            return sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
        return duckdb.connect(path)

    def execute(self, *statements):
        """Returns the rows of the last."""
        with closing(self.connect()) as connection:
            return [execute(connection, statement) for statement in statements][-1]

    def fill(self, table="orders", rows=1500):
        """Makes a table of a dozen blocks or more."""
        values = ", ".join(f"({n * 8}, {n % 7}, 'n{n}', '{'hunter2' * 30}')" for n in range(rows))
        self.execute(
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, amount INTEGER, note TEXT, password TEXT)",
            f"INSERT INTO {table} VALUES {values}",
        )


def execute(connection, statement):
    cursor = connection if isinstance(connection, duckdb.DuckDBPyConnection) else connection.cursor()
    cursor.execute(statement)
    return [tuple(row) for row in cursor.fetchall()] if cursor.description else None


def tick(project):
    """Does what the scheduler starts: nothing if the idle check allows it. Any failure fails the test."""
    if idle_report(project.layout, project.database):
        return {}
    results = project.run()
    failures = [result.reason for result in results.values() if result.action in ("failed", "blocked")]
    assert not failures, failures
    return results


def same_rows(left, right):
    return sorted(left, key=repr) == sorted(right, key=repr)
