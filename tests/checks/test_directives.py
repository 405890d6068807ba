"""A directive that is mistyped is understood or refused, never passed over."""

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.directives import parse_directives


def parse(comment):
    return parse_directives([(3, comment)], "m.sql")


@pytest.mark.parametrize("comment", ["-- @kind: append", "--@KIND append", "-- @ kind: append"])
def test_a_directive_is_read_however_it_is_spaced(comment):
    assert parse(comment).kind == "append"


def test_prose_is_no_directive():
    assert parse("-- @ 10:30 the shop opens").kind == "table"


@pytest.mark.parametrize(
    ("comment", "cause"),
    [("-- @unique_key: []", "names no column"), ("-- @export: a.csv, a.json", "names several files")],
)
def test_a_value_that_would_be_misread_is_refused(comment, cause):
    with pytest.raises(OndatraError, match=f"^m.sql:3: .*{cause}"):
        parse(comment)
