"""Held rows are recognised when their source comes to be read otherwise, or else the run is refused."""

import random
from collections import Counter

import pytest

from tests.materializations.test_history_cases import KINDS, refusal

# Each spells the value number n, as a file may have it.
SPELLINGS = {
    "grouped": lambda n: f"1,20{n},000",
    "padded": lambda n: f" {n}  ",
    "uuid": lambda n: f"ABCDEF0{n}-0000-4000-8000-00000000000A",
    "cents": lambda n: f"{n}.50",
    "comma": lambda n: f"1.20{n},50" if n % 2 else f"{n},1250",
    "ledger": lambda n: f"({n}.10)" if n else "1,000.25",
    "day first": lambda n: f"2{n}/03/2024",
    "month first": lambda n: f"3/2{n}/2024 1:05 PM",
    "iso": lambda n: f"2024-03-2{n}T10:00:00",
    "widening": lambda n: f"{n}.25" if n % 3 == 0 else str(n),
}


def deliver(project, rows, header="id,v", **request):
    project.write("a.csv", "".join("\t".join(map(str, row)) + "\n" for row in [header.split(","), *rows]))
    return project.run(**request)["main.kept"]


def keep(project, kind, select="*"):
    project.model("kept", f"{KINDS[kind]}SELECT {select} FROM 'a.csv'")


def count(project):
    return project.query("SELECT count(*) FROM kept")[0][0]


def play(project, seed, ticks):
    """Compare a history with a model of it that sees only the text, whatever the column is typed as."""
    chance = random.Random(seed)
    kind, spell = list(KINDS)[seed % 4], list(SPELLINGS.values())[seed // 4 % len(SPELLINGS)]
    header = chance.choice(["id,v", "v,id"])  # the second makes the spelled column the key
    above = chance.choice(["", "table", "view"])
    project.model("kept", KINDS[kind] + ("SELECT id, v AS w FROM above" if above else "FROM 'a.csv'"))
    if above:
        project.model("above", f"-- @kind: {above}\nFROM 'a.csv'")
    rows, held, keys, current, versions = [], Counter(), set(), set(), 0
    for tick in range(ticks):
        if tick and chance.random() < 0.15:
            project.write(
                "config/a.sql", f"SET default_null_order = 'nulls_{chance.choice(['first', 'last'])}'"
            )
        else:
            rows = [row for row in rows if chance.random() < (0.4 if row[1] == "n/a" else 0.8)]
            rows += [(chance.randrange(4), spell(chance.randrange(5))) for _ in range(chance.randrange(1, 3))]
            rows += [(chance.randrange(4), "n/a")] * (chance.random() < 0.4)
        place = header.split(",").index("id")
        if kind != "append":
            rows = list({row[place]: row for row in rows}.values())
        result = deliver(project, rows, header, full=chance.random() < 0.1)
        assert result.action != "failed", result.reason
        held |= Counter(rows)
        keys |= {row[place] for row in rows}
        versions, current = versions + len(set(rows) - current), set(rows)
        expected = {"append": held.total(), "scd2": versions}.get(kind, len(keys))
        assert count(project) == expected, (kind, header, rows, project.rows("kept"))


@pytest.mark.parametrize("seed", range(0, 40, 3))
def test_rows_and_versions_follow_a_simple_model(project, seed):
    play(project, seed, 7)


@pytest.mark.parametrize("kind", ["append", "scd2"])
@pytest.mark.parametrize(
    ("first", "late", "respelled"),
    [
        ("1,200,000", "n/a", "1,200,000"),
        (" 12 ", "n/a", " 12 "),
        ("ABCDEF00-0000-4000-8000-00000000000A", "n/a", "ABCDEF00-0000-4000-8000-00000000000A"),
        ("1.200", "1.250,5", 1200),
        ("F", "M", "F"),
    ],
)
def test_only_the_new_row_is_new(project, kind, first, late, respelled):
    keep(project, kind)
    deliver(project, [(1, first), (2, first)])
    assert deliver(project, [(1, first), (2, first), (3, late)]).inserted == 1
    assert project.query("SELECT id, v FROM kept WHERE id < 3 ORDER BY id") == [
        (1, respelled),
        (2, respelled),
    ]
    deliver(project, [(1, first), (2, first)])
    assert count(project) == 3


def test_a_value_that_really_changes_with_the_reading_is_a_version(project):
    keep(project, "scd2", "id, v, TRY_CAST(w AS DOUBLE) AS w, id * 2 AS twice")
    deliver(project, [(1, "1,200,000", 1), (2, "7", 2), (3, "8", 3), (4, "9", 4)], "id,v,w")
    deliver(project, [(1, "1,200,000", 1), (2, "007", 2), (3, "n/a", 3), (4, "9", "n/a")], "id,v,w")
    assert project.query("SELECT id FROM kept WHERE NOT is_current ORDER BY id") == [(2,), (3,), (4,)]


def test_codes_that_come_after_whole_numbers_stay_apart(project):
    keep(project, "merge")
    for code in ("1", "A", "1.0", "1.1", "1.10", "01"):
        deliver(project, [(code, 0), ("B", 0)][: 1 if code == "1" else 2])
    assert count(project) == 7


def test_a_json_field_that_gains_an_object_keeps_its_strings(project):
    project.model("kept", KINDS["append"] + "FROM 'a.jsonl'")
    for size, late in enumerate(["", '{"id":2,"v":{"a":1}}\n', '{"id":3,"v":"b"}\n'], 1):
        project.write("a.jsonl", '{"id":1,"v":"1.50"}\n' + late)
        assert (project.run()["main.kept"].inserted, count(project)) == (1, size)


@pytest.mark.parametrize("above", [KINDS["merge"] + "SELECT *", "SELECT id, v::VARCHAR AS v"])
def test_a_column_that_stays_text_further_up_is_recognised_too(project, above):
    project.model("above", f"{above} FROM 'a.csv'")
    project.model("kept", KINDS["append"] + "FROM above")
    for size, late in ((1, []), (2, [(2, "n/a")]), (2, []), (2, [(2, "n/a")])):
        result = deliver(project, [(1, "1,200,000"), *late])
        assert (result.action, count(project)) in [("incremental", size), ("rebuild", size)], result.reason


@pytest.mark.parametrize(("kind", "header"), [("append", "id,v"), ("scd2", "id,v"), ("merge", "v,id")])
@pytest.mark.parametrize(
    ("both", "one", "other"), [("01/02/2024", "13/02/2024", "02/14/2024"), ("1,200", "1,200,000", "3,5")]
)
def test_a_row_is_known_under_another_convention(project, kind, header, both, one, other):
    keep(project, kind)
    deliver(project, [(1, both), (2, one)], header)
    assert (deliver(project, [(1, both), (3, other)], header).action, count(project)) == ("incremental", 3)


def test_a_column_may_come_with_the_change(project):
    keep(project, "append")
    deliver(project, [(1, "1,200,000")])
    deliver(project, [(1, "1,200,000", "x"), (2, "n/a", "y")], "id,v,w")
    assert project.rows("kept") == [(1, "1,200,000", "x"), (2, "n/a", "y")]


@pytest.mark.parametrize("kind", ["append", "scd2"])
@pytest.mark.parametrize(
    "select", ["id, '#' || v AS v", "id, TRY_CAST(v AS BIGINT)", "id, md5(t::VARCHAR) AS h"]
)
def test_values_that_are_computed_from_it_cannot_be_proved_the_same(project, kind, select):
    project.model("kept", f"{KINDS[kind]}SELECT {select} FROM (SELECT *, v AS t FROM 'a.csv')")
    deliver(project, [(1, "1,200,000")])
    before = project.rows("kept")
    for _ in range(2):
        assert "column v is read otherwise" in refusal(deliver(project, [(1, "1,200,000"), (2, "n/a")]))
    assert project.rows("kept") == before
    assert deliver(project, [(1, "1,200,000"), (2, "5")]).inserted == 1


def test_a_format_that_only_the_reader_knows_cannot_be_proved_either(project):
    project.model("kept", KINDS["scd2"] + "FROM read_csv('a.csv', dateformat = 'day %j of %Y')")
    deliver(project, [(1, "day 005 of 2024")])
    assert "hold them twice" in refusal(deliver(project, [(1, "day 005 of 2024"), (2, "n/a")]))


def test_a_setting_that_changes_values_is_an_edit(project):
    keep(project, "append", "id, to_timestamp(v)::DATE AS day")
    project.write("config/a.sql", "SET TimeZone = 'UTC'")
    deliver(project, [(1, 0)])
    project.write("config/a.sql", "SET TimeZone = 'America/Lima'")
    assert "@unique_key" in refusal(deliver(project, [(1, 0)]))


@pytest.mark.parametrize("kind", ["append", "scd2"])
def test_the_rounding_of_a_float_sum_is_no_change_but_a_cent_is(project, kind):
    project.model("sums", "SELECT id, sum(v) AS total, max(v) AS top FROM 'a.csv' GROUP BY id")
    project.model("kept", KINDS[kind] + "FROM sums")
    rows = [(1, 0.1), (1, 0.2), (1, 0.3), (2, 1e8)]
    deliver(project, rows)
    sums = project.rows("sums")
    deliver(project, rows[::-1], full=True)
    assert (project.rows("sums") != sums, count(project)) == (True, 2)
    deliver(project, [*rows[::-1], (2, 0.01)], full=True)
    assert count(project) == 3


def fetch(project, row, kind="scd2"):
    head = KINDS[kind].replace("--", "#") + "from datetime import datetime\nnan = float('nan')\n"
    project.write("models/kept.py", f"{head}def fetch(state):\n yield {row}")
    result = project.run()["main.kept"]
    assert result.action != "failed", result.reason
    return result


def test_the_order_of_keys_in_a_dict_is_no_version(project):
    fetch(project, "{'id': 1, 'v': {'x': 1, 'y': [{'a': 1, 'b': 2}]}}")
    assert fetch(project, "{'id': 1, 'v': {'y': [{'b': 2, 'a': 1}], 'x': 1}}").inserted == 0
    assert fetch(project, "{'id': 1, 'v': {'y': [{'b': 1, 'a': 2}], 'x': 1}}").inserted == 2


@pytest.mark.parametrize("value", ["nan", "datetime(2024, 1, 2, 3)", "1e-7", "5"])
def test_a_python_value_is_the_same_among_others_of_any_type(project, value):
    project.model("after", KINDS["append"] + "SELECT v FROM kept WHERE id = 1 AND v::TEXT <> 'nan'")
    for number, other in enumerate(["None", "'a'", "None", "[1]", "'a'"]):
        fetch(project, f"[{{'id': 1, 'v': {value}}}, {{'id': {number + 2}, 'v': {other}}}]")
        assert project.query("SELECT count(*) FROM kept WHERE id = 1") == [(1,)], other
        assert len(project.rows("after")) == (value != "nan"), other
    assert value != "nan" or project.query("SELECT v FROM kept WHERE id = 1") == [(None,)]


def as_first_stored(project, update):
    """Leave the table as the first release did, whose memory had no types or conventions."""
    forgotten = """'{"memory": {"types": null, "conventions": null, "notations": null}}'"""
    project.query(f"{update}; UPDATE _ondatra.state SET state = json_merge_patch(state, {forgotten})")


def test_what_the_first_release_stored_from_python_gains_no_version(project):
    rows = "[{'id': 1, 'v': nan, 'j': {'x': 1, 'y': 2}}, {'id': 2, 'v': 'NaN'}]"
    fetch(project, rows)
    as_first_stored(project, """UPDATE kept SET v = 'NaN', j = '{"y":2,"x":1}' WHERE id = 1""")
    assert fetch(project, rows).inserted == 0
    assert project.query("SELECT id, v FROM kept ORDER BY id") == [(1, None), (2, "NaN")]


def test_dates_that_the_first_release_stored_as_text_are_not_doubled(project):
    keep(project, "append")
    project.model("tagged", KINDS["append"] + "SELECT '#' || v AS tag FROM 'a.csv'")
    deliver(project, [(1, "31 Jan 2024")])
    as_first_stored(project, "ALTER TABLE kept ALTER v TYPE TEXT USING '31 Jan 2024'")
    project.query("UPDATE tagged SET tag = '#31 Jan 2024'")
    assert (project.actions()["main.tagged"], project.rows("kept")) == ("failed", [(1, "2024-01-31")])


def test_a_merge_replaces_a_whole_row_and_does_not_compare_what_is_left_out(project):
    fetch(project, "[{'id': 1, 'a': 1, 'b': 1}, {'id': 2, 'a': 1, 'b': 1}]", "merge")
    fetch(project, "[{'id': 1, 'a': 1}, {'id': 2, 'a': 2}]", "merge")
    assert project.rows("kept") == [(1, 1, 1), (2, 2, None)]


def test_a_table_restored_without_its_cursor_is_refused(project):
    source = "# @kind: append\ndef fetch(state):\n state['n'] = state.get('n', 0) + 1\n yield dict(state)"
    project.write("models/kept.py", source)
    project.run()
    project.query("CREATE TABLE backup AS FROM kept; CREATE TABLE backup_state AS FROM _ondatra.state")
    project.run()
    project.query("DROP TABLE kept")
    assert "_ondatra.state" in refusal(project.run()["main.kept"])
    project.query("CREATE TABLE kept AS FROM backup")
    assert "cursor is newer" in refusal(project.run()["main.kept"])
    project.query("DELETE FROM _ondatra.state; INSERT INTO _ondatra.state FROM backup_state")
    project.run()
    assert project.rows("kept") == [(1,), (2,)]
