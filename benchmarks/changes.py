"""First builds and changes on many rows, beside bare DuckDB rebuilding."""

from collections.abc import Iterator

import duckdb

from benchmarks.bench import Bench, Figure, Timing, at_most, faster, side_by_side
from benchmarks.projects import CHANGED_ROWS, ROWS_PER_FILE, Large, Project, Small
from benchmarks.workloads import CHAIN, HELD_OUT, HELP_DESK, MARTS, SENSORS, Workload

BARE = "bare DuckDB"
MEMORY_LIMIT_MB = 2000


def chain(bench: Bench) -> Iterator[Figure]:
    yield from _workload(bench, CHAIN)


def csv(bench: Bench) -> Iterator[Figure]:
    yield from _workload(bench, CHAIN.with_csv())


def sensors(bench: Bench) -> Iterator[Figure]:
    yield from _workload(bench, SENSORS)


def marts(bench: Bench) -> Iterator[Figure]:
    yield from _workload(bench, MARTS)


def help_desk(bench: Bench) -> Iterator[Figure]:
    yield from _workload(bench, HELP_DESK)


def held_out(bench: Bench) -> Iterator[Figure]:
    yield from _workload(bench, HELD_OUT)


def worst(bench: Bench) -> Iterator[Figure]:
    """One changed row, where a change is at its most costly beside a rebuild."""
    small = Small(bench, 50, depth=50)
    small.run()
    ours, bare = side_by_side(7, small.change_one_file, small.bare)
    small.check_against()
    yield at_most("one row through 50 tiny models", ours, bare, BARE, 1.5)

    joins = ", ".join(
        f"c{n + 1} AS (SELECT c.* FROM c{n} c LEFT JOIN raw r ON r.id = c.id + {n})" for n in range(9)
    )
    columns = ", ".join(f"id + {n} AS c{n}" for n in range(1500))
    for name, query in (
        ("9 chained LEFT JOINs", f"WITH c0 AS (FROM raw), {joins} FROM c9"),
        ("1,500 columns", f"SELECT {columns} FROM raw"),
    ):
        project = Project(bench, "worst", {"main.raw": "FROM 'ids.csv'", "main.m": query})
        project.write("ids.csv", "id\n" + "".join(f"{number}\n" for number in range(4000)))

        def change(project: Project = project) -> Timing:
            project.write("ids.csv", "77\n", "a")
            return project.run()

        build, ours = side_by_side(5, project.first_build, change)
        project.bare()
        project.check_against()
        yield at_most(f"the first changed row through {name}", ours, build, "the first build", 1.3)


def _workload(bench: Bench, workload: Workload) -> Iterator[Figure]:
    project, name = Large(bench, workload, bench.rows), workload.name
    ours, bare = side_by_side(5, project.first_build, project.bare)
    project.check_against()
    yield at_most(f"{name}: first build", ours, bare, BARE, 1.2)

    ours, bare = side_by_side(3, lambda: add_and_run(project), project.bare)
    project.check_against()
    yield faster(f"{name}: {CHANGED_ROWS} new rows", ours, bare, BARE, 20 if name == CHAIN.name else 10)
    if project.is_csv:
        return

    def correct(files: slice, every: int) -> Timing:
        project.correct(project.files[files], every)
        return project.run()

    ours, bare = side_by_side(
        3, lambda: correct(slice(3, 4), ROWS_PER_FILE // CHANGED_ROWS + 1), project.bare
    )
    project.check_against()
    yield faster(f"{name}: {CHANGED_ROWS} rows corrected", ours, bare, BARE, 4)

    few = max(len(project.files) // 20, 1)
    for label, files, every in (
        ("5% of the rows, in a few files", slice(few), 1),
        ("1% of the rows, in every file", slice(None), 100),
        ("every row", slice(None), 1),
    ):
        ours, bare = side_by_side(1, lambda files=files, every=every: correct(files, every), project.bare)
        project.check_against()
        yield at_most(f"{name}: {label} corrected", ours, bare, BARE, 1.3)
    ours, bare = side_by_side(1, lambda: add_and_run(project, bench.rows // 5), project.bare)
    project.check_against()
    yield at_most(f"{name}: 20% more rows", ours, bare, BARE, 1.3)


def add_and_run(project: Large, count: int = CHANGED_ROWS) -> Timing:
    project.add(count)
    return project.run()


def tenfold(bench: Bench) -> Iterator[Figure]:
    timings = []
    for rows in (bench.rows, bench.rows * 10):
        project = Large(bench, CHAIN, rows)
        project.run()
        project.write("config/memory.sql", f"SET memory_limit = '{MEMORY_LIMIT_MB}MB'")
        project.run()
        timings += side_by_side(5, lambda project=project: add_and_run(project))
    figure = at_most(
        f"chain: {CHANGED_ROWS} new rows on ten times the rows", timings[1], timings[0], "on one tenth", 3
    )
    yield figure._replace(
        target=f"{figure.target}, within a limit of {MEMORY_LIMIT_MB} MB",
        met=figure.met and timings[1].megabytes <= MEMORY_LIMIT_MB,
    )


def growth(bench: Bench) -> Iterator[Figure]:
    project = Large(bench, CHAIN, bench.rows)
    project.run()
    for _ in range(500):
        add_and_run(project)
    warehouse, compacted = project.root / "warehouse.duckdb", project.root / "compacted.duckdb"
    with duckdb.connect() as connection:
        connection.execute(
            f"ATTACH '{warehouse}' AS old (READ_ONLY); "
            f"ATTACH '{compacted}' AS new (STORAGE_VERSION 'v1.4.0'); "
            "COPY FROM DATABASE old TO new"
        )
    project.bare()
    project.check_against()
    ours, theirs = (path.stat().st_size / 1e6 for path in (warehouse, compacted))
    work = "chain: the warehouse after 500 small ticks"
    yield Figure(
        work,
        f"{ours:.0f} MB",
        f"compacted {theirs:.0f} MB",
        f"{ours / theirs:.2f}x",
        "at most 1.5x",
        ours <= 1.5 * theirs,
    )
