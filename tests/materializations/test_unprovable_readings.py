"""However a change of reading reaches a history, its rows are recognised or the run is refused."""

import pytest

from tests.materializations.test_changes_of_reading import count, deliver, keep
from tests.materializations.test_history_cases import KINDS, refusal

ROUTES = {
    "view": ("CREATE VIEW d AS SELECT id, '#' || v AS tag FROM raw", "FROM d"),
    "renaming view": ("CREATE VIEW d(id, w) AS FROM raw", "SELECT id, '#' || w AS tag FROM d"),
    "table macro": ("CREATE MACRO d() AS TABLE SELECT id, '#' || v AS tag FROM raw", "FROM d()"),
    "parameter": ("CREATE MACRO d(x) AS TABLE SELECT '#' || x AS tag", "SELECT id, tag FROM raw, d(v)"),
    "macro": (
        "CREATE MACRO d(n) AS (SELECT '#' || v FROM raw WHERE id = n)",
        "SELECT n, d(n) AS tag FROM (SELECT id AS n FROM raw)",
    ),
    "union": ("", "SELECT 0 AS id, '' AS tag UNION ALL SELECT id, '#' || v FROM raw"),
    "whole row": ("", "SELECT id, to_json(t) AS tag FROM raw AS t"),
    "columns": ("", "SELECT id, v FROM (SELECT '#' || COLUMNS(*) FROM raw)"),
    "unnest": ("", "SELECT id, unnest AS tag FROM raw, unnest(['#' || v])"),
    "unpivot": ("", "SELECT id, '#' || value AS tag FROM (UNPIVOT raw ON v)"),
}


def test_a_computed_column_is_followed_by_every_route(project):
    project.model("raw", "FROM 'a.csv'")
    for number, (config, query) in enumerate(ROUTES.values()):
        name = f"d{number}"
        project.write(f"config/{name}.sql", config.replace(" d", f" {name}"))
        project.model(f"m{number}", KINDS["append"] + query.replace(" d", f" {name}"))

    def refused(rows):
        project.write("a.csv", "id\tv\n" + rows)
        reasons = [result.reason for result in map(project.run().get, map("main.m{}".format, range(10)))]
        return [route for route, reason in zip(ROUTES, reasons, strict=True) if "hold them twice" in reason]

    assert refused("1\t1,200,000\n") == []
    assert refused("1\t1,200,000\n2\tn/a\n") == list(ROUTES)
    assert refused("1\t1,200,000\n2\t5\n") == []
    assert [len(project.rows(f"m{number}")) for number in range(10)] == [2] * 5 + [3] + [2] * 4


def test_a_view_does_not_make_an_ordinary_delivery_doubtful(project):
    project.write("config/a.sql", ROUTES["view"][0])
    project.model("raw", "FROM 'a.csv'")
    project.model("kept", KINDS["append"] + "FROM d")
    for size, row in enumerate([(1, "1,200,000"), (2, "n/a"), (3, "0.5")], 1):
        assert (deliver(project, [row]).inserted, count(project)) == (1, size)


@pytest.mark.parametrize("kind", ["append", "scd2"])
@pytest.mark.parametrize(("first", "late"), [('"a b"', '"Heroes" live'), (r'"a\b"', r'"say \"hi\" now"')])
def test_a_line_that_changes_the_quoting_of_its_file_doubles_no_row(project, kind, first, late):
    keep(project, kind)
    deliver(project, [(1, first), ('"2"', "c")])
    deliver(project, [(1, first), ('"2"', "c"), (3, late)])
    assert count(project) == 3
    deliver(project, [(1, first), ('"2"', "c")])
    assert count(project) == 3


def test_a_delivery_with_none_of_the_columns_is_refused_until_it_is_accepted(project):
    keep(project, "append")
    deliver(project, [(1, "x")])
    assert "none of the columns" in refusal(deliver(project, [(1, "x")], "no,w"))
    for condition in ("false", "true"):
        project.model("kept", f"{KINDS['append']}FROM 'a.csv' WHERE {condition}")
        project.run()
    assert count(project) == 2


def test_a_field_a_namesake_and_a_wider_number_are_followed_too(project):
    queries = [
        "SELECT '#' || o.t AS tag FROM 'a.jsonl'",
        "SELECT '#' || z AS tag FROM (SELECT o.t AS z FROM 'a.jsonl')",
        "SELECT '#' || o['t'] AS tag FROM 'a.jsonl'",
        "SELECT '#' || a.t AS tag FROM 'a.jsonl' AS a, 'b.csv' AS b",
        "SELECT n // 2 AS half FROM 'a.jsonl'",
    ]
    for number, query in enumerate(queries):
        project.model(f"m{number}", KINDS["append"] + query)
    project.model("kept", KINDS["append"] + "SELECT o.t, n * 2 AS twice FROM 'a.jsonl'")
    project.write("b.csv", "t\nx\n")
    project.write("a.jsonl", '{"n": 5, "t": "2024-01-01T10:00:00", "o": {"t": "2024-01-01T10:00:00"}}\n')
    project.run()
    project.append("a.jsonl", '{"n": 0.5, "t": "x", "o": {"t": "x"}}\n')
    results = project.run()
    assert ["hold them twice" in results[f"main.m{number}"].reason for number in range(5)] == [True] * 5
    assert count(project) == 2
