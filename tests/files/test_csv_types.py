"""Every value decides a CSV column's type, so that no number is rounded or misread."""

import json
from decimal import Decimal

import pytest

from ondatra_sched.sources.files.memory import conventions
from tests.files.samples import FIVES


def test_a_clean_file_has_the_names_types_and_rows_that_duckdb_gives(source, project):
    source.read(
        ",n,N,huge,x,yes,day,at,zoned,clock,zip,phone,nothing,text,float\n"
        "0,1,-1,9223372036854775808,1.5,true,2024-01-31,2024-01-31 10:00:00,2024-01-31T10:00:00Z,10:00:00,"
        '00123,+4670,,"a ""b"", c",0.30000000000000004\n'
        "1,,2,1,1e3,F,2024-02-01,2024-02-01T10:00:00.25,2024-01-31 10:00:00+02,11:30,1,+1,, d ,nan\n"
    )
    alone = f"FROM '{project.root / 'a.csv'}'"
    assert project.query("DESCRIBE t") == project.query(f"DESCRIBE {alone}")
    assert project.query("SELECT t::VARCHAR FROM t") == project.query(f"SELECT t::VARCHAR FROM ({alone}) t")


@pytest.mark.parametrize(
    ("late", "kind", "value"),
    [
        ("2.75", "DOUBLE", 2.75),
        ("00123", "VARCHAR", "00123"),
        ("1_000", "VARCHAR", "1_000"),
        ("0x1F", "VARCHAR", "0x1F"),
        ("9223372036854775808", "HUGEINT", 2**63),
        ("1234567890123456.78", "DECIMAL(38,2)", Decimal("1234567890123456.78")),
        ("1" * 45, "VARCHAR", "1" * 45),
    ],
)
def test_a_late_value_widens_its_column(source, late, kind, value):
    assert source.read(f"{FIVES}{late}\n")[-1] == (value,)
    assert source.columns == {"v": kind}


def test_a_large_integer_among_fractions_keeps_its_digits(source):
    assert source.read("v\n9007199254740993\n0.5\n") == [(9007199254740993,), (Decimal("0.5"),)]


def test_types_do_not_depend_on_the_rows_that_a_filter_drops(source):
    source.load({"a.csv": "k,v\n" + "x,5\n" * 3000 + "y,2.75\n"}, "SELECT v FROM 'a.csv' WHERE k = 'x'")
    assert source.columns == {"v": "DOUBLE"}


def test_a_column_that_is_empty_at_the_top_can_be_added_up(source):
    source.load({"a.csv": "k,v\n" + "x,\n" * 3000 + "y,2\n"}, "SELECT v + 1 AS v FROM 'a.csv' WHERE k = 'y'")
    assert source.rows == [(3,)]


@pytest.mark.parametrize("kind", ["table", "append"])
@pytest.mark.parametrize(
    ("content", "word"),
    [(FIVES + "n/a\n", "n/a"), ("v\n-1\n-\n2\n", "-"), ("v\n1\n(30)\n", "(30)")],
    ids=["late", "early", "bracketed"],
)
def test_the_value_that_made_a_column_text_is_noted(source, kind, content, word):
    result = source.load({"a.csv": content}, f"-- @kind: {kind}\nFROM 'a.csv'")
    assert result.warnings == (f"column v is text: a.csv has '{word}' in it",)


def test_a_new_file_that_makes_a_column_text_is_noted(source, project):
    source.load({"d/1.csv": FIVES}, "FROM 'd/*.csv'")
    project.write("d/2.csv", "v\n5%\n")
    assert "2.csv has '5%'" in source.run().warnings[0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1,50", "-2"], [1.5, -2]),
        (["1,500", "2,5"], [1.5, 2.5]),
        (["1.234,5", "1\u00a0000"], [1234.5, 1000]),
        (["1\u00a0200", "3"], [1200, 3]),
        (["1,234.5", "7"], [1234.5, 7]),
        (["1,500", "1,234,567"], [1500, 1234567]),
        (["192.168.100.200", "10.100.100.100"], ["192.168.100.200", "10.100.100.100"]),
        (["1,250.50", "(3.25)", "(1,000)"], [1250.5, -3.25, -1000]),
        (["1.250,50", "3,25-", " 7- "], [1250.5, -3.25, -7]),
        (["5"] * 3000 + ["\u22123.25"], [5] * 3000 + [-3.25]),
        *[(texts, texts) for texts in (["1", "(2)"], ["(0.12)"], ["-1.5", "(0.2)"], ["4.50", "5.-"])],
        (["1.5", "(1234567890123456.78)"], ["1.5", "(1234567890123456.78)"]),
        (["1234567890123456,78"], [Decimal("1234567890123456.78")]),
    ],
)
def test_numbers_as_spreadsheets_write_them(source, values, expected):
    rows = source.read("id;amount\n" + "".join(f"1;{value}\n" for value in values))
    assert [amount for _, amount in rows] == expected


def test_a_list_in_a_comma_separated_file_is_not_taken_for_a_number(source):
    assert source.read('id,tags\n1,"1,2"\n2,3\n') == [(1, "1,2"), (2, "3")]
    assert "decimal_separator" in source.load({"b.csv": 'id,tags\n1,"1,2"\n'}).warnings[0]
    assert "column n" in source.refusal('n,price\n1.200,"1,5"\n')


@pytest.mark.parametrize("content", ["id;amount\n1;1,500\n2;2,250\n", 'id,amount\n1,"1,500"\n2,"2,250"\n'])
def test_a_comma_that_could_mean_either_asks_for_decimal_separator(source, content):
    message = source.refusal(content)
    assert all(part in message for part in ("a.csv, line 2", "amount", "decimal_separator"))
    assert source.read(content, ", decimal_separator = ','") == [(1, 1.5), (2, 2.25)]
    assert source.read(content, ", decimal_separator = '.'") == [(1, 1500), (2, 2250)]


def test_a_point_beside_decimal_commas_is_not_taken_for_a_decimal_point(source):
    assert "column count" in source.refusal("price;count\n1,5;1.200\n")


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "value", ["2.2999999999999998", "-74.005973999999995", "1.0000000000000001E-5", "1e-300"]
)
def test_a_double_that_a_program_printed_is_a_double(source, value, late):
    assert source.read(f"{FIVES if late else 'v' + chr(10)}{value}\n")[-1] == (float(value),)
    assert source.columns == {"v": "DOUBLE"}


@pytest.mark.parametrize("value", ["987654321098765.38", "2.2999999999999999"])
def test_seventeen_digits_that_may_be_meant_are_kept(source, value):
    assert source.read(f"{FIVES}{value}\n")[-1] == (Decimal(value),)


def test_the_line_of_an_ambiguous_value_is_its_own(source):
    assert "line 3" in source.refusal("note;v\nroom1,500;\nx;1,500\n")


def test_a_point_between_semicolons_is_as_ambiguous_as_a_comma(source):
    content = "id;qty\n1;1.200\n"
    assert all(part in source.refusal(content) for part in ("a.csv, line 2", "qty", "decimal_separator"))
    assert source.read(content, ", decimal_separator = ','") == [(1, 1200)]
    assert source.read("id;qty\n0.5;1.200\n") == [(0.5, 1.2)]


@pytest.mark.parametrize("before", [0, 3000])
def test_a_decimal_point_in_another_column_makes_a_comma_part_thousands(source, before):
    assert source.read("n,v\n" + '"1,352",5\n' * before + '"1,352",5.3\n')[-1] == (1352, 5.3)


@pytest.mark.parametrize("before", [1, 3000])
def test_a_double_printed_with_sixteen_digits_is_a_double(source, before):
    assert source.read("v\n" + "250.5\n" * before + "0.07000000000000001\n")[-1] == (0.07,)
    assert source.columns == {"v": "DOUBLE"}


@pytest.mark.parametrize("other", ["3", " ", "2024-01-01"])
@pytest.mark.parametrize("before", [1, 3000])
def test_a_cell_of_one_space_is_text(source, other, before):
    assert source.read("a,b\n" + f"1,{other}\n" * before + "2, \n")[-1] == (2, " ")


def test_the_conventions_of_the_last_read_are_remembered(source, project):
    source.read("n;price;day;iso;none\n1;1.200,5;31.01.2024;2024-01-31;\n")
    ((state,),) = project.query("SELECT state FROM _ondatra.state WHERE key = 'main.t'")
    (remembered,) = json.loads(state)["sources"].values()
    assert conventions(remembered) == {
        "n": ("BIGINT", ""),
        "price": ("DOUBLE", ","),
        "day": ("DATE", "%d.%m.%Y"),
        "iso": ("DATE", ""),
    }
