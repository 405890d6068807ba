"""Gives a test a project with the connection `app`, and the same database as an application sees it."""

import os
import sqlite3
import time
from contextlib import closing

import pytest


class App:
    """It reads and writes through the database's own driver. Names are quoted as in standard SQL."""

    def __init__(self, kind, project, server):
        self.kind, self.server = kind, server
        self.database = server.new_database() if server else None
        self.path = project.root.parent / "app" / "app.db"
        self.url = server.url(self.database) if server else f"sqlite:///{self.path.as_posix()}"
        self.connect_project(project)

    def connect_project(self, project):
        project.write("ondatra.toml", '[connections.app]\nurl = "${APP_URL}"\n')
        project.write(".env", f"APP_URL='{self.url}'\n")

    def connect(self):
        if not self.server:
            self.path.parent.mkdir(exist_ok=True)
            return sqlite3.connect(self.path, 60, isolation_level=None, check_same_thread=False)
        connection = self.server.connect(self.database)
        if self.kind == "mysql":
            connection.query("SET sql_mode = 'ANSI_QUOTES'")
        return connection

    def execute(self, *statements):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def rows(self, table="t"):
        return sorted(self.execute(f"SELECT * FROM {table}"), key=repr)

    def count_writes(self):
        """From now on, the table `writes` gets a row for each row that is written to `t`."""
        self.execute("CREATE TABLE writes (what VARCHAR(10))")
        for what in ("INSERT", "UPDATE", "DELETE"):
            note = f"INSERT INTO writes VALUES ('{what}');"
            body = f"BEGIN {note} END"
            if self.kind == "postgres":
                self.execute(
                    f"CREATE FUNCTION on_{what}() RETURNS trigger LANGUAGE plpgsql "
                    f"AS $$BEGIN {note} RETURN NULL; END$$"
                )
                body = f"EXECUTE FUNCTION on_{what}()"
            self.execute(f"CREATE TRIGGER on_{what} AFTER {what} ON t FOR EACH ROW {body}")

    def writes(self):
        """Returns the counts since the last call."""
        counts = dict(self.execute("SELECT what, count(*) FROM writes GROUP BY what"))
        self.execute("DELETE FROM writes")
        return counts


def _app(kind, request, project):
    fixture = {"postgres": "postgres_server", "mysql": "mariadb_server"}.get(kind)
    return App(kind, project, fixture and request.getfixturevalue(fixture))


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def app(request, project):
    return _app(request.param, request, project)


@pytest.fixture
def postgres(request, project):
    return _app("postgres", request, project)


@pytest.fixture
def mysql(request, project):
    return _app("mysql", request, project)


@pytest.fixture
def sqlite(request, project):
    return _app("sqlite", request, project)


@pytest.fixture
def an_hour_passes(project):
    def age_the_sightings():
        for note in (project.root / ".ondatra/delivered").iterdir():
            os.utime(note, (time.time() - 3601,) * 2)

    return age_the_sightings
