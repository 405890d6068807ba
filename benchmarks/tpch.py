"""The queries of TPC-H and TPC-DS as models, under refreshes that add some sales and delete others."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Figure, Timing, at_most, backdate, faster
from benchmarks.projects import Project

REFRESHES = 5

# The extension that makes the data has no build for DuckDB 2.0, so it runs in an environment of its own.
_TPCDS_PACKAGES = ("duckdb==1.5.5", "duckdb-extension-tpcds==1.5.5")
_MAKE_TPCDS = """
import duckdb, duckdb_extension_tpcds as package, json, pathlib, sys
c = duckdb.connect()
c.execute(f"LOAD '{next(pathlib.Path(package.__path__[0]).rglob('*.duckdb_extension'))}'")
pathlib.Path("queries.json").write_text(json.dumps(dict(c.execute("FROM tpcds_queries()").fetchall())))
c.execute(f"CALL dsdgen(sf = {sys.argv[1]})")
for (table,) in c.execute("SHOW TABLES").fetchall():
    c.execute(f"COPY {table} TO '{table}.parquet'")
"""


def tpch(bench: Bench) -> Iterator[Figure]:
    """Each refresh adds one order in 1,000 and deletes another, with their lines."""
    data = bench.folder("tpch-data")
    generator = bench.environment("tpchgen", "tpchgen-cli") / "tpchgen-cli"
    subprocess.run([generator, "parquet", "-s", "1", "--output-dir", data], check=True, capture_output=True)
    yield from _measure("TPC-H, scale 1", tpch_project(bench, data), 5)


def tpcds(bench: Bench, scale: int = 1, target: float = 4) -> Iterator[Figure]:
    """Each refresh adds one sale in 10,000 and deletes another, in each of the three channels."""
    data = bench.folder("tpcds-data")
    python = bench.environment("tpcds", *_TPCDS_PACKAGES) / "python"
    subprocess.run([python, "-c", _MAKE_TPCDS, str(scale)], cwd=data, check=True, stdout=subprocess.DEVNULL)
    yield from _measure(f"TPC-DS, scale {scale}", tpcds_project(bench, data), target)


def tpcds10(bench: Bench) -> Iterator[Figure]:
    yield from tpcds(bench, 10, 10)


class Refreshed(Project):
    """`sales` has the key of each table that changes. A refresh is one in `share` of its values."""

    def __init__(
        self, bench: Bench, data: Path, queries: dict[str, str], sales: dict[str, str], share: int
    ) -> None:
        backdate(*data.iterdir())
        models = {f"main.{path.stem}": f"FROM '{path}'" for path in sorted(data.glob("*.parquet"))}
        models |= {f"main.{table}": f"FROM 'data/{table}/*.parquet'" for table in sales}
        self.queries = {f"tpc.q{number}": query.strip().rstrip(";") for number, query in queries.items()}
        super().__init__(bench, "tpc", models | self.queries)
        self._slices = {
            table: f"FROM '{data / table}.parquet' WHERE hash({key}) % {share}"
            for table, key in sales.items()
        }
        for table, rows in self._slices.items():
            self.copy_to(f"data/{table}/base.parquet", f"{rows} >= {2 * REFRESHES}")
            for number in range(REFRESHES):
                self.copy_to(f"data/{table}/goes{number}.parquet", f"{rows} = {number}")

    def refresh(self, number: int) -> None:
        for table, rows in self._slices.items():
            self.copy_to(f"data/{table}/new{number}.parquet", f"{rows} = {REFRESHES + number}")
            (self.root / f"data/{table}/goes{number}.parquet").unlink()


def tpch_project(bench: Bench, data: Path) -> Refreshed:
    queries = re.findall(r"-- Q(\d+)\n(.*?);", Path(__file__).with_name("tpch.sql").read_text(), re.DOTALL)
    return Refreshed(bench, data, dict(queries), {"orders": "o_orderkey", "lineitem": "l_orderkey"}, 1000)


def tpcds_project(bench: Bench, data: Path) -> Refreshed:
    sales = {
        "store_sales": "ss_ticket_number, ss_item_sk",
        "catalog_sales": "cs_order_number, cs_item_sk",
        "web_sales": "ws_order_number, ws_item_sk",
    }
    return Refreshed(bench, data, json.loads((data / "queries.json").read_text()), sales, 10_000)


def _measure(work: str, project: Refreshed, target: float) -> Iterator[Figure]:
    yield at_most(f"{work}: first build", project.run(), project.bare(), "bare DuckDB", 1.5)
    rounds, differing = [], set(project.differing())
    for number in range(REFRESHES):
        project.refresh(number)
        rounds.append((project.run(), project.bare()))
        differing |= {*project.differing()}
    ours, bare = (
        Timing(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
    )
    yield faster(f"{work}: a refresh", ours, bare, "bare DuckDB", target)
    print("Each refresh:", *(timing for timing, _ in rounds), file=sys.stderr)
    print("These differ from bare DuckDB's:", sorted(differing), file=sys.stderr)
    exact, count = len(project.queries.keys() - differing), len(project.queries)
    yield Figure(
        f"{work}: after every refresh", "", "bare DuckDB", f"{exact} equal", f"{count} equal", not differing
    )
