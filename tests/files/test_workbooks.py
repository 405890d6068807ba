"""A sheet of a workbook is read, watched and checked as a CSV file is."""

from datetime import date, datetime, time

import pytest

from ondatra_sched.sources.formats.workbook import package
from tests.files.samples import CLEAN
from tests.files.workbooks import edited, ods, xls, xlsx

TABLE = [["id", "v"], [1, "a"], [2, "b"]]
SHEET = "xl/worksheets/sheet1.xml"
each_format = pytest.mark.parametrize("save", [xlsx, xls, ods])


@pytest.fixture
def read(source):
    return lambda content, options="": source.read(content, options, name="b.xlsx")


@pytest.fixture
def refusal(source):
    return lambda content, options="": source.refusal(content, options, name="b.xlsx")


@each_format
@pytest.mark.parametrize("from_1904", [False, True])
def test_cells_keep_their_values_and_types(source, save, from_1904):
    rows = [
        (1, 0.1, "007", True, date(2024, 2, 29), datetime(2024, 1, 31), time(9, 30), 'a,"b"\nc', "F"),
        (10**14, 3, "12", False, date(1999, 12, 31), datetime(2024, 1, 31, 23, 59, 59), time(0), None, "F"),
    ]
    names = ["n", "x", "code", "ok", "day", "at", "clock", "text", "sex"]
    source.load({f"b.{save.__name__}": save(from_1904, Plan=[names, *rows])})
    assert source.rows == rows
    kinds = "BIGINT DOUBLE VARCHAR BOOLEAN DATE TIMESTAMP TIME VARCHAR VARCHAR"
    assert source.columns == dict(zip(names, kinds.split(), strict=True))


@each_format
def test_titles_and_blank_rows_are_passed_over(source, save):
    rows = [[], [None, "Budget 2027"], [], [None, "id", "v"], [None, 1, "a"], [], [None, 2, "b"]]
    source.load({f"b.{save.__name__}": save(Plan=rows)})
    assert source.rows == CLEAN


@pytest.mark.parametrize(("late", "kind"), [(2.75, "DOUBLE"), ("n/a", "VARCHAR")])
def test_every_cell_decides_the_type(read, source, late, kind):
    assert read(xlsx(Plan=[["v"], *[[5]] * 500, [late]]))[-1] == (late,)
    assert source.columns == {"v": kind}


def test_a_total_is_refused_with_its_row(refusal):
    assert "b.xlsx, sheet Plan, line 5" in refusal(
        xlsx(Plan=[[], ["k", "v"], ["a", 1], ["b", 2], ["Total", 3]])
    )


GRID = [["x"], [None, "id", "v", "w"], [None, 1, "a", 0.5], [None, 2, "b", 1.5], [], [None, "Total", None, 2]]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("range = 'B2:C4'", CLEAN),
        ("range = 'b3:c4', header = false", CLEAN),
        ("range = 'B3:C4', header = true", CLEAN[1:]),
        ("range = 'B2:C', stop_at_empty = true", CLEAN),
        ("range = '$C$2:$D$3', all_varchar = true", [("a", "0.5")]),
        ("range = 'C2:D3', decimal_separator = ','", [("a", 0.5)]),
        ("range = 'C2:D3', nullstr = 'a', filename = true", [(None, 0.5, "b.xlsx")]),
        ("range = 'B2:B4', types = {'id': 'VARCHAR'}", [("1",), ("2",)]),
    ],
)
def test_an_option_wins(read, options, rows):
    assert read(xlsx(Notes=[["hello"]], Plan=GRID), f", sheet = 'Plan', {options}") == rows


@pytest.mark.parametrize(
    ("option", "words"),
    [("sheet = 'Pan'", "Notes, Plan"), ("range = 'C4:A1'", "'C4:A1'"), ("shet = 'x'", "Did you mean sheet?")],
)
def test_a_wrong_option_is_explained(refusal, option, words):
    assert words in refusal(xlsx(Notes=[["hello"]], Plan=TABLE), f", {option}")


def test_a_first_sheet_that_looks_like_notes_is_pointed_out(source):
    assert "Plan" in source.load({"b.xlsx": xlsx(Notes=[["Read me"], ["hello"]], Plan=TABLE)}).warnings[0]


@pytest.mark.parametrize(
    ("save", "cell"), [(xlsx, "#DIV/0!"), (xls, "#DIV/0!"), (ods, "#DIV/0!"), (xlsx, "=A3*2"), (ods, "=A3*2")]
)
def test_a_cell_without_a_value_is_null_only_on_request(read, refusal, save, cell):
    content = save(Other=[[cell]], Plan=[["id", "v"], [1, 5], [2, cell]])
    message = refusal(content, ", sheet = 'Plan'")
    assert "b.xlsx, sheet Plan, cell B3" in message
    assert ("no saved value" if cell[0] == "=" else cell) in message
    assert read(content, ", sheet = 'Plan', ignore_errors = true") == [(1, 5), (2, None)]
    assert read(content, ", sheet = 'Plan', range = 'A1:B2'") == [(1, 5)]


def test_one_error_can_be_named_as_null(read):
    assert read(xlsx(A=[["a", "b"], [1, "#N/A"], [], [2, 3]]), ", nullstr = '#N/A'") == [(1, None), (2, 3)]


def test_a_formula_gives_its_saved_value_even_an_empty_one(read):
    content = xlsx(Plan=[["id", "v"], ["=1", "=2"]])
    content = edited(content, SHEET, b"<f>1</f><v />", b"<f>1</f><v>1</v>")
    assert read(edited(content, SHEET, b'r="B2"', b'r="B2" t="str"')) == [(1, None)]


def test_workbooks_in_a_glob_give_changes_by_the_row(source, project):
    files = {"d/1.xlsx": xlsx(A=TABLE), "d/2.ods": ods(B=[["v", "id"], ["c", 3]]), "d/~$1.xlsx": "lock"}
    source.load(files, "FROM read_xlsx('d/*')")
    project.model("total", "SELECT sum(id) FROM 'd/*.xlsx'")
    assert source.run().action == "skip"
    project.write("d/1.xlsx", xlsx(A=[*TABLE[:2], [20, "b"]]))
    assert source.change() == (1, 1)
    assert project.rows("t") == [(1, "a"), (3, "c"), (20, "b")]
    assert project.rows("total") == [(21,)]
    assert project.idle()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: b"", "damaged"),
        (lambda: b"<html>Sign in</html>", "damaged"),
        (lambda: xlsx(A=TABLE)[:-200], "damaged"),
        (lambda: xls(A=TABLE)[:700], "damaged"),
        (lambda: edited(xlsx(A=TABLE), SHEET, b"</sheetData>", b"<row><c"), "damaged"),
        (lambda: edited(ods(A=TABLE), "META-INF/manifest.xml", b"<manifest/>", ENCRYPTED), "encrypted"),
        (lambda: edited(xlsx(A=TABLE), SHEET, b'r="B3"', b'r="XFD1048576"'), "over the limit"),
        (
            lambda: edited(ods(A=TABLE), "content.xml", b"<table:table-row><table:table-cell ", REPEATED),
            "b.xlsx",
        ),
    ],
)
def test_a_workbook_that_cannot_be_read_is_refused_and_the_old_table_stays(
    read, refusal, source, content, words
):
    read(xlsx(A=TABLE))
    assert words in refusal(content())
    assert source.rows == CLEAN


ENCRYPTED = (
    b"<manifest:file-entry><manifest:encryption-data></manifest:encryption-data></manifest:file-entry>"
)
REPEATED = (
    b'<table:table-row table:number-rows-repeated="1000000">'
    b'<table:table-cell table:number-columns-repeated="16000" '
)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(package, "LARGEST_UNPACKED_BYTES", 1000)
    assert "over the limit of 1 GB" in refusal(xlsx(A=TABLE))
