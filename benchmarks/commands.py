"""The commands that look at a schedule, and named jobs. These need a systemd user manager of their own.

python -m benchmarks.commands WORK_FOLDER, which `commands` runs under tests/schedule's with-systemd.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import REPOSITORY, Bench, Figure, Timing, at_most, side_by_side
from benchmarks.projects import Small
from benchmarks.ticks import settled

TICKS_IN_A_YEAR = 365 * 24 * 12
TYPER_APP = "import typer\napp = typer.Typer()\napp.command()(lambda: None)\napp([])"

# Every twentieth tick did work. They go through the product's own recording and log.
_A_YEAR = """
import sys, time
from ondatra_sched.project.layout import find_layout
from ondatra_sched.runs.history.writer import HistoryWriter
from ondatra_sched.runs.logs.writer import append_to_log
from ondatra_sched.runs.outcome import Outcome, Start
from ondatra_sched.runs.history.recording import Recording
from ondatra_sched.runs.report import ModelResult

layout = find_layout()
class Unsynced(HistoryWriter):
    def change(self, edit, *, durable=False):
        return super().change(edit)
history = Unsynced(layout, print)
for tick in range({ticks}):
    action = "skip" if tick % 20 else "incremental"
    outcome = Outcome.of_models([ModelResult(f"mart.model{{n}}", action, "a reason") for n in range(50)])
    start = Start("pipeline", "schedule", by_os=True)
    outcome.at = time.time()
    Recording(history, start).end(outcome)
    append_to_log(layout, "pipeline", "scheduled run: nothing changed in 50 models (3ms)")
"""


def commands(bench: Bench) -> Iterator[Figure]:
    with_systemd = next((REPOSITORY / "tests").rglob("with-systemd"))
    argv = [with_systemd, sys.executable, "-m", "benchmarks.commands", bench.work]
    done = subprocess.run(argv, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        yield Figure(
            "schedule, history, logs, sync", "not measured", "", "they need root and systemd", "", None
        )
    yield from (Figure(*json.loads(line)) for line in done.stdout.splitlines())


def _after_a_year(bench: Bench) -> Iterator[Figure]:
    project = settled(Small(bench, 50))
    bench.snippet(_A_YEAR.format(ticks=TICKS_IN_A_YEAR), project.root)
    bench.ours(project.root, "schedule", "0 0 1 1 *")
    for command in ("schedule", "history", "logs"):
        ours, typer = side_by_side(
            15, lambda command=command: bench.ours(project.root, command), lambda: bench.snippet(TYPER_APP)
        )
        yield at_most(f"`{command}` after a year of ticks", ours, typer, "an empty Typer app", 2)
    bench.ours(project.root, "schedule", "remove")


def _jobs(bench: Bench) -> Iterator[Figure]:
    project = settled(Small(bench, 5))

    def write_jobs(count: int) -> None:
        jobs = (f'[jobs.job{n}]\ncron = "{n % 60} 0 1 1 *"\nsql = "SELECT 1"\n' for n in range(count))
        project.write("ondatra.toml", "".join(jobs))

    def sync(count: int) -> Timing:
        write_jobs(count)
        timing = bench.ours(project.root, "schedule", "sync")
        bench.ours(project.root, "schedule", "remove", "--all")
        return timing

    hundred, one = side_by_side(3, lambda: sync(100), lambda: sync(1))
    yield at_most("syncing 100 jobs", hundred, one, "one job", 5)

    script = "import duckdb\nduckdb.connect('warehouse.duckdb').execute('SELECT 1').fetchall()"
    ours, bare = side_by_side(
        15,
        lambda: bench.ours(project.root, "run", "--job", "job0"),
        lambda: bench.snippet(script, project.root),
    )
    yield at_most("a `SELECT 1` job", ours, bare, "a bare script", 1.5)


if __name__ == "__main__":
    inside = Bench(Path(sys.argv[1]), 0)
    for figure in (*_after_a_year(inside), *_jobs(inside)):
        print(json.dumps(figure), flush=True)
