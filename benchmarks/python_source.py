"""Loads the same dicts into DuckDB with a Python source and with dlt, and times sources that wait."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Figure, Timing, at_most, side_by_side, timed

_PAGES = """
def pages():
    for start in range(0, {rows}, 10_000):
        yield [
            {{"id": n, "name": f"user {{n}}", "team": "abcdefg"[n % 7], "score": n / 8, "paid": n % 3 == 0}}
            for n in range(start, min(start + 10_000, {rows}))
        ]
"""
_OURS = """
# @kind: append
def fetch(state):
    for page in pages():
        yield from page
"""
# Whole pages and Parquet are its fast way.
_DLT = """
import dlt
destination = dlt.destinations.duckdb("warehouse.duckdb")
pipeline = dlt.pipeline("users", pipelines_dir="pipelines", destination=destination, dataset_name="raw")
pipeline.run(dlt.resource(pages, name="users"), loader_file_format="parquet")
"""
_COMPARE = """
import sys, duckdb
query = "SELECT count(*), sum(hash(id, name, team, score, paid)) FROM raw.users"
ours, theirs = (duckdb.connect(path, read_only=True).execute(query).fetchall() for path in sys.argv[2:])
if ours != theirs or ours[0][0] != int(sys.argv[1]):
    sys.exit(f"The rows differ: {ours} and {theirs}")
"""


def load_dicts(
    program: Path, dlt_python: Path, scratch: Path, rows: int = 1_000_000, repeats: int = 1
) -> tuple[Timing, Timing]:
    """Time our load, then dlt's, each from nothing. `dlt_python` has `dlt[duckdb,parquet]`."""
    pages = _PAGES.format(rows=rows)

    def load(folder: Path, file: str, code: str, *argv: object) -> Timing:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / file).parent.mkdir(parents=True)
        (folder / file).write_text(pages + code)
        return timed(argv, folder)

    ours, theirs = side_by_side(
        repeats,
        lambda: load(scratch / "ours", "models/raw/users.py", _OURS, program, "run"),
        lambda: load(scratch / "dlt", "load.py", _DLT, dlt_python, "load.py"),
    )
    databases = [scratch / name / "warehouse.duckdb" for name in ("ours", "dlt")]
    subprocess.run([dlt_python, "-c", _COMPARE, str(rows), *databases], check=True)
    return ours, theirs


def waiting(bench: Bench) -> Iterator[Figure]:
    project = bench.folder("waiting")
    (project / "models").mkdir()
    for number in range(10):
        source = "import time\ndef fetch(state):\n    time.sleep(1)\n    yield {'at': time.time()}\n"
        (project / "models" / f"source_{number}.py").write_text(source)
    bench.ours(project)
    (ours,) = side_by_side(3, lambda: bench.ours(project))
    yield at_most("ten Python sources that each wait a second", ours, Timing(1, 0), "one wait", 2)
