"""A JSON feed whose lists are at first empty, and whose inner fields are at first null."""

import pytest

BLANK = '{"id":1,"items":[],"o":{"paid":null,"n":null,"tags":[{"a":null}],"note":"x"}}\n'
FULL = '{"id":2,"items":[{"q":1}],"o":{"paid":true,"n":3,"tags":[{"a":1.5}],"note":"y"}}\n'
KINDS = ["append", "merge\n-- @unique_key: id", "scd2\n-- @unique_key: id"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_with_no_values_takes_the_type_of_the_first_and_keeps_it(project, kind):
    project.model("t", f"-- @kind: {kind}\nFROM 'a.jsonl'")
    for content in (BLANK, BLANK + FULL, BLANK):
        project.write("a.jsonl", content)
        result = project.run()["main.t"]
        assert result.action != "failed", result.reason
    assert project.query("SELECT items, o FROM t ORDER BY id") == [
        ([], {"paid": None, "n": None, "tags": [{"a": None}], "note": "x"}),
        ([{"q": 1}], {"paid": True, "n": 3, "tags": [{"a": 1.5}], "note": "y"}),
    ]


def test_a_member_that_holds_text_is_not_retyped(project):
    project.model("t", "-- @kind: append\nFROM 'a.jsonl'")
    project.write("a.jsonl", '{"items":["1.50"]}\n')
    project.run()
    project.write("a.jsonl", '{"items":[1.5]}\n')
    assert "column items holds VARCHAR[]" in project.run()["main.t"].reason
    assert project.rows("t") == [(["1.50"],)]
