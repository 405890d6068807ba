import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlparse

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.comments import comment_lines
from tests.support import REPOSITORY

MERGE = "# @kind: merge\n# @unique_key: id\n"


def source(project, body, head=""):
    project.write(
        "models/raw/users.py", f"{head}def fetch(state):\n    " + body.replace("\n", "\n    ") + "\n"
    )


def run(project, body, head="", **request):
    source(project, body, head)
    return project.run(**request)["raw.users"]


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        after = int(parse_qs(urlparse(self.path).query)["after"][0])
        refused = self.headers["Authorization"] != "Bearer s3cret-token" or after == self.server.fails_after
        self.send_response(500 if refused else 200)
        self.end_headers()
        self.wfile.write(json.dumps([u for u in self.server.users if u["revision"] > after][:2]).encode())

    def log_message(self, *_):
        pass


def test_the_manuals_example_survives_a_failure_halfway(project, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    manual = (REPOSITORY / "docs/python-sources.md").read_text(encoding="utf-8")
    project.write("models/raw/users.py", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.users, server.fails_after = [{"id": n, "revision": n} for n in (1, 2, 3)], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        project.write(".env", f"API_URL=http://127.0.0.1:{server.server_port}\nAPI_TOKEN=s3cret-token\n")
        project.run()
        server.users += [{"id": n, "revision": revision} for n, revision in ((1, 4), (4, 5), (1, 6))]
        server.fails_after = 5
        assert "HTTP Error 500" in project.run()["raw.users"].reason
        assert project.rows("raw.users") == [(1, 1), (2, 2), (3, 3)]
        server.fails_after = None
        project.run()
        server.shutdown()
    assert project.rows("raw.users") == [(1, 6), (2, 2), (3, 3), (4, 5)]
    assert "API_TOKEN" not in os.environ


def test_the_cursor_commits_with_the_rows_and_only_reset_clears_it(project):
    body = "state['n'] = state.get('n', 0) + 1\nyield {'n': state['n']}"
    head = "# @kind: append\n"
    run(project, body, head)
    assert run(project, body, head + "# @constraint: n < 2\n").action == "failed"
    run(project, body, head, full=True)
    assert project.rows("raw.users") == [(1,), (2,)]
    run(project, body, head, reset=("raw.users",))
    assert project.rows("raw.users") == [(1,)]


@pytest.mark.parametrize("head", ["", "# @kind: scd2\n# @unique_key: id\n"])
def test_a_cursor_needs_append_or_merge(project, head):
    run(project, "yield {'id': 1}", head)
    reason = run(project, "state['at'] = 2\nyield {'id': 2}", head).reason
    assert "append" in reason
    assert "merge" in reason
    assert project.query("SELECT id FROM raw.users") == [(1,)]


@pytest.mark.parametrize("kind", ["append", "merge", "scd2", "table"])
def test_the_last_of_a_repeated_key_wins(project, kind):
    head = f"# @kind: {kind}\n# @unique_key: id\n"
    result = run(project, "return ({'id': n % 2, 'rowid': -n} for n in range(300_000))", head)
    assert result.action == "rebuild", result.reason
    assert project.rows("(SELECT id, rowid FROM raw.users)") == [(0, -299_998), (1, -299_999)]


@pytest.mark.parametrize("head", ["", MERGE])
def test_dependants_skip_when_the_rows_are_the_same(project, head):
    project.model("total", "SELECT count(*) AS n FROM raw.users")
    run(project, "yield {'id': 1, 'v': None}", head)
    assert project.actions()["main.total"] == "skip"


@pytest.mark.parametrize(
    ("head", "again"),
    [
        ("", "{'id': 1}"),
        (MERGE, "{'id': 1}"),
        ("# @kind: append\n", "[]"),
        ("", "polars.DataFrame({'id': [1]})"),
    ],
)
def test_a_fetch_that_brings_nothing_new_leaves_the_warehouse_unwritten(project, head, again):
    head += "import os\n" + "import polars\n" * ("polars" in again)
    first = again.replace("[]", "{'id': 1}")
    run(project, f"yield {again} if os.path.exists('again') else {first}", head)
    project.write("again", "")
    with open(project.database, "rb") as file:
        before = file.read(), os.stat(project.database).st_mtime_ns
        assert project.actions() == {"raw.users": "skip"}
        file.seek(0)
        assert (file.read(), os.stat(project.database).st_mtime_ns) == before


def test_an_append_without_a_key_takes_the_same_fetch_again(project):
    for _ in range(2):
        run(project, "yield {'id': 1}", "# @kind: append\n")
    assert project.rows("raw.users") == [(1,), (1,)]


def test_types_follow_the_values_from_fetch_to_fetch(project):
    for number, row in enumerate(["'a': None, 'b': 'x'", "'a': 1, 'b': 2", "'a': 0.5, 'b': [3]"]):
        run(project, f"yield {{'id': {number}, {row}}}", MERGE)
    empty = run(project, "return []", MERGE)
    assert (empty.action, empty.warnings) == ("incremental", ())
    assert project.rows("raw.users") == [(0, None, '"x"'), (1, 1.0, '"2"'), (2, 0.5, "[3]")]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("yield {'id': 1}\n1 / 0", ["users.py:3: the source failed: ZeroDivisionError: div", "1 / 0"]),
        ("import sys\nsys.exit(0)", ["users.py:3", "sys.exit(0)"]),
        ("import not_installed", ["users.py:2", "Install its package"]),
        ("import os\nos._exit(9)", ["users.py: its process ended with exit code 9"]),
        ("x = = 1", ["users.py:2: the source failed: SyntaxError"]),
    ],
)
def test_errors_show_the_sources_traceback_and_not_ours(project, body, said):
    reason = run(project, body).reason
    assert [text for text in said if text not in reason] == []
    assert "ondatra_sched" not in reason


def test_an_interrupt_goes_through(project):
    with pytest.raises(KeyboardInterrupt):
        run(project, "raise KeyboardInterrupt")


def test_helpers_are_imported_anew_and_leave_no_bytecode(project, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    head = "import _near, _far, lib.numbers\nfrom ._near import N\n"
    for number in (1, 2):
        for name in ("models/raw/_near.py", "models/_far.py", "lib/numbers.py"):
            project.write(name, f"N = {number}")
        run(project, "yield {'n': _near.N + _far.N + lib.numbers.N + N}", head)
        assert project.rows("raw.users") == [(4 * number,)]
    assert not list(project.root.rglob("__pycache__"))


@pytest.mark.skipif(os.name == "nt", reason="the parent there is a launcher")
def test_what_a_killed_fetch_left_is_removed(project):
    source(
        project, "yield from [{'id': 1}] * 100\nos.kill(os.getppid(), 9)\ntime.sleep(60)", "import os, time\n"
    )
    project.cli("run")
    (left,) = project.root.rglob("fetch-*")
    run(project, "yield {'id': 1}")
    assert not left.exists()


def test_only_real_comments_are_directives():
    assert comment_lines('"""\n# @kind: no\n"""\nx = "#"  # @every: 1h\n', "s.py") == [(4, "# @every: 1h")]
    with pytest.raises(OndatraError, match=r"s\.py:2"):
        comment_lines('x = 1\ny = """', "s.py")
