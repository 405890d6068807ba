"""A pushed table equals its model, as the database's own driver reads it."""

import random
import shutil
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from ondatra_sched.api import Project
from tests.support import Folder

KEYED = "-- @push: app.t\n-- @unique_key: id\n"
KEYLESS = "-- @push: app.t\n"


def push(project, directives, query, **request):
    project.model("t", directives + query)
    result = project.run(**request)["main.t"]
    assert result.action != "failed", result.reason


def refusal(project, directives, query):
    project.model("t", directives + query)
    result = project.run()["main.t"]
    assert result.action == "failed"
    return result.reason


def values(*rows):
    return f"FROM (VALUES {', '.join(map(str, rows))}) AS _(id, name)"


def test_only_the_rows_that_changed_are_written(project, app):
    project.write("in.csv", "id,name\n" + "".join(f"{n},old\n" for n in range(100)))
    push(project, KEYED, "FROM 'in.csv'")
    app.count_writes()
    project.write("in.csv", "id,name\n1,new\n" + "".join(f"{n},old\n" for n in range(2, 102)))
    project.run()
    assert app.writes() == {"DELETE": 1, "UPDATE": 1, "INSERT": 2}
    assert app.rows() == sorted(project.rows("t"), key=repr)
    push(project, KEYED, "FROM 'in.csv' WHERE id <> 50")
    assert app.writes() == {"DELETE": 1}
    project.run(full=True)
    project.idle()
    assert app.writes() == {}
    with pytest.raises(Exception, match=r"(?i)unique|duplicate"):
        app.execute("INSERT INTO t VALUES (1, 'again')")


@pytest.mark.parametrize("directives", [KEYED, KEYLESS])
def test_random_changes_keep_it_equal(project, app, directives):
    """Texts differ only in what a collation may ignore, and with no key most rows have copies."""
    draw, names = random.Random(7), ["a", "A", "a ", "á", "", "it's \\", None]
    rows = {}
    for step in range(8):
        for _ in range(draw.randrange(1, 12)):
            row = (draw.choice([1, 2, None]), draw.choice(names))
            key = (draw.randrange(3), draw.choice(names[:-1]))
            rows.pop(key, None) if draw.random() < 0.3 and len(rows) > 1 else rows.update({key: row})
        wanted = [(*key, *row) if directives == KEYED else row * 2 for key, row in rows.items()]
        cells = ", ".join(
            f"({', '.join('NULL' if c is None else f'$${c}$$' for c in row)})" for row in wanted
        )
        query = f"SELECT a::INT id, b::TEXT b, c::INT c, d::TEXT d FROM (VALUES {cells}) _(a, b, c, d)"
        push(project, directives.replace("id", "id, B"), query, full=step == 5)
        assert app.rows() == sorted(wanted, key=repr)


# The value, and what PostgreSQL, MySQL and SQLite give back.
MOMENT = datetime(2024, 2, 29, 1, 2, 3, 456789)
ID = "4ac7a9e9-607c-4c8a-84f3-843f0191e3fd"
TYPES = {
    "true": (True, 1, 1),
    "9007199254740993": (2**53 + 1,) * 3,
    "5::HUGEINT": (5,) * 3,
    "0.1::FLOAT": (0.1,) * 3,
    "0.1::DOUBLE + 0.2": (0.1 + 0.2,) * 3,
    "12.34::DECIMAL(38,2)": (Decimal("12.34"), Decimal("12.34"), 12.34),
    "'007'": ("007",) * 3,
    "''": ("",) * 3,
    "NULL::VARCHAR": (None,) * 3,
    "e'a\"\\\\N%s?,\\n\\r😀 '": ('a"\\N%s?,\n\r😀 ',) * 3,
    "'\\x00\\xff'::BLOB": (b"\0\xff",) * 3,
    "DATE '2024-02-29'": (date(2024, 2, 29), date(2024, 2, 29), "2024-02-29"),
    "TIME '01:02:03'": (time(1, 2, 3), timedelta(seconds=3723), "01:02:03"),
    f"TIMESTAMP '{MOMENT}'": (MOMENT, MOMENT, str(MOMENT)),
    f"TIMESTAMPTZ '{MOMENT}+00'": (MOMENT.replace(tzinfo=UTC), MOMENT, str(MOMENT)),
    "INTERVAL '-3 days 1 hour'": (timedelta(days=-3, hours=1), "-3 days 01:00:00", "-3 days 01:00:00"),
    f"UUID '{ID}'": (UUID(ID), ID, ID),
    "{a: [1, NULL]}": ({"a": [1, None]}, '{"a":[1,null]}', '{"a":[1,null]}'),
    "'x'::ENUM('x')": ("x",) * 3,
}


def test_values_arrive_exactly_and_are_found_again(project, app):
    project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo'")
    columns = ", ".join(f'{value} AS "c{n} %s?""`"' for n, value in enumerate(TYPES))
    push(project, KEYLESS, f"SELECT {columns}, i // 2 AS i FROM range(6) AS _(i)")
    app.count_writes()
    push(project, KEYLESS, f"SELECT {columns}, i // 2 AS i FROM range(3, 6) AS _(i)")
    assert app.writes() == {"DELETE": 4, "INSERT": 1}
    wanted = [held[["postgres", "mysql", "sqlite"].index(app.kind)] for held in TYPES.values()]
    assert app.execute("SELECT * FROM t ORDER BY i") == [(*wanted, i) for i in (1, 2, 2)]
    project.run(full=True)
    assert app.writes() == {}


def test_postgres_takes_the_ends_of_each_range(project, postgres):
    query = """SELECT unnest(['0044-03-15 (BC)', 'infinity', '-infinity']::DATE[]) AS d,
        unnest(['nan', '-inf', '-0.0']::DOUBLE[]) AS f"""
    push(project, KEYLESS + "-- @push: app.other.Marks\n", query)
    wanted = [("-infinity", "-0"), ("0044-03-15 BC", "NaN"), ("infinity", "-Infinity")]
    assert postgres.execute('SELECT d::text, f::text FROM other."Marks" AS t ORDER BY t.d') == wanted
    postgres.count_writes()
    project.run(full=True)
    assert postgres.writes() == {}
    project.model("dot", "-- @push: app.dot\nSELECT unnest(['\\.', NULL, 'after']) AS text")
    project.run()
    assert postgres.rows("dot") == [("\\.",), ("after",), (None,)]


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("'nan'::DOUBLE", "NaN"),
        ("1234567890123456789.01", "more than 15 digits"),
        ("'2024-01-01 00:00:00.000000001'::TIMESTAMP_NS", "nanoseconds"),
    ],
)
def test_a_value_is_never_rounded(project, sqlite, value, complaint):
    assert f"@push app.t: v has a value with {complaint}" in refusal(project, KEYLESS, f"SELECT {value} AS v")
    assert sqlite.execute("SELECT name FROM sqlite_master") == []


def test_columns_are_added_and_widened_under_views_and_indexes(project, app):
    push(project, KEYED, "SELECT 1 AS id, 7 AS code, 1.5 AS price, 'x' AS gone")
    app.execute("CREATE VIEW v AS SELECT id, code FROM t", "CREATE VIEW w AS SELECT id FROM v")
    app.execute("CREATE INDEX by_price ON t (price)")
    push(project, KEYED, "SELECT 5000000000 AS id, '007' AS code, 100.25 AS price, 'new' AS note")
    assert app.rows() == [(5_000_000_000, "007", 100.25, None, "new")]
    assert any(note.startswith("app.t: its column code is now") for note in project.notes)
    assert app.rows("v") == [(5_000_000_000, "007")] and app.rows("w") == [(5_000_000_000,)]
    push(project, KEYED, "SELECT 2 AS id, 8 AS code, 1.5 AS price, 'new' AS note")
    assert app.rows() == [(2, "8", 1.5, None, "new")]
    app.execute("DROP INDEX by_price" + " ON t" * (app.kind == "mysql"))


def test_a_number_is_exact_after_each_change_of_its_type(project, postgres):
    steps = [
        ("true", "boolean", "true"),
        ("2", "integer", "2"),
        ("0.25", "numeric", "0.25"),
        ("0.5::DOUBLE", "double precision", "0.5"),
        ("3", "double precision", "3"),
        ("9007199254740993", "bigint", "9007199254740993"),
        ("1.5::DECIMAL(38,10)", "numeric", "1.5000000000"),
        (f"{10**35}::HUGEINT", "numeric", str(10**35)),
        ("DATE '2024-01-01'", "text", "2024-01-01"),
    ]
    for value, *held in steps:
        push(project, KEYLESS, f"SELECT {value} AS v")
        assert postgres.execute("SELECT pg_typeof(v)::text, v::text FROM t") == [tuple(held)]


def test_a_view_that_postgres_must_make_again_keeps_its_rights(project, postgres):
    push(project, KEYED, "SELECT 1 AS id")
    postgres.execute(
        "CREATE VIEW shared WITH (security_barrier) AS SELECT id FROM t WHERE id::text LIKE '%'",
        "COMMENT ON COLUMN shared.id IS 'it''s the key'",
        "GRANT UPDATE ON shared, t TO PUBLIC",
        "CREATE VIEW private AS SELECT id FROM shared",
        "REVOKE ALL ON private FROM reader",
    )
    rights = """SELECT relname, (SELECT array_agg(a::text ORDER BY a::text) FROM unnest(relacl) AS a),
        reloptions, col_description(oid, 1) FROM pg_class WHERE relname IN ('t', 'shared') ORDER BY 1"""
    before = postgres.execute(rights)
    push(project, KEYED, "SELECT 5000000000 AS id")
    assert postgres.execute(rights) == before and postgres.rows("private") == [(5_000_000_000,)]
    assert postgres.execute("SELECT has_table_privilege('reader', 'private', 'SELECT')") == [(False,)]
    postgres.execute("CREATE MATERIALIZED VIEW kept AS SELECT id FROM t")
    assert "kept is in the way" in refusal(project, KEYED, "SELECT 'text' AS id")
    assert postgres.rows("private") == [(5_000_000_000,)]


def test_the_key_follows_the_model(project, app):
    push(project, KEYLESS, values((1, "a"), (1, "a")))
    push(project, KEYED, values((1, "a"), (2, "a")))
    push(project, KEYED.replace("id", "name"), values((1, "a"), (1, "A")))
    with pytest.raises(Exception, match=r"(?i)unique|duplicate"):
        app.execute("INSERT INTO t VALUES (5, 'a')")
    push(project, KEYLESS, "SELECT 1 AS id, NULL::VARCHAR AS name FROM range(2)")
    assert app.rows() == [(1, None)] * 2


def test_views_and_history_are_pushed_too(project, sqlite):
    project.model("v", "-- @kind: view\n-- @push: app.v\nSELECT name FROM t WHERE is_current")
    for name in ("a", "b"):
        push(project, f"-- @kind: scd2\n{KEYED}", values((1, name)))
    assert sqlite.execute("SELECT name, is_current FROM t ORDER BY valid_from") == [("a", 0), ("b", 1)]
    assert sqlite.rows("v") == [("b",)]


def test_a_table_that_it_did_not_create_is_written_only_once_adopted(project, app):
    push(project, KEYED, values((1, "a")))
    app.execute(
        "DROP TABLE t",
        "CREATE TABLE t (ID INTEGER PRIMARY KEY, name VARCHAR(20), seen INTEGER DEFAULT 0)",
        "INSERT INTO t VALUES (1, 'theirs', 5), (9, 'theirs', 5)",
    )
    assert "--adopt main.t" in refusal(project, KEYED, values((1, "a"), (2, "b")))
    assert app.rows() == [(1, "theirs", 5), (9, "theirs", 5)]
    assert project.cli("run", "--adopt", "main.t").returncode == 0
    assert app.rows() == [(1, "a", 5), (2, "b", 0)]
    push(project, KEYED, values((1, "c")))
    assert app.rows() == [(1, "c", 5)]


def test_a_copy_of_the_project_does_not_push_to_the_same_table(project, app):
    push(project, KEYED, values((1, "ours")))
    clone = Folder(shutil.copytree(project.root, project.root.with_name("clone")))
    assert "another warehouse" in refusal(clone, KEYED, values((1, "theirs")))
    assert app.rows() == [(1, "ours")]
    clone.run(adopt=("t",))
    assert "another warehouse" in refusal(project, KEYED, values((1, "ours again")))
    assert app.rows() == [(1, "theirs")]


def test_a_new_warehouse_in_the_same_place_goes_on_pushing(project, sqlite):
    push(project, KEYED, values((1, "a")))
    (project.root / "warehouse.duckdb").unlink()
    push(project, KEYED, values((2, "b")))
    assert sqlite.rows() == [(2, "b")]


@pytest.mark.parametrize("name", ["app.t", "app.T"])
def test_two_models_do_not_push_to_one_table(project, sqlite, name):
    project.model("a", f"-- @push: {name}\n" + values((1, "a")))
    assert "main.a pushes to this table too" in refusal(project, KEYLESS, values((2, "b")))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("t", "CONNECTION.TABLE"),
        ("ap.t", "Did you mean app?"),
        ("app._ondatra_pushes", "Choose another"),
        ("app.s.t", "no schemas"),
        ("app.a, app.b", "one table"),
    ],
)
def test_a_wrong_name_is_explained(project, sqlite, name, complaint):
    assert complaint in refusal(project, f"-- @push: {name}\n", "SELECT 1 AS v")


def test_verify_finds_what_another_client_changed_and_full_mends_it(project, app):
    push(project, KEYED, values((1, "a"), (2, "b")))
    assert Project(project.root).verify()["status"] == "ok"
    app.execute("UPDATE t SET name = 'A' WHERE id = 1")
    done = project.cli("verify")
    assert done.returncode == 1 and "app.t" in done.stdout and "1 missing, 1 extra" in done.stdout
    project.run(full=True)
    assert app.rows() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("directives", [KEYED, KEYLESS])
@pytest.mark.parametrize("damage", ["DELETE FROM t WHERE id < 3", "DELETE FROM t", "DROP TABLE t"])
def test_a_change_that_does_not_fit_the_target_leads_to_a_comparison(project, sqlite, directives, damage):
    push(project, directives, values((1, "a"), (2, "b"), (3, "c")))
    sqlite.execute(damage)
    push(project, directives, values((2, "b"), (3, "c")))
    assert sqlite.rows() == [(2, "b"), (3, "c")]


def test_a_dry_run_and_an_idle_tick_leave_the_target_alone(project, sqlite, an_hour_passes):
    project.model("t", KEYED + values((1, "a")))
    project.run(dry_run=True)
    assert not sqlite.path.exists()
    project.idle()
    sqlite.execute("DROP TABLE t")
    an_hour_passes()
    assert "push app.t is written" in project.run()["main.t"].reason
    assert sqlite.rows() == [(1, "a")]


def test_rows_in_the_table_of_an_empty_model_are_removed(project, sqlite, an_hour_passes):
    push(project, KEYED, values((1, "a")) + " WHERE false")
    sqlite.execute("INSERT INTO t VALUES (1, 'a')")
    an_hour_passes()
    project.run()
    assert sqlite.rows() == []


def test_nan_inside_a_list_or_a_struct_is_a_json_string(project, postgres):
    push(project, KEYLESS, "SELECT {a: ['nan', '-inf', '0.5']::DOUBLE[], b: 'NaN'} AS v")
    assert postgres.rows() == [({"a": ["NaN", "-Infinity", 0.5], "b": "NaN"},)]


def test_adopting_a_table_of_the_warehouse_does_not_adopt_the_target(project, sqlite):
    project.query("CREATE TABLE t AS SELECT 1 AS id")
    sqlite.execute("CREATE TABLE t (id INTEGER, name TEXT)", "INSERT INTO t VALUES (9, 'theirs')")
    project.model("t", KEYED + values((1, "a")))
    assert "no push created it" in project.run(adopt=("t",))["main.t"].reason
    assert (project.rows("t"), sqlite.rows()) == ([(1, "a")], [(9, "theirs")])
    project.run(adopt=("t",))
    assert sqlite.rows() == [(1, "a")]


@pytest.mark.parametrize("app", ["postgres", "mysql"], indirect=True)
def test_an_old_value_that_a_new_type_cannot_hold_is_explained(project, app):
    push(project, KEYLESS, "SELECT 1e300 AS v")
    reason = refusal(project, KEYLESS, "SELECT 9007199254740993 AS v")
    assert '"v" BIGINT' in reason and "empty the table" in reason
    app.execute("DELETE FROM t")
    project.run()
    assert app.rows() == [(2**53 + 1,)]
