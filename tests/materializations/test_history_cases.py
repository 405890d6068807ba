"""What keeps history must not drop or double it, whatever happens to its source or its SQL."""

from decimal import Decimal

import pytest

KINDS = {
    "append": "-- @kind: append\n",
    "keyed append": "-- @kind: append\n-- @unique_key: id\n",
    "merge": "-- @kind: merge\n-- @unique_key: id\n",
    "scd2": "-- @kind: scd2\n-- @unique_key: id\n",
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def tick(project, kind, rows, columns="id, v", select="*", **request):
    """Runs the model `kept` over a source of these rows."""
    project.model("src", f"FROM (VALUES {rows}) AS t({columns})")
    project.model("kept", f"{KINDS.get(kind, kind)}SELECT {select} FROM src")
    return project.run(**request)["main.kept"]


def held(project, columns="id, v"):
    return project.rows(f"(SELECT {columns} FROM kept)")


def refusal(result):
    assert result.action == "failed", result.reason
    return result.reason


@pytest.mark.parametrize("kind", ["keyed append", "merge", "scd2"])
@pytest.mark.parametrize(
    ("rows", "shown"),
    [("(NULL, 'c'), (2, 'b')", "id = NULL, v = c"), ("(1, 'a'), (1, 'b')", "id = 1, (rows) = 2")],
)
def test_a_null_or_repeated_key_is_refused_from_the_first_run_on(project, kind, rows, shown):
    assert shown in refusal(tick(project, kind, rows))
    assert project.query("FROM duckdb_tables() WHERE schema_name = 'main' AND table_name = 'kept'") == []
    tick(project, kind, "(1, 'a')")
    assert shown in refusal(tick(project, kind, rows))
    assert held(project) == [(1, "a")]


def test_append_takes_a_late_row_and_doubles_nothing(project):
    rows = "(1, DATE '2024-03-02'), (1, DATE '2024-03-02')"
    tick(project, "append", rows)
    tick(project, "append", rows, full=True)
    late = tick(project, "append", f"{rows}, (2, DATE '2020-01-01')")
    assert (late.action, late.inserted, late.deleted) == ("incremental", 1, 0)
    assert held(project, "id") == [(1,), (1,), (2,)]


def test_scd2_gives_a_key_that_returns_a_second_version(project):
    for rows in ("(1, 'a'), (2, 'b')", "(2, 'b')", "(1, 'a'), (2, 'b')"):
        tick(project, "scd2", rows)
    assert held(project, "id, is_current, valid_to > valid_from") == [
        (1, False, True),
        (1, True, None),
        (2, True, None),
    ]


def test_scd2_is_held_while_its_source_is_empty(project):
    project.model("kept", KINDS["scd2"] + "FROM src")
    reasons = []
    for count in (100, 0, 100):
        project.model("src", f"SELECT range AS id FROM range({count})")
        reasons.append(project.run()["main.kept"].reason)
        assert held(project, "count(*), bool_and(is_current)") == [(100, True)]
    assert "empty" in reasons[1]


@every_kind
def test_an_edit_or_full_keeps_the_stored_rows_and_reset_does_not(project, kind):
    tick(project, kind, "(1, 'a')")
    tick(project, kind, "(2, 'b')")
    assert tick(project, kind, "(2, 'b')", select="id + 0 AS id, v", full=True).action == "incremental"
    assert held(project) == [(1, "a"), (2, "b")]
    tick(project, kind, "(2, 'b')", reset=("kept",))
    assert held(project) == [(2, "b")]


@every_kind
def test_columns_are_added_widened_and_kept(project, kind):
    tick(project, kind, "(1, 5::BIGINT)")
    added = tick(project, kind, "(1, 5::BIGINT, 'x')", "id, v, w")
    assert "column w added" in added.warnings[0]
    assert held(project, "id, v, w") == [(1, 5, "x")]
    widened = tick(project, kind, "(1, 5, 'x'), (2, 2.75, 'y')", "id, v, w")
    assert "column v widened from BIGINT" in widened.warnings[0]
    vanished = tick(project, kind, "(1, 5), (2, 2.75), (3, 1)")
    assert "column w is no longer" in vanished.warnings[0]
    assert held(project, "id, v, w") == [(1, 5, "x"), (2, Decimal("2.75"), "y"), (3, 1, None)]
    tick(project, kind, "(1, 5, 'x'), (2, 2.75, 'y'), (3, 1, 'z')", "id, v, w")
    assert held(project, "id, w") == [(1, "x"), (2, "y"), (3, "z")]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("1::INT", "2::TINYINT", "INTEGER"),
        ("-1::BIGINT", "18446744073709551615::UBIGINT", "HUGEINT"),
        ("16777217::BIGINT", "0.5::FLOAT", "DOUBLE"),
        ("1.25::DECIMAL(38,2)", "0.125::DECIMAL(38,10)", "DECIMAL(38,10)"),
        ("9007199254740993", "2::DOUBLE", "BIGINT"),
        ("DATE '2024-01-01'", "TIMESTAMP '2024-01-01 10:00:00'", "TIMESTAMP"),
        ("123", "'00123'", "VARCHAR"),
        ("'a'::ENUM('a')", "'b'::ENUM('b')", "VARCHAR"),
        ("NULL", "DATE '2024-01-01'", "DATE"),
        ("DATE '2024-01-01'", "NULL::VARCHAR", "DATE"),
        ("[1]", "[0.5::DOUBLE]", "DOUBLE[]"),
        ("{a: 1}", "{a: 2::BIGINT, b: 'x'}", "STRUCT(a BIGINT, b VARCHAR)"),
    ],
)
def test_a_type_widens_to_hold_both(project, old, new, kind):
    tick(project, "merge", f"(1, {old})")
    assert tick(project, "merge", f"(2, {new})").action == "incremental"
    expected = project.query(f"VALUES (1, ({old})::{kind}, '{kind}'), (2, ({new})::{kind}, '{kind}')")
    assert held(project, "id, v, typeof(v)") == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("9007199254740993", "0.5::DOUBLE"),
        ("[9007199254740993]", "[0.5::DOUBLE]"),
        ("1.5::DOUBLE", "'1.50'"),
        ("DATE '2024-01-01'", "5"),
        ("TIMESTAMP '2024-01-01'", "TIMESTAMPTZ '2024-01-01'"),
        ("[1]", "{a: 1}"),
    ],
)
def test_a_lossy_change_is_refused(project, old, new):
    tick(project, "merge", f"(1, {old})")
    before = held(project, "*, typeof(v)")
    assert "column v holds" in refusal(tick(project, "merge", f"(2, {new}, 0)", "id, v, w"))
    assert held(project, "*, typeof(v)") == before


def test_a_new_column_is_filled_in_for_each_copy_of_a_row(project):
    tick(project, "append", "(0, 0), (1, 1), (1, 1)", "rowid, v")
    tick(project, "append", "(1, 1, ['x']), (1, 1, ['y']), (1, 1, ['z'])", "rowid, v, w")
    assert held(project, "*") == [(0, 0, None), (1, 1, ["x"]), (1, 1, ["y"]), (1, 1, ["z"])]


def test_a_new_column_is_not_filled_in_for_a_version_that_ends(project):
    tick(project, "scd2", "(1, 'a'), (2, 'b')")
    tick(project, "scd2", "(1, 'a', [1]), (2, 'c', [2])", "id, v, w")
    assert held(project, "v, w, is_current") == [("a", [1], True), ("b", None, False), ("c", [2], True)]


def test_an_edit_that_changes_held_values_needs_a_key(project):
    tick(project, "append", "(1, 'a')")
    assert "@unique_key" in refusal(tick(project, "append", "(1, 'a')", select="id, upper(v) AS v"))
    assert tick(project, "keyed append", "(1, 'a')", select="id, upper(v) AS v").action == "incremental"
    assert held(project) == [(1, "a")]


def test_append_moves_to_other_rows_by_way_of_none(project):
    for query in ("SELECT 1 AS id", "SELECT 2 AS id WHERE false", "SELECT 2 AS id"):
        project.model("kept", KINDS["append"] + query)
        project.run()
    assert held(project, "id") == [(1,), (2,)]


def test_a_key_on_a_new_column_is_filled_in_first(project):
    tick(project, "append", "('old'), ('a')", "v")
    tick(project, "merge", "(1, 'a'), (2, 'b')")
    assert held(project) == [(1, "a"), (2, "b"), (None, "old")]


def test_a_volatile_append_needs_a_key(project):
    assert "@unique_key" in refusal(tick(project, "append", "(1, 'a')", select="*, random() AS r"))
    for _ in range(2):
        tick(project, "keyed append", "(1, 'a')", select="*, random() AS r")
    assert held(project) == [(1, "a")]


@pytest.mark.parametrize("other", ["", "-- @kind: view\n"])
def test_history_does_not_become_a_table_or_view(project, other):
    tick(project, "append", "(1, 'a')")
    assert "--reset" in refusal(tick(project, other, "(2, 'b')"))
    assert held(project) == [(1, "a")]


def test_a_dropped_table_waits_for_reset(project):
    tick(project, "merge", "(1, 'a')")
    project.query("DROP TABLE kept")
    assert "--reset" in refusal(tick(project, "merge", "(1, 'a')"))
    tick(project, "merge", "(1, 'a')", reset=("kept",))
    assert held(project) == [(1, "a")]


def test_changes_of_kind_keep_each_row_once(project):
    rows = []
    for number, kind in enumerate(["", "append", "merge", "scd2", "keyed append", "scd2", "merge"]):
        rows.append((number, "a"))
        assert tick(project, kind, ", ".join(map(str, rows))).action != "failed"
        assert held(project) == rows


@pytest.mark.parametrize("kind", ["merge", "scd2"])
def test_a_change_of_kind_that_would_drop_rows_is_refused(project, kind):
    tick(project, "append", "(1, 'a'), (1, 'b')")
    assert "the table repeats 1 key" in refusal(tick(project, kind, "(1, 'c')"))
    assert held(project, "*") == [(1, "a"), (1, "b")]


def test_a_delete_by_another_client_stands_unless_the_source_has_the_row(project):
    project.model("total", "SELECT sum(id) AS total FROM kept")
    tick(project, "append", "(1, 'a')")
    tick(project, "append", "(2, 'b')")
    project.query("DELETE FROM kept")
    project.run()
    assert held(project) == [(2, "b")]
    assert project.rows("total") == [(2,)]


def test_odd_names_and_values_stay_themselves(project):
    kind, columns = '-- @kind: merge\n-- @unique_key: "A ""k"", ey"\n', '"a ""k"", ey", b'
    tick(project, kind, "('it''s', INTERVAL 1 MONTH)", columns)
    tick(project, kind, "('it''s', INTERVAL 30 DAY)", columns)
    assert held(project, "b::VARCHAR") == [("30 days",)]


def test_a_misspelt_key_or_a_reserved_name_is_explained(project):
    assert "Did you mean idd?" in refusal(tick(project, "merge", "(1, 'a')", "idd, v"))
    assert "Valid_To" in refusal(tick(project, "scd2", "(1, 'a')", "id, Valid_To"))


def test_the_word_that_made_a_column_of_numbers_text_is_shown(project):
    tick(project, "append", "(1, 1.5::DOUBLE)")
    assert "'n/a' is no DOUBLE" in refusal(tick(project, "append", "(1, '1.50'), (2, 'n/a')"))
