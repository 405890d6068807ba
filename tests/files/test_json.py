"""JSON and JSON Lines keep every key and every digit."""

import gzip
import json
from decimal import Decimal

import pytest

from ondatra_sched.sources.formats.json import profile

FIVES = '{"v": 5, "s": {"x": 1}}\n' * 30_000


@pytest.fixture
def read(source):
    return lambda content, options="": source.read(content, options, name="a.json")


@pytest.mark.parametrize(
    "content",
    [
        '{"id":1,"v":"a"}\n{"v":"b","id":2}',
        '\ufeff{"id":1,"v":"a"}\r\n  \r\n{"id":2,"v":"b"}\r\n',
        '[{"id":1,"v":"a"},\n{"id":2,"v":"b"}]',
        '{\n"id":1,\n"v":"a"\n}\n{\n"id":2,\n"v":"b"\n}',
    ],
)
def test_each_way_to_lay_out_records(read, content):
    assert read(content) == [(1, "a"), (2, "b")]


def test_a_clean_file_has_the_names_types_and_rows_that_duckdb_gives(read, project):
    first = {
        "n": 1,
        "N": 2,
        "x": 0.30000000000000004,
        "ok": True,
        "text": "007",
        "day": "2024-01-31",
        "at": "2024-01-31T10:00:00",
        "zoned": "2024-01-31T10:00:00Z",
        "clock": "10:00:00",
        "a/b~": -1,
        "id": "550e8400-e29b-41d4-a716-446655440000",
        "tags": ["a"],
        "grid": [[1], [2.5]],
        "either": [1],
        "user": {"since": "2020-01-01", "orders": [{"n": 1, "it's": 1.5}]},
    }
    read(json.dumps(first) + '\n{"n": 2, "user": {}, "tags": [], "either": {"a": 1}}\n{"user": null}\n')
    alone = f"FROM '{project.root / 'a.json'}'"
    assert project.query("DESCRIBE t") == project.query(f"DESCRIBE {alone}")
    assert project.query("SELECT t::VARCHAR FROM t") == project.query(f"SELECT t::VARCHAR FROM ({alone}) t")


@pytest.mark.parametrize(
    ("late", "row"),
    [
        ('{"v": 2.75}', (2.75, None)),
        ('{"v": "00123"}', ("00123", None)),
        ('{"v": 1234567890123456.78}', (Decimal("1234567890123456.78"), None)),
        ('{"v": 12345678901234567890123}', (12345678901234567890123, None)),
        ('{"s": {"x": 2.75, "y": "new"}}', (None, {"x": 2.75, "y": "new"})),
        ('{"s": {"x": 0.12345678901234567891}}', (None, {"x": Decimal("0.12345678901234567891")})),
        ('{"w": "1,1234567890123456.78,\\""}', (None, None, '1,1234567890123456.78,"')),
    ],
)
def test_a_late_value_or_key_is_kept(read, late, row):
    assert read(FIVES + late)[-1] == row


def test_an_object_with_ever_new_keys_is_a_map(read, source):
    rows = read("".join(json.dumps({"m": {f"k{n}": n}}) + "\n" for n in range(300)) + '{"m": {"k": 0.5}}')
    assert source.columns == {"m": "MAP(VARCHAR, DOUBLE)"}
    assert rows[-2:] == [({"k299": 299},), ({"k": 0.5},)]


def test_empty_objects_hide_nothing(read):
    rows = read('{"a":{},"b":{},"c":"{},"}\n{}\n{"a":[1],"b":{"<key>":[{"z":1},{}]}}')
    assert rows[0] == ("{}", {"<key>": None}, "{},")
    assert rows[2] == ("[1]", {"<key>": [{"z": 1}, {"z": None}]}, None)


def test_values_that_are_not_records(read):
    assert read("[1, 2.5]") == [(1,), (2.5,)]
    assert read("[1, [2]]") == [("1",), ("[2]",)]
    assert read('{"a":1}\n5', ", records = false") == [('{"a":1}',), ("5",)]
    assert read("[]") == []


@pytest.mark.parametrize(
    ("content", "where"),
    [
        ('{"a":1}\n{"a":2}\n{"a":', "line 3"),
        ('{"a":1}\n\n\n{"a":x}\n{"a":3}\n', "line 4"),
        ('{"a":1}\n{"a":1,"a":2}\n', "line 2"),
        ('[{"a":1},\n{"a":x}]', "record 2"),
        (b'{"a":1}\n{"a":"caf\xe9"}\n', "line 2"),
        ('{"a":"x"}\n{"d":"01-02-24"}\n', "line 2"),
        ('{"a":' * 50 + "1" + "}" * 50, "maximum_depth"),
        ('{"a":1}\n"done"\n{"a":2}\n', "line 2"),
        ("", "empty"),
    ],
)
def test_a_damaged_file_is_named_and_the_old_table_stays(read, source, content, where):
    read('{"a":0}')
    message = source.refusal(content, name="a.json")
    assert "a.json" in message
    assert where in message
    assert source.rows == [(0,)]


def test_an_option_that_the_user_wrote_wins(read, source):
    assert read('{"a":"7","b":1}', ", columns = {a: 'INTEGER'}") == [(7,)]
    assert read('{"a":{"b":1}}', ", maximum_depth = 1") == [('{"b":1}',)]
    assert (2,) in read('{"a":1}\n{"a\n{"a":2}\n', ", ignore_errors = true, format = 'newline_delimited'")
    assert str(read('{"a":"01/02/24"}', ", dateformat = '%d/%m/%y'")[0][0]) == "2024-02-01"


def test_the_files_of_a_glob_are_matched_by_key(source):
    files = {"d/1.json": '[{"a":1}]', "d/2.json.gz": gzip.compress(b'{"b":"x","a":0.5}\n'), "d/3.json": ""}
    source.load(files, "SELECT *, filename[3] AS file FROM read_json('d/*')")
    assert source.rows == [(1, None, "1"), (0.5, "x", "2")]


def test_strings_that_duckdb_leaves_as_text_are_not_taken_for_dates(read):
    assert read('{"version":"10.11.12","a":"01/02/2024","b":"13/02/2024"}') == [
        ("10.11.12", "01/02/2024", "13/02/2024")
    ]


def test_a_double_printed_with_seventeen_digits_is_a_double(read, source):
    assert read('{"v":0.10000000000000001}') == [(0.1,)]
    assert source.columns == {"v": "DOUBLE"}


@pytest.mark.parametrize("early", [1, 5_000, 120_000])
def test_the_keys_of_a_large_file_come_in_the_order_of_their_first_records(read, source, early):
    plain = json.dumps({"m": 1, "s": {"y": "x" * 60}}) + "\n"
    rare = '{"z":1,"s":{"c":1}}\n{"s":{"b":1},"a":1}\n'
    rows = read(plain * early + rare + plain * (120_000 - early) + '{"m":1234567890123456.78}')
    assert list(source.columns) == ["m", "s", "z", "a"]
    assert list(rows[0][1]) == ["y", "c", "b"]
    assert rows[-1][0] == Decimal("1234567890123456.78")


@pytest.mark.parametrize(
    "late",
    [
        '{"n.+":"7"}',
        '{"n":2.5}',
        '{"n":12345678901234567890}',
        '{"nx+":7}',
        '{"n.+":1234567890123456.78}',
        '{"grid":[[1234567890.123456789012]]}',
        '{"grid":[1]}',
        '{"grid":[["x"]]}',
        '{"s":{"é":1}}',
        '{"s":{"n.+":1}}',
        '{"s":{"é":"\\\\","z":"\\""}}',
        '{"ok":"true"}',
        '{"none":[{}]}',
    ],
)
def test_a_large_file_is_read_as_a_small_one(read, source, project, monkeypatch, late):
    content = (
        '{"n.+": 1.5, "grid": [[1, 2], []], "s": {"é": "x"}, "ok": true, "none": null, "n": 1}\n' * 3 + late
    )
    expected = read(content), source.columns
    monkeypatch.setattr(profile, "_LARGE_BYTES", 0)
    monkeypatch.setattr(profile, "_FIRST_RECORDS", 1)
    project.run(full=True)
    assert (source.rows, source.columns) == expected


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_array_after_a_byte_order_mark_gives_its_records(source, pack):
    name = "a.json" if pack is bytes else "a.json.gz"
    assert source.read(pack('\ufeff[{"a":1},\n{"a":2}]\n'.encode()), name=name) == [(1,), (2,)]


def test_another_encoding_is_asked_for(read, source):
    content = '{"a":"é"}\n'.encode("utf-16")
    assert "encoding = 'utf-16'" in source.refusal(content, name="a.json")
    assert read(content, ", encoding = 'utf-16'") == [("é",)]


@pytest.mark.parametrize("name", ["d/0.json", "d/1.json", "d/2.json"])
def test_keys_that_differ_only_in_case_stay_apart(source, project, name):
    source.load({"d/1.json": '{"e":1,"E":2}\n'}, "FROM 'd/*.json'")
    project.write(name, '{"E":20,"e":10}\n')
    source.run()
    assert set(project.query("SELECT e, E_1 FROM t")) - {(1, 2)} == {(10, 20)}


def test_a_date_with_slashes_is_text(read):
    assert read('{"a":"2024/10/01","b":"31 Jan 2024"}') == [("2024/10/01", "31 Jan 2024")]


def test_a_long_number_joins_short_ones_without_a_rebuild(read, source, project):
    read('{"n":1,"x":0.5}\n')
    project.append("a.json", '{"n":123456789012345678,"x":0.30000000000000004}\n')
    assert source.change() == (1, 0)
    assert source.rows == [(1, 0.5), (123456789012345678, 0.30000000000000004)]
