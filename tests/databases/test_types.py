"""Each value is compared with the same value written as a DuckDB literal, type and all."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from ondatra_sched.sources.databases import spool
from tests.databases.apps import App, tick

ODD = 'a\tb\nc\r\\N \\\\n \\t "q" é🦆 \b\f\v,'
POSTGRES = [
    ("boolean", "BOOLEAN", "true", "false"),
    ("smallint", "SMALLINT", "-32768"),
    ("bigint", "BIGINT", "9223372036854775807"),
    ("real", "FLOAT", "0.1", "1e-45", "NaN", "-Infinity", "16777216"),
    ("double precision", "DOUBLE", "0.30000000000000004", "5e-324", "-0"),
    ("numeric(38,10)", "DECIMAL(38,10)", "-1234567890123456789012345678.0123456789"),
    ("numeric", "DECIMAL(38,3)", "10.5", "-0.125", "12345678901234567890"),
    ("numeric", "DECIMAL(38,0)"),
    ("numeric(5,-2)", "DECIMAL(38,0)", "1200"),
    ("numeric", "VARCHAR", "1" * 30 + "." + "2" * 30),
    ("numeric", "VARCHAR", "NaN", "1.50"),
    ("money", "DECIMAL(38,2)", "1234.56"),
    ("text", "VARCHAR", ODD, "", "\\N", "\\.", "NULL"),
    ("char(4)", "VARCHAR", ("ab", "ab  ")),
    ("bytea", "BLOB", ("\\x005c0aff", "\\x00\\x5C\\x0A\\xFF"), ""),
    ("date", "DATE", "2027-01-02", "infinity", "5874897-12-31", ("0044-03-15 BC", "0044-03-15 (BC)")),
    (
        "timestamp",
        "TIMESTAMP",
        "-infinity",
        ("0044-03-15 10:00:00.000001 BC", "0044-03-15 (BC) 10:00:00.000001"),
    ),
    ("timestamptz", "TIMESTAMPTZ", "2027-03-28 02:30:00.123456+02", "1500-03-15 10:00:00+00", "infinity"),
    ("time", "TIME", "24:00:00", "01:02:03.000004"),
    ("timetz", "TIMETZ", "12:00:00.5+05:30"),
    ("interval", "INTERVAL", "-1 years -2 months 3 days -04:05:06.5", "-1 days 100000:00:00"),
    ("uuid", "UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("jsonb", "JSON", '{"a": 0.1234567890123456789012345, "b": "x\\n\\\\"}', "null"),
    ("json", "JSON", '{\n\t"a" : 1}'),
    ("inet", "VARCHAR", "10.0.0.1"),
    ("mood", "VARCHAR", "so\tso"),
    ("price", "DECIMAL(6,2)", "1.50"),
    ("pair", "VARCHAR", "(1,x)"),
    ("int4range", "VARCHAR", "[1,5)"),
    ("int[]", "INTEGER[]", ("{1,NULL}", "[1, NULL]"), ("{}", "[]")),
    ("int[]", "INTEGER[][]", ("{{1,2},{3,4}}", "[[1, 2], [3, 4]]")),
    ("int[]", "VARCHAR", "{1}", "{{1},{2}}"),
    ("int[]", "VARCHAR", "[0:1]={1,2}"),
    ("text[]", "VARCHAR[]", ('{"a,b","NULL",NULL,"c\nd"}', "['a,b', 'NULL', NULL, 'c\nd']")),
    ("numeric[]", "DECIMAL(38,2)[]", ("{1.25,3}", "[1.25, 3]")),
    ("price[]", "DECIMAL(6,2)[]", ("{1.25}", "[1.25]")),
    ("date[]", "DATE[]", ('{infinity,"0044-03-15 BC"}', "[infinity, '0044-03-15 (BC)']")),
    ("bytea[]", "BLOB[]", ('{"\\\\x6162"}', "[ab]")),
]
MARIADB = [
    ("tinyint(1)", "TINYINT", "-128"),
    ("mediumint unsigned", "UINTEGER", "16777215"),
    ("int(5) zerofill", "UINTEGER", "7"),
    ("bigint unsigned", "UBIGINT", "18446744073709551615"),
    ("float", "FLOAT", "0.1", "16777216", "1.2345678", "-1.1754944e-38"),
    ("float(7,2)", "FLOAT", "12345.67"),
    ("double", "DOUBLE", "0.30000000000000004", "-2.2250738585072014e-308", "-0.000012345678901234567"),
    ("decimal(38,10)", "DECIMAL(38,10)", "-1234567890123456789012345678.0123456789"),
    ("decimal(65,30)", "DECIMAL(38,3)", "10.5", "-0.125", "100"),
    ("decimal(65,0)", "VARCHAR", "9" * 65),
    ("text", "VARCHAR", ODD, "", "\\N", "a\0b", "trailing "),
    ("varchar(9) character set latin1", "VARCHAR", "é€"),
    ("enum('a','b')", "VARCHAR", "b"),
    ("set('a','b')", "VARCHAR", "a,b", ""),
    ("blob", "BLOB", ("é\0\\", "\\xC3\\xA9\\x00\\x5C"), ""),
    ("bit(16)", "UBIGINT", ("AB", "16706")),
    ("year", "SMALLINT", "2027"),
    ("date", "DATE", "9999-12-31"),
    ("date", "VARCHAR", "0000-00-00", "2027-01-02"),
    ("datetime(6)", "TIMESTAMP", "2027-01-02 03:04:05.000006"),
    ("timestamp(3) null", "TIMESTAMPTZ", ("2027-01-02 05:04:05.5", "2027-01-02 03:04:05.5+00")),
    ("time(6)", "INTERVAL", "-838:59:59", "01:02:03.000004"),
    ("uuid", "UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("datetime", "TIMESTAMP"),
]
SQLITE = [
    ("INTEGER", "BIGINT", 2**63 - 1, -1),
    ("REAL", "DOUBLE", 0.1 + 0.2, 5e-324, float("inf")),
    ("DECIMAL(10,2)", "DOUBLE", 10, 10.5),
    ("TEXT", "VARCHAR", ODD, "", "\\N", "a\0b", "007"),
    ("BLOB", "BLOB", b"\0\\\xff", b""),
    ("INTEGER", "VARCHAR", 1, "n/a", 0.1 + 0.2),
    ("", "VARCHAR", 2**53 + 1, 0.5),
    ("INT", "BIGINT"),
    ("FLOAT", "DOUBLE"),
    ("DATE", "VARCHAR"),
]


def column_values(cases, side):
    height = max(map(len, cases)) - 1  # so that each column has a NULL too
    columns = [[v[side] if isinstance(v, tuple) else v for v in values] for _, _, *values in cases]
    return [[n, *(values[n] if n < len(values) else None for values in columns)] for n in range(height)]


def create(app, cases, mark, *first):
    with closing(app.connect()) as connection:
        cursor = connection.cursor()
        for statement in first:
            cursor.execute(statement)
        cursor.execute(f"CREATE TABLE t (n int{''.join(f', c{i} {c[0]}' for i, c in enumerate(cases))})")
        cursor.executemany(
            f"INSERT INTO t VALUES ({mark}{f', {mark}' * len(cases)})", column_values(cases, 0)
        )


def assert_arrives(project, cases):
    project.model("raw.t", "FROM app.t")
    tick(project)
    rows = column_values(cases, 1)
    with duckdb.connect(project.database) as warehouse:
        for index, case in enumerate(cases):
            shown = "typeof(v), v::VARCHAR"
            expected = [
                warehouse.execute(
                    f"SELECT {shown} FROM (SELECT ?::{case[1]} AS v)", [row[index + 1]]
                ).fetchone()
                for row in rows
            ]
            found = warehouse.execute(f"SELECT {shown} FROM (SELECT n, c{index} AS v FROM raw.t) ORDER BY n")
            assert found.fetchall() == expected, case[0]


def test_postgres_values_arrive_exactly_whatever_the_settings(project, postgres):
    settings = ("DateStyle = German", "IntervalStyle = iso_8601", "extra_float_digits = -3")
    create(
        postgres,
        POSTGRES,
        "%s",
        "CREATE TYPE mood AS ENUM ('so\tso'); CREATE TYPE pair AS (n int, t text)",
        "CREATE DOMAIN price AS numeric(6,2)",
        *(f"ALTER DATABASE {postgres.name} SET {s}" for s in (*settings, "bytea_output = escape")),
        f"ALTER DATABASE {postgres.name} SET TimeZone = 'Europe/Amsterdam'",
    )
    project.write("config/a.sql", "SET default_collation = 'nocase'; SET TimeZone = 'Asia/Tokyo'")
    assert_arrives(project, POSTGRES)


def test_mariadb_values_arrive_exactly(project, mariadb):
    create(mariadb, MARIADB, "%s", "SET sql_mode = '', time_zone = '+02:00'")
    project.write("config/a.sql", "SET TimeZone = 'Asia/Tokyo'")
    assert_arrives(project, MARIADB)


def test_sqlite_values_arrive_exactly(project, sqlite):
    create(sqlite, SQLITE, "?")
    assert_arrives(project, SQLITE)


def test_duckdb_values_arrive_exactly(project):
    values = """SELECT (2::HUGEINT ** 100)::HUGEINT + 1 AS h, 'a'::ENUM('b', 'a') AS e, {a: [1, NULL]} AS s,
        MAP {'k': INTERVAL 1 MICROSECOND} AS m, '2027-01-02 03:04:05.123456789'::TIMESTAMP_NS AS t,
        NULL::UUID AS u"""
    App(project, "duckdb").execute(f"CREATE TABLE t AS {values}")
    project.model("raw.t", "FROM app.main.t")
    tick(project)
    for shown in ("typeof(COLUMNS(*))", "COLUMNS(*)::VARCHAR"):
        assert project.query(f"SELECT {shown} FROM raw.t") == project.query(f"SELECT {shown} FROM ({values})")


@pytest.mark.parametrize(("kind", "value"), [("numeric(9,2)", "NaN"), ("timestamp", "294276-12-31")])
def test_a_value_that_its_type_cannot_hold_is_a_named_error(project, postgres, kind, value):
    postgres.execute(f"CREATE TABLE t (n int, odd {kind})", f"INSERT INTO t VALUES (1, '{value}')")
    project.model("raw.t", "FROM app.t")
    result = project.run()["raw.t"]
    assert (result.action, f"app.t: column odd holds {value}" in result.reason) == ("failed", True)


def test_a_numeric_with_no_size_follows_its_values(project, postgres):
    postgres.fill()
    postgres.execute("ALTER TABLE orders ALTER amount TYPE numeric")
    project.model("raw.t", "SELECT amount FROM app.orders WHERE id = 8")
    for value, kind in [
        ("1.5", "DECIMAL(38,1)"),
        ("1.125", "DECIMAL(38,3)"),
        ("NaN", "VARCHAR"),
        ("2", None),
    ]:
        postgres.execute(f"UPDATE orders SET amount = '{value}' WHERE id = 8")
        warnings = tick(project)["raw.t"].warnings
        assert project.query("SELECT amount::VARCHAR, typeof(amount) FROM raw.t") == [
            (value, kind or "DECIMAL(38,0)")
        ]
        assert warnings == ("app.orders.amount is read as text, since it holds NaN",) * (value == "NaN")


def test_a_long_value_arrives_whole(project, app):
    app.execute(f"CREATE TABLE t (v {'LONG' * (app.kind == 'mariadb')}TEXT)")
    app.execute(f"INSERT INTO t VALUES ('{'a' * 5_000_000}')")
    project.model("raw.t", "SELECT length(v) AS n FROM app.t")
    tick(project)
    assert project.rows("raw.t") == [(5_000_000,)]


def test_a_row_past_the_limit_fails_only_its_table(project, postgres, monkeypatch):
    monkeypatch.setattr(spool, "LONGEST_ROW", 3 << 20)
    postgres.execute("CREATE TABLE a AS SELECT repeat('a', 4000000) AS v FROM generate_series(1, 9)")
    postgres.execute("CREATE TABLE b AS SELECT 1 AS n")
    for name in "ab":
        project.model(f"raw.{name}", f"FROM app.{name}")
    assert "app.a: a row is over 3 MB" in project.run()["raw.a"].reason
    assert project.rows("raw.b") == [(1,)]


def test_a_row_that_mariadb_would_cut_is_an_error(project, mariadb):
    mariadb.execute("CREATE TABLE t (v LONGBLOB)", "INSERT INTO t VALUES (repeat('a', 9000000))")
    project.model("raw.t", "FROM app.t")
    assert "max_allowed_packet" in project.run()["raw.t"].reason


def test_sqlite_text_that_is_not_utf8_is_a_named_error(project, sqlite):
    with closing(sqlite3.connect(project.root / sqlite.name)) as connection:
        connection.execute("CREATE TABLE t AS SELECT CAST(x'ff' AS TEXT) AS odd")
    project.model("raw.t", "FROM app.t")
    assert "UTF-8 column 'odd'" in project.run()["raw.t"].reason
