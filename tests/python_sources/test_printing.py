"""Whatever a source prints, and however, loses its secrets and stays out of stdout."""

import subprocess
import sys

import pytest

from tests.runs.ticks import printed, tick

NOISY = """
import ctypes, os, subprocess, sys

def fetch(state):
    token = os.environ["API_TOKEN"]
    print("python", token[:4], end="", flush=True)
    print(token[4:])
    child = "import sys; print('child', sys.argv[1]); sys.exit('dying ' + sys.argv[1])"
    subprocess.run([sys.executable, "-c", child, token])
    libc = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    libc.puts(b"c " + token.encode())
    os.chdir("..")
    yield {"id": 1}
"""
SAID = [f"{who} ${{API_TOKEN}}" for who in ("python", "child", "dying", "c")]


@pytest.fixture
def noisy(project):
    project.write(".env", "API_TOKEN=s3cret-token\n")
    project.write("models/noisy.py", NOISY)
    return project


def through_the_api(project, before=""):
    code = f"import os, sys, ondatra_sched; {before}\nsys.exit(ondatra_sched.Project().run()['error'])"
    return subprocess.run([sys.executable, "-c", code], cwd=project.root, capture_output=True, text=True)


def test_a_tick_logs_it(noisy):
    done = tick(noisy)
    log = noisy.cli("logs").stdout
    assert [(log.count(line), done.stderr.count(line)) for line in SAID] == [(1, 1)] * 4
    assert "s3cr" not in log + done.stdout + done.stderr


def test_json_stays_one_value(noisy):
    done = noisy.cli("run", "--json")
    assert (printed(done)["status"], sorted(done.stderr.splitlines())) == ("ok", sorted(SAID))


def test_the_api_sends_it_to_stderr(noisy):
    done = through_the_api(noisy)
    assert (done.stdout, sorted(done.stderr.splitlines())) == ("", sorted(SAID))


def test_a_source_runs_with_no_standard_streams_as_under_pythonw(project):
    project.write("models/a.py", "def fetch(state):\n print('hello')\n yield {'n': 1}")
    shut = "sys.stdout = sys.stderr = sys.__stdout__ = sys.__stderr__ = None; os.close(1); os.close(2)"
    assert (through_the_api(project, shut).returncode, project.rows("a")) == (0, [(1,)])


def test_much_output_and_a_child_that_is_left_running_hold_nothing_up(project):
    source = """
import os, subprocess, sys
def fetch(state):
    for _ in range(300):
        os.write(1, b"x" * 9999 + b"\\n")
    os.write(2, b"unfinished")
    yield {"pid": subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid}
"""
    project.write("models/a.py", source)
    done = project.cli("run")
    assert done.stderr.splitlines() == ["x" * 9999] * 300 + ["unfinished"]
