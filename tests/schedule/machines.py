"""Places where a test may install schedules without touching the user's own."""

import json
import os
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import pytest

from ondatra_sched.runs.history.reader import list_runs
from tests.support import PROGRAM

TOOLS = Path(__file__).parent / "tools"
_REAL_PATH = os.environ["PATH"]  # at import, before conftest.py hides the schedulers
AWKWARD_NAME = "my 100% $hop's data & Ünï" if os.name == "nt" else 'my 100% $hop\'s "data" & Ünï'
_TIMEOUT_SECONDS = 180  # cron may take a minute to load a line, and another to fire it

# Half a year away, so that neither comes due in a test, whatever the date.
FAR_MONTH = (date.today().month + 5) % 12 + 1
FAR = f"0 0 1 {FAR_MONTH} *"
FAR_TOO = f"0 6 2 {FAR_MONTH} *"

_AGENT = """
import json, os, subprocess, sys
print(json.dumps(os.environ["HOME"]), flush=True)
for line in sys.stdin:
    argv, cwd, env = json.loads(line)
    env = {name: value for name, value in {**os.environ, **env}.items() if value is not None}
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, errors="surrogateescape", timeout=100)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""

# Holds a run until the test lets it go.
GATED_SOURCE = """
import os, time

def fetch(state):
    with open("entered", "a") as file:
        file.write("x")
    for _ in range(12_000):
        if os.path.exists("gate"):
            break
        time.sleep(0.05)
    yield {"n": 1}
"""


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def wait_until(condition, pause=0.05):
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(pause)
    return result


def ended_runs(project, count=1, job="pipeline"):
    """Oldest first, once there are that many."""

    def ended():
        runs = [run for run in list_runs(project.layout, job) if run.status != "running"]
        return runs[::-1] if len(runs) >= count else None

    return wait_until(ended)


class Machine:
    """Runs commands under `wrapper`, which may start a scheduler in namespaces of its own."""

    def __init__(self, backend, wrapper=(), path=None):
        self.backend = backend
        self._agent = subprocess.Popen(
            [*wrapper, sys.executable, "-c", _AGENT],
            env={**os.environ, "PATH": path or _REAL_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        probe = self._agent.stdout.readline()
        if not probe:
            unavailable(f"no private {backend} can start here: {self._agent.communicate()[1].strip()}")
        self.home = Path(json.loads(probe))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._agent.communicate(timeout=30)

    def call(self, *argv, cwd="/", env=None):
        print(json.dumps([list(map(str, argv)), str(cwd), env or {}]), file=self._agent.stdin, flush=True)
        return subprocess.CompletedProcess(argv, *json.loads(self._agent.stdout.readline()))

    def schedule(self, project, *arguments, code=0, env=None, program=PROGRAM):
        done = self.call(program, "schedule", *arguments, cwd=project.root if project else "/", env=env)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, project, *arguments, **options):
        return json.loads(self.schedule(project, *arguments, "--json", **options).stdout)

    def install(self, project, cron=FAR, *arguments, **options):
        return self.json(project, cron, "--backend", self.backend, *arguments, **options)

    def systemctl(self, *arguments):
        return self.call("systemctl", "--user", *arguments).stdout.strip()


def real(backend):
    if sys.platform != "linux" or os.geteuid() != 0:
        unavailable(f"a private {backend} needs root on Linux")
    return Machine(backend, [TOOLS / ("with-cron" if backend == "crontab" else "with-systemd")])


def write_program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(script)
    (folder / name).chmod(0o755)
    return folder


def faked(backend, folder):
    if (sys.platform, backend) == ("win32", "schtasks"):
        write_program(folder, "schtasks.bat", f'@"{sys.executable}" -IS "{TOOLS / "schtasks.py"}" %*\n')
        return Machine(backend, path=str(folder))
    if sys.platform != "linux":
        pytest.skip("the stand-ins read /proc")
    name = {"launchd": "launchctl"}.get(backend, backend)
    write_program(folder, name, f"#!{sys.executable} -IS\n{(TOOLS / f'{name}.py').read_text()}")
    return Machine(backend, path=str(folder))
