"""TPC-H's queries as models, under refreshes that add and delete orders."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Figure, backdate
from benchmarks.workloads import Project

SCALE = 0.1
REFRESHES = 6
ORDERS_PER_REFRESH = 5
STILL_TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp")
ORDER_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}


def tpch(bench: Bench) -> Iterator[Figure]:
    generated = bench.folder("tpch-data")
    generator = bench.environment("tpchgen", "tpchgen-cli") / "tpchgen-cli"
    subprocess.run(
        [generator, "parquet", "-s", str(SCALE), "--output-dir", generated], check=True, capture_output=True
    )
    backdate(*generated.iterdir())
    queries = re.findall(r"-- Q(\d+)\n(.*?);", (Path(__file__).parent / "tpch.sql").read_text(), re.DOTALL)
    models = {f"main.{table}": f"FROM '{generated / table}.parquet'" for table in STILL_TABLES}
    models |= {f"main.{table}": f"FROM 'data/{table}/*.parquet'" for table in ORDER_KEYS}
    project = Project(bench, "tpch", models | {f"tpch.q{number}": query for number, query in queries})

    def write(name: str, lowest: int, highest: int) -> None:
        """The orders at these places of a fixed shuffle, with their lines."""
        shuffled = f"SELECT o_orderkey FROM '{generated}/orders.parquet' ORDER BY hash(o_orderkey)"
        chosen = f"{shuffled} LIMIT {highest - lowest} OFFSET {lowest}"
        for table, key in ORDER_KEYS.items():
            query = f"FROM '{generated / table}.parquet' WHERE {key} IN ({chosen}) ORDER BY {key}"
            project.copy_to(f"data/{table}/{name}.parquet", query)

    held_back = REFRESHES * ORDERS_PER_REFRESH
    write("base", held_back, 10**9)
    project.run()
    actions: dict[str, list[tuple[str, str]]] = {f"tpch.q{number}": [] for number, _ in queries}
    for refresh in range(REFRESHES):
        step = refresh * ORDERS_PER_REFRESH
        write(f"refresh{refresh}", step, step + ORDERS_PER_REFRESH)
        write("base", held_back + step + ORDERS_PER_REFRESH, 10**9)
        report = subprocess.run(
            [bench.program, "run", "--json"], cwd=project.root, capture_output=True, check=True
        )
        for model in json.loads(report.stdout)["models"]:
            actions.get(model["name"], []).append(
                (model["action"], model["reason"].partition("incremental: ")[2])
            )
        project.bare()
        project.check_against()
    for name, taken in actions.items():
        print(name, sorted(set(taken)), file=sys.stderr)
    kinds = [{action for action, _ in taken} for taken in actions.values()]
    always, sometimes = kinds.count({"incremental"}), kinds.count({"incremental", "rebuild"})
    ours = (
        f"{always} incremental at every refresh, {sometimes} at some, "
        f"{kinds.count({'rebuild'})} rebuilt, {kinds.count({'skip'})} not affected"
    )
    yield Figure(
        f"TPC-H, scale {SCALE}, {REFRESHES} refreshes",
        ours,
        "bare DuckDB",
        f"{len(kinds)} exact",
        "22 exact",
        len(kinds) == 22,
    )
