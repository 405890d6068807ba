"""Ticks with nothing, or next to nothing, to do."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Figure, at_most, side_by_side
from benchmarks.workloads import Small

IDLE_MEGABYTES = 20


def settled(project: Small) -> Small:
    project.run()
    project.run()
    return project


def idle(bench: Bench) -> Iterator[Figure]:
    project = settled(Small(bench, 50))
    ours, python = side_by_side(41, project.run, lambda: bench.snippet("pass"))
    figure = at_most("idle tick, 50 models", ours, python, "python -c pass", 3)
    yield figure._replace(
        target=f"{figure.target}, {IDLE_MEGABYTES} MB", met=figure.met and ours.megabytes < IDLE_MEGABYTES
    )

    ours, python = side_by_side(
        41, lambda: bench.ours(project.root, "run", "--json"), lambda: bench.snippet("pass")
    )
    yield at_most("idle `run --json`, 50 models", ours, python, "python -c pass", 4)

    project = settled(Small(bench, 500, files=50))
    ours, python = side_by_side(21, project.run, lambda: bench.snippet("pass"))
    yield at_most("idle tick, 500 models over 5,000 files", ours, python, "python -c pass", 10)


def small(bench: Bench) -> Iterator[Figure]:
    project = Small(bench, 50)
    ours, bare = side_by_side(7, project.first_build, project.bare)
    project.check_against()
    yield at_most("first build, 50 small models", ours, bare, "bare DuckDB", 2.5)

    project = settled(Small(bench, 500))
    ours, python = side_by_side(11, project.change_one_file, lambda: bench.snippet("import duckdb"))
    project.bare()
    project.check_against()
    yield at_most("one small file changed among 500 models", ours, python, "import duckdb", 3)
