"""An option that the user gave read_csv wins, and one that cannot be used is explained."""

from datetime import date, datetime

import pytest


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("d,n\n01/02/24,5\n", "dateformat = '%d/%m/%y'", [(date(2024, 2, 1), 5)]),
        ("d\n20240201\n", "dateformat = '%Y%m%d'", [(date(2024, 2, 1),)]),
        ("d\n1 Feb 2024 10h\n", "timestampformat = '%d %b %Y %Hh'", [(datetime(2024, 2, 1, 10),)]),
        ("d\n31/01/2024\n", "types = {'d': 'DATE'}", [(date(2024, 1, 31),)]),
        ("a,b\n007,2.75\n", "types = {'a': INTEGER}", [(7, 2.75)]),
        ("a,b\n1,2\n", "dtypes = ['VARCHAR']", [("1", 2)]),
        ("a,b\n1,01/02/24\n", "all_varchar = true", [("1", "01/02/24")]),
        ("a,b\n1,2\n", "columns = {'x': 'DOUBLE', 'y': 'VARCHAR'}", [(1.0, "2")]),
        ("1,2\n", "columns = {'x': 'INT', 'y': 'INT'}, auto_detect = false", [(1, 2)]),
        ("a,b\nc,d\n", "header = false", [("a", "b"), ("c", "d")]),
        ("1,2\n3,4\n", "header = true", [(3, 4)]),
        ("x,y\nz\na,b\n1,2\n", "skip = 2", [(1, 2)]),
        ("a;b,c\n1;2,3\n", "sep = ';'", [(1, 2.3)]),
        ("a||b\n1||2\n", "delim = '||'", [(1, 2)]),
        ("a\tb\n1\t2\n", "delim = '\\t'", [(1, 2)]),
        ('a,b\n"x,1\n', "quote = ''", [('"x', 1)]),
        ("a,b\n1,NA\nNA,NA\n2,3\n", "nullstr = 'NA'", [(1, None), (None, None), (2, 3)]),
        ("a,b\n1\n2,3\n", "null_padding = true", [(1, None), (2, 3)]),
        ("a,b\n1,2,3\n4,5\n", "ignore_errors = true", [(4, 5)]),
        ("% x\n\n% z\na,b\n% y\n1,2\n", "comment = '%'", [(1, 2)]),
        ("a,b\n1,\n", "force_not_null = ['b'], types = {'b': 'VARCHAR'}", [(1, "")]),
        ("a;b\n1.500;2\n", "thousands = '.'", [(1500, 2)]),
        ('a,b\n"1.500,5",2\n', "thousands = '.'", [(1500.5, 2)]),
        ("a;b\n1,250-;2\n", "decimal_separator = ','", [(-1.25, 2)]),
        ("a\n1\n", "filename = true", [(1, "a.csv")]),
        ("a\n1\n", "auto_type_candidates = ['DOUBLE']", [(1.0,)]),
        ("a,b\n1,café\n".encode("latin-1"), "encoding = 'latin-1'", [(1, "café")]),
        ("a\tb\r\n1\tcafé\r\n".encode("utf-16"), "encoding = 'utf-16'", [(1, "café")]),
    ],
)
def test_an_option_that_the_user_wrote_wins(source, content, options, rows):
    assert source.read(content, f", {options}") == rows


def test_names_can_be_given_or_normalized(source):
    source.read("First Name,Order\nx,2.5\n", ", normalize_names = true")
    assert list(source.columns) == ["first_name", "_order"]
    assert source.read("1,2\n", ", names = ['x']") == [(1, 2)]
    assert list(source.columns) == ["x", "column1"]


def test_a_type_that_does_not_fit_or_names_no_column_is_explained(source):
    assert "a.csv, line 3" in source.refusal("id,v\n1,2\n2,x\n", ", types = {'v': 'INT'}")
    assert "Did you mean amount?" in source.refusal("amount\n1\n", ", types = {'amont': 'INT'}")


@pytest.mark.parametrize(
    "option",
    ["delim = ''", "delim = NULL", "types = 5", "quote = 'ab'", "skip = 'x'", "header = 'x'", "names = 'x'"],
)
def test_an_option_of_the_wrong_form_is_named(source, option):
    assert f"The option {option.split()[0]} cannot be" in source.refusal("a,b\n1,2\n", f", {option}")


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        ("id,code\n1,20-11-12\n", "types = {'code': 'VARCHAR'}", "20-11-12"),
        ('id,title\n1,"Weird" story\n', "quote = ''", '"Weird" story'),
    ],
)
def test_a_refusal_offers_the_option_that_keeps_the_text(source, content, option, value):
    assert option in source.refusal(content)
    assert source.read(content, f", {option}") == [(1, value)]
