"""The table is found in a CSV file as people save it: its delimiter, quotes, header and line ends."""

import csv
import gzip
import io
import os
import random

import duckdb
import pytest

from tests.files.samples import CLEAN, FIVES


@pytest.mark.parametrize(
    "content",
    [
        "id,v\n1,a\n2,b",
        "\ufeffid,v\r\n1,a\r\n2,b\r\n",
        "id,v\r1,a\r2,b\r",
        "id,v\r\n1,a\r\n2,b\n",
        "id,v\n1,a\r\n2,b\n",
        'id,v\r\n"1","a"\n"2","b"\r\n',
        'id,v\n1,a\n2,"b"\r\n',
        'id,v\r\n1,"a"\n2,"b"\n,\r\n',
        "id;v\n1;a\n2;b\n",
        "id\tv\n1\ta\n2\tb\n",
        "id|v\n1|a\n2|b\n",
        '"id","v"\n"1","a"\n"2","b"\n',
        "'id','v'\n'1','a'\n'2','b'\n",
        "id, v\n1, a\n2, b\n",
        "id ,v \n1 ,a\n 2,b\n",
        "id,v,\n1,a,\n2,b,\n",
        "sep=;\nid;v\n1;a\n2;b\n",
        "Sales report,\n,\nid,v\n1,a\n2,b\n",
        "Sales report\n\nid,v\n1,a\n2,b\n",
        "Sales, 2024\nid;v\n1;a\n2;b\n",
        "Sales report\r\nid,v\n1,a\n2,b\n",
        "# made by x, y, z\nid,v\n1,a\n2,b\n",
        "\n\nid,v\n1,a\n\n2,b\n\n\n",
        "id,v\n1,a\n,\n2,b\n,\n,\n",
        "id,v\n1,a\n   \n2,b\n",
        "id,v\n1,a\nid,v\n2,b\n",
        "\ufeffid,v\n1,a\n\ufeffid,v\n2,b\n",
    ],
)
def test_an_untidy_file_reads_as_the_clean_one(source, content):
    assert source.read(content) == CLEAN
    assert source.columns == {"id": "BIGINT", "v": "VARCHAR"}


def test_a_line_break_in_a_header_does_not_hide_the_rows(source):
    assert source.read('"unit\nprice",v\r\n1,"a\nb"\r\n') == [(1, "a\nb")]


def test_quotes_escaped_with_a_backslash(source):
    assert source.read('id,v\n1,"say \\"hi\\" now"\n') == [(1, 'say "hi" now')]


def test_a_header_of_years_is_a_header_and_a_row_of_values_is_not(source):
    assert source.read("region,2023,2024\nnorth,5,6\n") == [("north", 5, 6)]
    assert source.read("north,5\nsouth,6\n") == [("north", 5), ("south", 6)]


def test_a_value_under_a_trailing_delimiter_is_kept(source):
    assert source.read("id,\n" + "1,\n" * 3000 + "2,x\n")[-1] == (2, "x")


def test_names_and_paths_stay_text(source):
    source.load({"it's [1]/a.csv": 'a\'b,"c""<v>"\n1,2\n'}, "FROM 'it''s*/*.csv'")
    assert source.columns == {"a'b": "BIGINT", 'c"<v>': "BIGINT"}


def test_compressed_files(source, project):
    assert source.read(gzip.compress(b"id;v\r\n1;a\r\n2;b\n"), name="a.csv.gz") == CLEAN
    assert "a.csv.gz" in source.refusal(gzip.compress(FIVES.encode())[:-20], name="a.csv.gz")
    duckdb.sql(f"COPY (SELECT 1 id, 'a' v) TO '{project.root / 'packed.csv.zst'}'")
    assert source.read((project.root / "packed.csv.zst").read_bytes(), name="a.csv.zst") == CLEAN[:1]


def test_the_files_of_a_glob_are_matched_by_name(source):
    files = {"d/1.csv": "id,v\n1,a\n", "d/2.csv": "V;id;w\nb;2;2.5\n", "d/3.csv": "id,v\n", "d/4.csv": ""}
    source.load(files, "FROM 'd/*.csv'")
    assert source.rows == [(1, "a", None), (2, "b", 2.5)]
    assert source.columns == {"id": "BIGINT", "v": "VARCHAR", "w": "DOUBLE"}


def test_a_header_is_not_taken_for_a_title(source):
    assert source.read("id,\nx,a\ny,b\n") == [("x", "a"), ("y", "b")]
    assert source.read("name,\nann,\nbob,x\ncy,y\n") == [("ann", None), ("bob", "x"), ("cy", "y")]
    assert "line 4" in source.refusal("name\nAl\nBo\nSmith,John\nDoe,Jane\n")
    assert "line 2" in source.refusal("full name\nSmith, John\nDoe, Jane\n")
    assert "line 2" in source.refusal("name\nSmith, John\nDoe, Jane\n")
    assert source.read("note\nhello; world\nbye\n") == [("hello; world",), ("bye",)]


def test_a_tsv_file_is_parted_by_tabs(source):
    assert source.read("a,x\tb\np,q\t3\n", name="a.tsv") == [("p,q", 3)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FILE_SEEDS", 4))))
def test_text_that_a_csv_writer_saved_comes_back_as_it_was(source, project, seed):
    chance = random.Random(seed)
    dialect = {"delimiter": chance.choice(",;\t|"), "lineterminator": chance.choice(["\n", "\r\n"])}
    parts = [*"ab é,;|\t\"'\\#", "\n", "\r\n"]
    expected = []
    for step in range(4):
        rows = [(n, *("x" + "".join(chance.choices(parts, k=4)) for _ in "vw")) for n in range(3)]
        text = io.StringIO()
        csv.writer(text, **dialect).writerows(rows if step else [("id", "v", "w"), *rows])
        project.append("a.csv", text.getvalue())
        expected += rows
        assert source.load({}, "FROM 'a.csv'").action == ("incremental" if step else "rebuild")
        assert source.rows == expected


@pytest.mark.parametrize(
    "header", ["shop,2024-01,2024-02,2024-03", "shop,1/22/20,1/23/20,1/24/20", "shop,2010,2015,2020"]
)
def test_periods_above_amounts_are_a_header(source, header):
    assert source.read(f"{header}\na,5,6,7\n") == [("a", 5, 6, 7)]
    assert list(source.columns) == header.split(",")


@pytest.mark.parametrize("content", ["a,2024-01,5\nb,2024-02,6\n", "a,1990,1995,2020\nb,1980,1999,2001\n"])
def test_periods_above_periods_are_a_row(source, content):
    assert len(source.read(content)) == 2


@pytest.mark.parametrize(
    "content",
    [
        "Staff list\nn,c\nx,y\n",
        "Staff,\n,\nn,c\nx,y\n",
        "Staff\n\nn;c\nx;y\n",
        "sep=;\nn;c\nx;y\n",
    ],
)
def test_a_plain_title_above_columns_of_text_is_passed_over(source, content):
    assert source.read(content) == [("x", "y")]


def test_a_title_that_may_be_the_header_of_a_single_column_is_refused(source):
    content = "tags\na|b|c\nx|y|z\n"
    message = source.refusal(content)
    assert all(part in message for part in ("a.csv, line 2", "skip = 1", "delim = ','"))
    assert source.read(content, ", skip = 1") == [("x", "y", "z")]
    assert source.read(content, ", delim = ','") == [("a|b|c",), ("x|y|z",)]


@pytest.mark.parametrize("header", ["", "name;price, EUR\n", "Sales, 2024\nname;price\n"])
def test_decimal_commas_are_not_taken_for_the_delimiter(source, header):
    assert source.read(f"{header}ann;1,5\nbob;2,5\n") == [("ann", 1.5), ("bob", 2.5)]


def test_a_header_that_is_appended_again_is_no_row(source, project):
    source.read("id,v\n1,a\n")
    project.append("a.csv", "id,v\n2,b\n")
    assert source.change() == (1, 0)
    assert source.rows == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        "a,b\na,b\nc,d\ne,f\n",
        "firm,v\nShell,5\nBP,6\nTotal,20\n",
        "sex,v\ntotal,5\nmale,6\ntotal,11\n",
        "name,a,b\n,NA,n/a\nbob,1,2\ncy,3,4\n",
        "name,score\nann,absent\nbob,1\ncy,3\n",
    ],
)
def test_a_row_that_only_resembles_a_header_units_or_a_total_is_kept(source, content):
    assert len(source.read(content)) == 3


def test_the_rows_of_a_glob_come_in_the_order_of_its_files(source):
    source.load({"d/1.csv": "k,v\n1,a\n", "d/2.csv": "k;v\n2;b\n", "d/3.csv": "k,v\n3,c\n"}, "FROM 'd/*.csv'")
    assert source.rows == [*CLEAN, (3, "c")]


@pytest.mark.parametrize("options", ["", ", header = true"])
@pytest.mark.parametrize("last", ["card", "5"])
def test_a_header_that_names_only_its_first_column_is_no_title(source, options, last):
    rows = source.read(f"name,,\nann,paid,n/a\nbob,due,{last}\n", options)
    assert rows == [("ann", "paid", "n/a"), ("bob", "due", last)]


def test_with_header_true_a_blank_row_does_not_make_a_name_a_title(source):
    assert len(source.read("name,,\n,,\nann,x,y\nbob,z,w\n", ", header = true")) == 2


def test_a_phrase_right_above_columns_of_text_is_asked_about(source):
    content = "full name,,\nann,paid,cash\nbob,due,card\n"
    assert all(part in source.refusal(content) for part in ("a.csv, line 2", "skip = 1", "skip = 0"))
    assert len(source.read(content, ", header = true")) == len(source.read(content, ", skip = 0")) == 2
    assert len(source.read(content, ", skip = 1")) == 1


@pytest.mark.parametrize("top", ["name,,\nann,paid,cash", "full name,,\nann,due,cash"])
def test_one_word_above_numbers_does_not_make_a_name_a_title(source, top):
    content = f"{top}\nbob,due,5\n"
    assert all(part in source.refusal(content) for part in ("a.csv, line 2", "skip = 1", "skip = 0"))
    assert len(source.read(content, ", skip = 0")) == 2
    assert source.read(content, ", skip = 1") == [("bob", "due", 5)]


def test_a_number_above_text_is_a_name(source):
    assert source.read("state,2020\nOhio,R+7\n") == [("Ohio", "R+7")]
    assert list(source.columns) == ["state", "2020"]


STORES = "store,1,2,3\nnorth,120,130,90\n"


@pytest.mark.parametrize(
    "content",
    [STORES, "store,7,3,12\nnorth,120,130,900\n", "store,2020\nnorth,5\n", "s,20,21\nOhio,R+7,55\n"],
)
def test_numbers_that_may_name_their_columns_ask_for_header(source, content):
    assert all(
        part in source.refusal(content) for part in ("a.csv, line 1", "header = true", "header = false")
    )
    assert len(source.read(content, ", header = true")) == 1
    assert len(source.read(content, ", header = false")) == 2


@pytest.mark.parametrize(
    ("columns", "rows"), [("store", [("north",)]), ('"2"', [(130,)]), ("column0", [("store",), ("north",)])]
)
@pytest.mark.parametrize("rest", ["", "GROUP BY ALL"])
def test_the_query_can_say_whether_numbers_are_names(source, project, columns, rows, rest):
    source.load({"store.csv": STORES}, f"SELECT {columns} FROM 'store.csv' {rest}")
    assert project.rows("t") == sorted(rows)


@pytest.mark.parametrize(
    ("first", "rows"), [("store,1,2,3\nx,n/a,-,-\n", 1), ("a,50,20,30\nb,10,70,40\n", 2)]
)
def test_an_earlier_build_says_whether_numbers_are_names(source, project, first, rows):
    source.read(first)
    assert len(source.read(STORES)) == rows
    assert project.actions(full=True) == {"main.t": "rebuild"}
    assert len(source.rows) == rows


def test_a_sibling_says_whether_numbers_are_names(source):
    source.load({"d/1.csv": STORES, "d/2.csv": "a,50,20,30\nb,10,70,40\n"}, "FROM 'd/*.csv'")
    assert len(source.rows) == 4


@pytest.mark.parametrize(
    "above",
    ["# a, b\n", "# one\n# two; three | four\n", '# a 12" disc, "x\n', "# note\n" * 100, "#\n\n# x,y,z\n"],
    ids=lambda text: text[:12],
)
@pytest.mark.parametrize("first", ["1", "x"])
def test_comments_above_the_header_are_passed_over(source, above, first):
    assert [row[1] for row in source.read(f"{above}id,v\n{first},a\n{first},b\n")] == ["a", "b"]
    assert list(source.columns) == ["id", "v"]


def test_a_header_may_begin_with_a_hash(source):
    assert source.read("##meta\n#id,v\n1,a\n2,b\n") == CLEAN
    assert source.read("#id,v\nx,a\n") == [("x", "a")]
    assert source.read('# of items,"name, full"\n1,a\n2,b\n') == CLEAN
    assert source.read("# by hand\nid\n1\n") == [(1,)]


@pytest.mark.parametrize("before", [0, 5000])
@pytest.mark.parametrize("titles", [['"Heroes', "Low", '12"'], ['"Heroes" live', '"Low"'], ["x", '"open']])
def test_a_tsv_file_with_stray_quotes_has_a_row_for_each_line(source, titles, before):
    rows = list(enumerate(["plain"] * before + titles))
    assert source.read("id\ttitle\n" + "".join(f"{n}\t{title}\n" for n, title in rows), name="a.tsv") == rows


def test_a_tsv_file_may_have_paragraphs_in_quotes(source):
    assert source.read('id\ttext\n1\t"one\n\ntwo"\n', name="a.tsv") == [(1, "one\n\ntwo")]


def test_a_tsv_file_may_have_tabs_and_line_breaks_in_quotes(source):
    rows = source.read('id\tv\tw\n1\t"a\nb"\t"c\td"\n2\te\tf\n', name="a.tsv")
    assert rows == [(1, "a\nb", "c\td"), (2, "e", "f")]


def test_a_stray_quote_in_new_lines_of_a_tsv_file_is_text(source, project):
    source.read("id\ttitle\n" + "0\tx\n" * 50, name="a.tsv")
    project.append("a.tsv", '1\t"Heroes\n2\tLow\n3\t12"\n')
    source.run()
    assert project.rows("t")[50:] == [(1, '"Heroes'), (2, "Low"), (3, '12"')]


def test_names_that_differ_only_in_case_stay_apart(source):
    source.load({"d/1.csv": "e,E\n1,2\n", "d/2.csv": "E,e\n20,10\n"}, "FROM 'd/*.csv'")
    assert source.rows == [(1, 2), (10, 20)]


def test_a_name_that_was_numbered_for_its_case_keeps_its_column_when_it_comes_alone(source):
    source.load({"d/1.csv": "k,e,E\na,1,2\n", "d/2.csv": "k,E\nb,4\n"}, "FROM 'd/*.csv'")
    assert source.rows == [("a", 1, 2), ("b", None, 4)]
