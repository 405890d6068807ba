"""A workbook holds typed cells, as openpyxl reads them."""

from datetime import datetime, time

import openpyxl
import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.export import export
from ondatra_sched.warehouse.session import Session

CELLS = {
    "true": True,
    "NULL::INT": None,
    "0": 0,
    "-999999999999999": -999999999999999,
    "9007199254740993": "9007199254740993",
    "1234.50::DECIMAL(38,10)": 1234.5,
    "1234567890123456.78": "1234567890123456.78",
    "0.1::FLOAT": 0.1,
    "'nan'::DOUBLE": "nan",
    "DATE '2024-02-29'": datetime(2024, 2, 29),
    "DATE '1899-12-31'": "1899-12-31",
    "DATE 'infinity'": "infinity",
    "TIMESTAMP '2024-02-29 13:14:15.5'": datetime(2024, 2, 29, 13, 14, 15, 500000),
    "TIMESTAMPTZ '2024-07-01 00:00:00+00'": datetime(2024, 7, 1, 2),
    "TIME '13:14:15'": time(13, 14, 15),
    "[TIMESTAMP '2024-01-01']": "['2024-01-01 00:00:00']",
    "INTERVAL 3 DAY": "3 days",
    "'007'": "007",
}
TEXTS = ["=1+1", "{=SUM(A1)}", "@x", "http://example.org", " a\nb ", "<r><t>x</t></r>", "<r></c>&</r>", "é😀"]


def saved(tmp_path, query):
    with Session() as session:
        session.run("SET TimeZone = 'Europe/Paris'")
        export(session, query, str(tmp_path / "a.xlsx"))
    return openpyxl.load_workbook(tmp_path / "a.xlsx").active


def test_a_cell_has_its_type_or_is_text_where_excel_would_change_the_value(tmp_path):
    _, row = saved(tmp_path, f"SELECT {', '.join(CELLS)}").values
    assert dict(zip(CELLS, row, strict=True)) == CELLS


def test_text_is_never_a_formula_a_link_or_markup(tmp_path):
    sheet = saved(tmp_path, f"""SELECT unnest([{", ".join(map(literal, TEXTS))}]) AS "=A2" """)
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"]] == [
        (t, "s", None) for t in ["=A2", *TEXTS]
    ]


def test_the_header_stands_out_and_columns_fit(tmp_path):
    sheet = saved(tmp_path, "SELECT 1.50 AS n, repeat('x', 30) AS text, repeat('x', 300) AS long")
    assert (sheet["A1"].font.b, sheet.freeze_panes, sheet["A2"].number_format) == (True, "A2", "0.00")
    assert [int(sheet.column_dimensions[name].width) for name in "ABC"] == [6, 32, 60]
    assert list(saved(tmp_path, "SELECT 1 AS n LIMIT 0").values) == [("n",)]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("FROM range(1048576)", "at most 1,048,575 rows"),
        ("SELECT repeat('😀', 16384) AS note", "row 1 has a text in note"),
    ],
)
def test_past_a_limit_of_a_sheet_the_old_file_stays(tmp_path, query, complaint):
    saved(tmp_path, "SELECT repeat('x', 32767)")
    before = (tmp_path / "a.xlsx").read_bytes()
    with pytest.raises(OndatraError, match=complaint):
        saved(tmp_path, query)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
