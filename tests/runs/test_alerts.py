import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs import delivery
from tests.runs.ticks import kept_bytes, open_gate, settle, start_at_gate, tick, timer_argv

GOOD, BAD = "SELECT 1 AS n", "SELECT error('<!channel> & more') AS n"
RECORDER = [sys.executable, "-c", "import sys; open('told', 'a').write(sys.stdin.read())"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answering.wait()
        status = 200 if self.path == "/moved" else self.server.status
        if status == 200:
            self.server.heard.append((self.path, body and json.loads(body), self.headers))
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status, server.answering = [], 200, threading.Event()
        server.answering.set()
        server.url = f"http://127.0.0.1:{server.server_port}/s3cr3t-path"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def events(server):
    return [body["event"] for _, body, _ in server.heard]


def told(project):
    path = project.root / "told"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def with_command(project, more=""):
    project.write("ondatra.toml", f"[alerts]\ncommand = {json.dumps(RECORDER)}\n{more}")


def test_each_channel_fires_once_on_failure_and_once_on_recovery(project, server):
    with_command(project, 'webhook = "${HOOK}"')
    project.write(".env", f"HOOK={server.url}")
    for sql in (GOOD, BAD, BAD, GOOD, GOOD):
        project.model("a", sql)
        tick(project)
    assert events(server) == [details["event"] for details in told(project)] == ["failed", "recovered"]
    assert (told(project)[0]["job"], told(project)[0]["failed_models"]) == ("pipeline", ["main.a"])
    _, body, headers = server.heard[0]
    assert headers["Content-Type"] == "application/json"
    assert "&lt;!channel&gt; &amp; more" in body["text"]


def test_a_typed_run_alerts_nobody_but_the_idle_tick_after_it_tells_of_the_recovery(project):
    with_command(project)
    project.model("a", BAD)
    project.cli("run")
    assert told(project) == []
    tick(project)
    project.model("a", GOOD)
    settle(project)
    assert "nothing changed" in tick(project).stdout
    assert [details["event"] for details in told(project)] == ["failed", "recovered"]


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("config/a.sql", "SELEC"),
        (".env", "not a pair"),
        ("ondatra.toml", "[jobs.x\n"),
        ("ondatra.toml", "[job]"),
    ],
)
def test_a_failure_before_the_dag_alerts(project, name, mistake):
    with_command(project)
    project.model("a", GOOD)
    project.append(name, mistake)
    assert tick(project).returncode == 1
    assert [name in details["error"] for details in told(project)] == [True]


def test_a_named_job_alerts_after_its_last_retry_and_apart_from_the_pipeline(project):
    with_command(project, '[jobs.purge]\ncron = "@daily"\nsql = "FROM missing"\nretries = 1')
    project.model("a", GOOD)
    assert (tick(project, "purge").returncode, tick(project).returncode) == (1, 0)
    assert [(d["job"], d["event"], d["attempt"]) for d in told(project)] == [("purge", "failed", 2)]


def test_a_killed_tick_is_told_by_the_next(project):
    with_command(project)
    process = start_at_gate(project, *timer_argv(project))
    process.kill()
    open_gate(project, process)
    tick(project)
    assert [details["status"] for details in told(project)] == ["interrupted", "ok"]


def test_what_was_not_delivered_is_sent_later_in_order_and_fails_no_run(project, server):
    with_command(project, f'webhook = "{server.url}"')
    server.status = 500
    project.model("a", BAD)
    assert "answered 500" in tick(project).stderr
    project.model("a", GOOD)
    assert tick(project).returncode == 0
    server.status = 200
    tick(project)
    tick(project)
    assert events(server) == [details["event"] for details in told(project)] == ["failed", "recovered"]
    assert b"s3cr3t" not in kept_bytes(project)


def test_the_heartbeat_follows_every_tick(project, server):
    project.write("ondatra.toml", f'[alerts]\nheartbeat = "{server.url}?rid=1"')
    project.model("a", GOOD)
    settle(project)
    tick(project)
    project.model("a", BAD)
    tick(project)
    assert [path for path, _, _ in server.heard] == ["/s3cr3t-path?rid=1", "/s3cr3t-path/fail?rid=1"]
    assert b"s3cr3t" not in kept_bytes(project)


def test_delivery_has_a_time_limit(server, monkeypatch, tmp_path):
    monkeypatch.setattr(delivery, "TIME_LIMIT_SECONDS", 0.2)
    server.answering.clear()
    with pytest.raises(OndatraError, match="no answer within"):
        delivery.ping(server.url, failed=False)
    with pytest.raises(OndatraError, match="took more than"):
        delivery.run_command(
            [sys.executable, "-c", "import time; time.sleep(600)"], "x" * 10**6, str(tmp_path), {}
        )


def test_a_command_that_fails_says_why(tmp_path):
    with pytest.raises(OndatraError, match="code 1: no mail"):
        delivery.run_command([sys.executable, "-c", "raise SystemExit('no mail')"], "{}", str(tmp_path), {})
    with pytest.raises(OndatraError, match="cannot start"):
        delivery.run_command(["./missing"], "{}", str(tmp_path), {})


def test_a_redirect_that_would_drop_the_message_is_no_delivery(server):
    server.status = 302
    details = {"event": "failed", "project": "p", "job": "j", "host": "h", "error": "e"}
    with pytest.raises(OndatraError, match="redirects"):
        delivery.post_to_webhook(server.url, details)


def test_a_login_in_the_url_is_sent_and_a_bad_url_is_not_repeated(server):
    delivery.ping(server.url.replace("//", "//me:p%40ss@"), failed=False)
    assert server.heard[0][2]["Authorization"] == "Basic bWU6cEBzcw=="
    with pytest.raises(OndatraError) as raised:
        delivery.ping(server.url + " x", failed=False)
    assert str(raised.value) == "its URL is not valid"
