"""Rows that DuckDB's own hash() confuses still count as a change."""

import pytest


def test_long_ids_that_hash_alike_are_told_apart(project):
    project.model("b", "FROM a")
    pair = project.query(
        "SELECT min(s), max(s) FROM (SELECT lpad(a::TEXT, 8, '0') || lpad(b::TEXT, 8, '0') AS s "
        "FROM range(300) x(a), range(300) y(b)) GROUP BY hash(s) ORDER BY count(*) DESC LIMIT 1"
    )[0]
    for value in pair:
        project.model("a", f"SELECT '{value}' AS v")
        project.run()
        assert project.rows("b") == [(value,)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("-0.01::DECIMAL(38,2)", "0::DECIMAL(38,2)"),
        ("-1::HUGEINT", "0::HUGEINT"),
        ("[]::INT[]", "[NULL]::INT[]"),
        ("INTERVAL 1 MONTH", "INTERVAL 30 DAY"),
        ("[0.0::DOUBLE]", "['-0.0'::DOUBLE]"),
        ("0.0::DOUBLE", "'-0.0'::DOUBLE"),
        ("'a' COLLATE nocase", "'A' COLLATE nocase"),
        ("union_value(a := 1)::UNION(a INT, b INT)", "union_value(b := 1)::UNION(a INT, b INT)"),
    ],
)
def test_values_that_hash_alike_are_told_apart(project, first, second):
    project.model("b", "SELECT v::VARCHAR || to_json(v) AS v FROM a")
    for value in (first, second):
        project.model("a", f"SELECT {value} AS v")
        project.run()
        assert project.rows("b") == project.query(f"SELECT ({value})::VARCHAR || to_json({value})")
