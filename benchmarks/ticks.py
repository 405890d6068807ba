"""Ticks with nothing, or next to nothing, to do."""

import subprocess
from collections.abc import Callable, Iterator

from benchmarks.bench import Bench, Figure, Timing, at_most, side_by_side
from benchmarks.projects import Small
from ondatra_sched.schedule.argv import firing_argv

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

    project.write("models/today.sql", "SELECT now()::DATE AS day")
    ours, python = side_by_side(41, settled(project).run, lambda: bench.snippet("pass"))
    yield at_most("idle tick, with `now()` by the day", ours, python, "python -c pass", 4)

    ours, python = side_by_side(41, _tick_with_edits_waiting(project), lambda: bench.snippet("pass"))
    yield at_most("idle tick, with edits that wait", ours, python, "python -c pass", 3)

    project = settled(Small(bench, 500, files=50))
    ours, python = side_by_side(21, project.run, lambda: bench.snippet("pass"))
    yield at_most("idle tick, 500 models over 5,000 files", ours, python, "python -c pass", 10)


def _tick_with_edits_waiting(project: Small) -> Callable[[], Timing]:
    """Returns a tick as cron would start it, in a repository with an edit that is not committed."""
    who = ("-c", "user.name=bench", "-c", "user.email=bench@localhost")
    for command in (("init", "-q"), ("add", "models"), (*who, "commit", "-qm", "all")):
        subprocess.run(["git", *command], cwd=project.root, check=True)
    argv = firing_argv("crontab", "3f2a91b4", project.root.stat().st_ino, str(project.root), "pipeline")
    for edit in ("SELECT now()::DATE AS day", "SELECT 1 AS day", None):
        if edit:
            project.write("models/today.sql", edit)
        project.bench.ours(project.root, *argv)
    return lambda: project.bench.ours(project.root, *argv)


def small(bench: Bench) -> Iterator[Figure]:
    project = Small(bench, 50)
    ours, bare = side_by_side(7, project.first_build, project.bare)
    project.check_against()
    yield at_most("first build, 50 small models", ours, bare, "bare DuckDB", 1.5)

    project = settled(Small(bench, 500))
    ours, python = side_by_side(11, project.change_one_file, lambda: bench.snippet("import duckdb"))
    project.bare()
    project.check_against()
    yield at_most("one small file changed among 500 models", ours, python, "import duckdb", 3)
