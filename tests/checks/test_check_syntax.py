import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.check_syntax import parse_check
from ondatra_sched.pipeline.models.directives import Check


def parse(text):
    return parse_check(Check(text, 3, True), "models/m.sql")


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        ('UNIQUE (a, "b, ""c""");  -- why', "columns", ("a", 'b, "c"')),
        ("accepted_values(s, 'it''s, -- ok', open, -1, NULL)", "values", ("it's, -- ok", "open", "-1")),
        ("accepted_values(s, ['a', 'b'])  # why", "values", ("a", "b")),
        ("references(c, RAW.Customers.id)", "model", "raw.customers"),
        ("references(c, customers.id)", "model", "main.customers"),
        ("row_count>=1_000", "bounds", ((">=", 1000),)),
        ("row_count BETWEEN 1 AND 5", "bounds", ((">=", 1), ("<=", 5))),
        ("contains(email, ';') -- it's wrong", "condition", "contains(email, ';')"),
        ("a = $$it's ($$ /* ) */", "condition", "a = $$it's ($$"),
        ("accepted_values(é, in-progress, n/a, très bien)", "values", ("in-progress", "n/a", "très bien")),
        ("unique(a) # it's why", "columns", ("a",)),
        ("unique_visits > 0", "condition", "unique_visits > 0"),
        ("(is_unique(a))", "condition", "(is_unique(a))"),
    ],
)
def test_reads(text, field, expected):
    assert getattr(parse(text), field) == expected


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("uniqe(id)", "Did you mean unique?"),
        ("notnull(id)", "Did you mean not_null?"),
        ("unique", "unique(COLUMN, ...)"),
        ("unique()", "unique(COLUMN, ...)"),
        ("unique(lower(a))", "unique(COLUMN, ...)"),
        ("accepted_values(a)", "accepted_values(COLUMN"),
        ("references(a, customers)", "references(COLUMN"),
        ("row_count > many", "row_count >= 1"),
        ("a > 0) OR (true", "brackets"),
        ("a = 'b", "quotes"),
        ("true; SELECT 1", "one check"),
        ("COLUMNS(*) > 0", "Name the columns"),
    ],
)
def test_refuses(text, hint):
    with pytest.raises(OndatraError, match=r"^models/m\.sql:3: ") as refused:
        parse(text)
    assert hint in refused.value.hint
