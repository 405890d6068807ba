"""First loads of a workbook and of JSON Lines. The one from a large CSV is in the section `csv`."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Figure, at_most, backdate, faster, side_by_side, timed
from benchmarks.projects import Project
from benchmarks.workloads import CHAIN

WORKBOOK_ROWS = 200_000
_PANDAS = """
import duckdb, pandas
orders = pandas.read_excel("orders.xlsx", engine="openpyxl")
with duckdb.connect("bare.duckdb") as connection:
    connection.execute("CREATE OR REPLACE TABLE orders AS SELECT * REPLACE (day::DATE AS day) FROM orders")
"""
_WRITE = f"""
from datetime import date, timedelta
import xlsxwriter
with xlsxwriter.Workbook("orders.xlsx", {{"default_date_format": "yyyy-mm-dd"}}) as book:
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, ["id", "day", "customer", "status", "quantity", "amount"])
    for n in range(1, {WORKBOOK_ROWS} + 1):
        day = date(2024, 1, 1) + timedelta(n % 700)
        status = ["new", "paid", "void"][n % 3]
        row = [n, day, f"customer {{n % 9000}}", status, n % 17, n * 7919 % 50000 / 100]
        sheet.write_row(n, 0, row)
"""


def workbook(bench: Bench) -> Iterator[Figure]:
    project = Project(bench, "workbook", {"main.orders": "FROM 'orders.xlsx'"})
    bench.snippet(_WRITE, project.root)
    backdate(project.root / "orders.xlsx")
    python = bench.environment("pandas", "duckdb", "pandas", "openpyxl") / "python"
    ours, pandas = side_by_side(3, project.first_build, lambda: timed([python, "-c", _PANDAS], project.root))
    project.check_against()
    yield faster(
        f"first load of a workbook of {WORKBOOK_ROWS:,} rows", ours, pandas, "pandas with openpyxl", 4
    )


def json_lines(bench: Bench) -> Iterator[Figure]:
    project = Project(bench, "json", {"raw.events": "FROM 'events.jsonl'"})
    rows = bench.rows // 2
    project.copy_to("events.jsonl", f"SELECT {CHAIN.facts} FROM range({rows}) t(i)")
    ours, bare = side_by_side(5, project.first_build, project.bare)
    project.check_against()
    yield at_most(f"first read of {rows:,} JSON lines", ours, bare, "bare DuckDB", 1.5)
