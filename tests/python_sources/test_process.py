"""A source has a process of its own, which ends with all that it started."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.process import Call, run_source
from ondatra_sched.sources.python.rows import fetched_rows
from ondatra_sched.warehouse.session import Session
from tests.support import PROGRAM


def start(project, path="models/a.py", code=None, hear=print, log=print, cancel=None):
    root = str(project.root)
    call = Call(root, str(code or root), path, {}, os.environ, str(project.root / "scratch"))
    return run_source(call, hear, log, cancel)


def rows(fetch):
    with closing(fetch), Session() as session, fetched_rows(session, fetch, None) as fetched:
        return session.rows(f"FROM {fetched.relation}")


POOL = """
import multiprocessing, _helper
from concurrent.futures import ProcessPoolExecutor

def row(n):
    import _late
    return {"n": n * _helper.N * _late.N}

def fetch(state):
    spawn = multiprocessing.get_context("spawn")
    with spawn.Pool(1) as pool:
        yield pool.map(row, [1, 2])
    with ProcessPoolExecutor(1, spawn) as pool:
        yield from pool.map(row, [3])
"""


def test_a_spawned_pool_runs_the_sources_functions(project):
    project.write("models/raw/my-api.py", POOL)
    project.write("models/raw/_helper.py", "N = 2")
    project.write("models/_late.py", "N = 5")
    fetch = start(project, "models/raw/my-api.py")
    assert sorted(fetch.imports) == ["models/_late.py", "models/raw/_helper.py", "models/raw/my-api.py"]
    assert rows(fetch) == [(10,), (20,), (30,)]
    assert not list(project.root.rglob("__pycache__"))


def test_c_code_that_keeps_the_interpreters_lock_may_print_much(project):
    project.write(
        "models/a.py",
        "import ctypes, os\ndef fetch(state):\n"
        " ctypes.PyDLL('ucrtbase' if os.name == 'nt' else None).puts((b'x' * 999 + b'\\n') * 3000)\n"
        " yield {'n': 1}",
    )
    heard = []
    assert rows(start(project, hear=heard.append)) == [(1,)]
    assert heard == ["x" * 999] * 3000 + [""]


def test_a_failed_call_shows_the_users_frames_and_logs_the_rest(project):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        project.write(
            "models/_api.py",
            "from urllib.request import build_opener, ProxyHandler\ndef get():\n"
            f" build_opener(ProxyHandler({{}})).open('http://127.0.0.1:{unheard.getsockname()[1]}')",
        )
        project.write("models/a.py", "import _api\ndef fetch(state):\n yield _api.get()")
        log = []
        with pytest.raises(OndatraError, match=r"^models/a.py:3: the source failed: .*URLError") as failure:
            start(project, log=log.append)
    files = [line.split('"')[1] for line in str(failure.value).splitlines() if line.startswith("  File")]
    assert files == [os.path.join("models", name) for name in ("a.py", "_api.py")]
    assert "request.py" in log[0]


def test_dicts_need_no_duckdb_in_the_sources_process(project):
    body = " yield [{'has': False}] * 99\n yield {'has': 'duckdb' in sys.modules}"
    project.write("models/a.py", f"import sys\ndef fetch(state):\n{body}")
    assert set(rows(start(project))) == {(False,)}


def test_code_comes_from_a_release_and_its_paths_from_the_root(project):
    release = ".ondatra/releases/1"
    source = """
import os, sys, lib.near
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "extra"))
import far
def fetch(state):
    yield {"n": lib.near.N + far.N, "files": " ".join([os.getcwd(), __file__, lib.near.__file__])}
"""
    for folder, number in ((release, 1), (".", 100)):
        for name in ("lib/__init__.py", "lib/near.py", "extra/far.py"):
            project.write(f"{folder}/{name}", f"N = {number}")
    (project.root / "lib/near.py").unlink()
    project.write(f"{release}/models/a.py", source)
    fetch = start(project, code=project.root / release)
    assert sorted(fetch.imports) == ["extra/far.py", "lib/__init__.py", "lib/near.py", "models/a.py"]
    assert rows(fetch) == [(2, " ".join(str(project.root / p) for p in ("", "models/a.py", "lib/near.py")))]

    project.write(f"{release}/extra/far.py", "raise ValueError  # as released")
    with pytest.raises(OndatraError, match="as released"):
        start(project, code=project.root / release)


def test_a_module_that_a_release_lacks_is_pinned_when_it_is_first_imported(project):
    project.write("release/models/a.py", "def fetch(state):\n yield {'n': __import__('lib.late').late.N}")
    for number in (1, 2):
        project.write("lib/late.py", f"N = {number}")
        assert rows(start(project, code=project.root / "release")) == [(1,)]


def test_packages_installed_under_the_root_are_not_the_projects(project, monkeypatch):
    monkeypatch.syspath_prepend(project.write(".venv/lib/site-packages/library.py", "N = 1").parent)
    project.write("models/a.py", "import library\ndef fetch(state):\n yield {'n': library.N}")
    with closing(start(project)) as fetch:
        assert list(fetch.imports) == ["models/a.py"]


def test_sources_run_side_by_side(project):
    for own, other in ("ab", "ba"):
        project.write(
            f"models/{own}.py",
            f"import os, time\ndef fetch(state):\n open('{own}', 'w').close()\n for _ in range(600):\n"
            f"  if os.path.exists('{other}'): return {{'met': '{other}'}}\n  time.sleep(0.05)",
        )
    with ThreadPoolExecutor() as pool:
        fetches = pool.map(lambda name: start(project, f"models/{name}.py"), "ab")
        assert list(map(rows, fetches)) == [[("b",)], [("a",)]]


# The source and its child each hold a connection, which closes only when they end.
STUBBORN = """
import signal, socket, subprocess, sys
STAY = '''
import signal, socket
signal.signal(signal.SIGINT, signal.SIG_IGN)
held = socket.create_connection(("127.0.0.1", %d))
sum(range(10**11))
'''
def fetch(state):
    subprocess.Popen([sys.executable, "-c", STAY.replace("sum(range(10**11))", "held.recv(1)")])
    exec(STAY)
"""


@pytest.fixture
def listener(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        project.write("models/a.py", STUBBORN % server.getsockname()[1])
        yield server


def assert_both_end(listener, stop):
    with listener.accept()[0] as one, listener.accept()[0] as other:
        stop()
        for connection in (one, other):
            connection.settimeout(30)
            try:
                assert connection.recv(1) == b""
            except ConnectionResetError:
                assert sys.platform == "win32"


def test_a_stop_ends_a_source_that_is_stuck_in_c_and_its_children(project, listener):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(start, project, cancel=cancel)
        assert_both_end(listener, cancel.set)
        assert isinstance(running.exception(), KeyboardInterrupt)
    assert not list((project.root / "scratch").iterdir())


def test_they_end_when_the_run_is_killed(project, listener):
    with subprocess.Popen([PROGRAM, "run"], cwd=project.root) as run:
        assert_both_end(listener, run.kill)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process outright")
def test_a_stopped_source_may_clean_up(project):
    project.write(
        "models/a.py",
        "import time\ndef fetch(state):\n try:\n  print('begun')\n  time.sleep(60)\n finally: print('end')",
    )
    with subprocess.Popen([PROGRAM, "run"], cwd=project.root, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr.readline() == "begun\n"
        run.terminate()
        assert (run.stderr.readline(), run.wait(30)) == ("end\n", 128 + signal.SIGTERM)
