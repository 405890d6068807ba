"""Which columns of a connection's table a query reads. DuckDB must give the same rows from only those."""

import sqlite3

import duckdb
import pytest

from tests.pipeline.test_graph import graph_of

COLUMNS = {"id": "range", "name": "'n' || range % 2", "secret": "'s' || range"}
OTHER = "(SELECT 1 AS id, 'x' AS secret) AS o"


def rows(query, columns):
    with duckdb.connect() as plain:
        table = ", ".join(f"{COLUMNS[name]} AS {name}" for name in columns) or "0 AS nothing"
        plain.execute(f"CREATE SCHEMA app; CREATE TABLE app.users AS SELECT {table} FROM range(4)")
        return plain.execute(f"FROM ({query}) ORDER BY ALL").fetchall()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT count(*) FROM app.users", ""),
        ("SELECT app.users.id, name.upper() FROM app.users", "id name"),
        (f"SELECT o.* FROM app.users AS u JOIN {OTHER} USING (id) WHERE o.secret = 'x'", "id"),
        ("WITH a AS (SELECT * FROM app.users), b AS (FROM a WHERE id > 0) SELECT name FROM b", "id name"),
        ("SELECT (SELECT u.name) FROM (FROM app.users) AS u", "name"),
        ("WITH a AS (SELECT DISTINCT * FROM app.users) SELECT name FROM a", "id name secret"),
        ("WITH a AS (FROM app.users) SELECT name FROM (FROM a UNION FROM a)", "id name secret"),
        ("WITH a(x) AS (FROM app.users) SELECT x FROM a", "id name secret"),
        ("FROM range(9) WHERE EXISTS (SELECT * FROM app.users WHERE id = range)", "id"),
        ("SELECT EXISTS (SELECT DISTINCT * FROM app.users OFFSET 2)", "id name secret"),
        ("SELECT u FROM app.users AS u", "id name secret"),
        ("SELECT u.to_json() FROM (FROM app.users) AS u", "id name secret"),
        ("SELECT u.* FROM app.users AS u, range(2)", "id name secret"),
        ("SELECT max(COLUMNS('^s')) FROM app.users", "id name secret"),
        ("SELECT #3 FROM app.users", "id name secret"),
        (f"SELECT name FROM app.users NATURAL JOIN {OTHER}", "id name secret"),
        ("PIVOT app.users ON name IN ('n0') USING count(*)", "id name secret"),
    ],
)
def test_the_columns_that_are_fetched_are_enough_and_few(project, query, expected):
    project.write("ondatra.toml", '[connections.app]\nurl = "sqlite:///app.db"\n')
    project.model("a", query)
    (read,) = graph_of(project).models["main.a"].info.table_reads
    wanted = list(filter(read.wants, COLUMNS))
    assert wanted == expected.split()
    assert rows(query, wanted) == rows(query, COLUMNS)


def test_a_connection_is_read_through_config_unless_a_schema_has_its_name(project):
    with sqlite3.connect(project.root / "app.db") as app:
        app.executescript("CREATE TABLE users(id INTEGER); INSERT INTO users VALUES (1)")
    app.close()
    project.write("ondatra.toml", '[connections.app]\nurl = "sqlite:///app.db"\n')
    project.write(
        "config/a.sql", "CREATE VIEW people(n) AS FROM app.users; CREATE MACRO one() AS (FROM app.users)"
    )
    project.model("a", "SELECT n FROM people")
    project.model("b", "SELECT one() AS n")
    project.model("c", "SUMMARIZE app.users")
    project.model("d", "-- @constraint: n IN (FROM app.users)\nSELECT 2 AS n")
    results = project.run()
    assert all("Give it a model of its own" in results[f"main.{name}"].reason for name in "bcd")
    assert project.rows("a") == [(1,)]
    project.model("app.users", "SELECT 2 AS id")
    project.run()
    assert project.rows("a") == project.rows("b") == [(2,)]
