"""The environments that the benchmarks run in, and timing whole processes there."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).parent.parent

# A child's peak memory starts at its parent's, so a small process of its own does the measuring.
_STOPWATCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - started, usage.ru_maxrss / (1024 if sys.platform == "linux" else 1024**2))
sys.exit(os.waitstatus_to_exitcode(status))
"""
_TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
}


class Timing(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"


class Figure(NamedTuple):
    work: str
    ours: str
    other: str
    result: str
    target: str
    met: bool | None


def at_most(work: str, ours: Timing, other: Timing, name: str, ratio: float) -> Figure:
    found = ours.seconds / other.seconds
    return Figure(
        work, _with_memory(ours), f"{name} {other}", f"{found:.2f}x", f"at most {ratio:g}x", found <= ratio
    )


def faster(work: str, ours: Timing, other: Timing, name: str, ratio: float) -> Figure:
    found = other.seconds / ours.seconds
    return Figure(
        work,
        _with_memory(ours),
        f"{name} {other}",
        f"{found:.1f}x faster",
        f"{ratio:g}x faster",
        found >= ratio,
    )


def _with_memory(timing: Timing) -> str:
    return f"{timing}, {timing.megabytes:.0f} MB"


def timed(argv: Sequence[object], cwd: Path) -> Timing:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = [sys.executable, "-SI", "-c", _STOPWATCH, *map(str, argv)]
    done = subprocess.run(command, cwd=cwd, env=environment | _TELEMETRY_OFF, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, argv))} in {cwd} exited {done.returncode}:\n{done.stderr}")
    return Timing(*map(float, done.stdout.split()))


def side_by_side(repeats: int, *contenders: Callable[[], Timing]) -> list[Timing]:
    """Takes turns, so that a busy moment costs all alike. The median time and the highest memory of each."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [
        Timing(statistics.median(t.seconds for t in timings), max(t.megabytes for t in timings))
        for timings in zip(*rounds, strict=True)
    ]


def backdate(*paths: Path) -> None:
    """A run waits for a file that is under a second old, and that wait is not what is measured."""
    past = time.time() - 60
    for path in paths:
        os.utime(path, (past, past))


@dataclass
class Bench:
    work: Path
    rows: int

    def install_ours(self) -> None:
        source = self.folder("source")
        for name in ("ondatra_sched", "templates"):
            shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(REPOSITORY / name, source)
        _pip(self.environment("ours"), source)

    @property
    def python(self) -> Path:
        return self.environment("ours") / "python"

    @property
    def program(self) -> Path:
        return self.environment("ours") / "ondatrasql"

    def environment(self, name: str, *requirements: str) -> Path:
        """The bin folder of a byte-compiled environment, which later runs use again."""
        folder = self.work / "environments" / name
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            if requirements:
                _pip(folder / "bin", *requirements)
            (folder / "ready").touch()
        return folder / "bin"

    def folder(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        (self.work / name).mkdir(parents=True)
        return self.work / name

    def ours(self, project: Path, *arguments: object) -> Timing:
        return timed([self.program, *(arguments or ["run"])], project)

    def snippet(self, code: str, cwd: Path | None = None) -> Timing:
        return timed([self.python, "-c", code], cwd or self.work)


def _pip(bin_folder: Path, *requirements: object) -> None:
    done = subprocess.run(
        [bin_folder / "pip", "install", *map(str, requirements)], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
