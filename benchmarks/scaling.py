"""Every command, and the Python API, at one size and at ten times that, in each direction."""

import shutil
from collections.abc import Callable, Iterator

from benchmarks.bench import Bench, Figure, Timing, at_most, side_by_side
from benchmarks.projects import Small

SHAPES = {
    "models (100, 1,000)": lambda times: {"models": 100 * times},
    "depth (40, 400)": lambda times: {"models": 40 * times, "depth": 40 * times},
    "files (500, 5,000)": lambda times: {"models": 5, "files": 500 * times},
    "columns (50, 500)": lambda times: {"models": 5, "columns": 50 * times},
}
API = "from ondatra_sched import Project\np = Project()\np.run(); p.history(); p.status()"


def _works(project: Small) -> dict[str, Callable[[], Timing]]:
    def command(*arguments: str) -> Callable[[], Timing]:
        return lambda: project.bench.ours(project.root, *arguments)

    def init() -> Timing:
        shutil.rmtree(project.root / "starter", ignore_errors=True)
        return command("init", "starter")()

    return {
        "first build": project.first_build,
        "one file changed": project.change_one_file,
        "idle tick": project.run,
        "run --full": command("run", "--full"),
        "run --dry-run": command("run", "--dry-run"),
        "verify": command("verify"),
        "graph": command("graph"),
        "sql": command("sql", "SELECT count(*) FROM raw.source0"),
        "history --model": command("history", "--model", "raw.source0"),
        "logs": command("logs"),
        "schedule --dry-run": command("schedule", "*/5 * * * *", "--dry-run", "--backend", "systemd"),
        "connections": command("connections"),
        "init": init,
        "Python API": lambda: project.bench.snippet(API, project.root),
    }


def scaling(bench: Bench) -> Iterator[Figure]:
    """For each direction: the first build, one changed file, and whichever other command grew most."""
    for shape, size in SHAPES.items():
        small, large = (_works(Small(bench, name=f"times{times}", **size(times))) for times in (1, 10))
        timings = {work: side_by_side(1, large[work], small[work]) for work in small}
        always = ["first build", "one file changed"]
        worst = max(
            timings.keys() - always, key=lambda work: timings[work][0].seconds / timings[work][1].seconds
        )
        for work in (*always, worst):
            yield at_most(f"ten times the {shape}: {work}", *timings[work], "at one tenth", 10)
