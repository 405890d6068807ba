import json
import sys
import time

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.runs.alerts import command, web
from ondatra_sched.runs.alerts.health import signal_problems
from tests.runs.ticks import kept_bytes, open_gate, printed, settle, start_at_gate, tick, timer_argv

GOOD, BAD = "SELECT 1 AS n", "SELECT error('<!channel> & more') AS n"
RECORDER = [sys.executable, "-c", "import sys; open('told', 'a').write(sys.stdin.read())"]


def events(server):
    return [heard.body["event"] for heard in server.heard]


def told(project):
    path = project.root / "told"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def problems(project):
    return list(signal_problems(project.layout, "pipeline", time.time()))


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
    _, body, headers, _ = server.heard[0]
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
    assert ["not delivered yet: the server answered 500" in text for text in problems(project)] == [True]
    server.status = 200
    tick(project)
    tick(project)
    assert problems(project) == []
    assert events(server) == [details["event"] for details in told(project)] == ["failed", "recovered"]
    assert b"s3cr3t" not in kept_bytes(project)


def test_the_heartbeat_follows_every_tick(project, server):
    project.write("ondatra.toml", f'[alerts]\nheartbeat = "{server.url}?rid=1"')
    project.model("a", GOOD)
    settle(project)
    tick(project)
    project.model("a", BAD)
    tick(project)
    assert [heard.path for heard in server.heard] == ["/s3cr3t-path?rid=1", "/s3cr3t-path/fail?rid=1"]
    assert b"s3cr3t" not in kept_bytes(project)


def test_each_new_failure_and_each_recovery_is_told_once(project):
    with_command(project)
    project.model("c", "FROM a")
    for a, b in ((BAD, GOOD), (BAD, BAD), (BAD, BAD), (GOOD, BAD), (GOOD, GOOD)):
        project.model("a", a)
        project.model("b", b)
        tick(project)
    assert [(d["event"], d["new"], d["ongoing"], d["recovered"]) for d in told(project)] == [
        ("failed", ["main.a"], [], []),
        ("failed", ["main.b"], ["main.a"], []),
        ("failed", [], ["main.b"], ["main.a"]),
        ("recovered", [], [], ["main.b"]),
    ]


def test_a_model_that_was_not_reached_has_not_recovered(project):
    with_command(project)
    for a, b, config in ((GOOD, "SELECT nope FROM a", ""), (BAD, "FROM a", ""), (GOOD, "FROM a", "SELEC")):
        project.model("a", a)
        project.model("b", b)
        project.write("config/a.sql", config)
        tick(project)
    assert [(d["new"], d["recovered"]) for d in told(project)] == [
        (["main.b"], []),
        (["main.a"], []),
        (["pipeline"], []),
    ]


def test_the_rows_of_a_failed_check_stay_in_the_log(project, server):
    with_command(project, f'webhook = "{server.url}"')
    project.model("a", "-- @constraint: n < 0\nSELECT 1 AS n, 'Ann Private' AS who")
    tick(project)
    assert "constraint n < 0 failed for 1 row" in server.heard[0].body["error"]
    assert "Private" not in str((server.heard, told(project)))
    assert "Ann Private" in project.cli("logs").stdout


def test_a_refused_alert_is_shortened_or_dropped_and_holds_up_no_other(project, server):
    project.write("ondatra.toml", f'[alerts]\nwebhook = "{server.url}"')
    server.judge = lambda _, raw: 400 if b"channel" in raw else server.status
    project.model("a", BAD)
    tick(project)
    assert (server.heard[0].body["new"], problems(project)) == (["main.a"], [])
    server.status = 400
    project.model("b", BAD)
    tick(project)
    assert ["was refused, and dropped" in text for text in problems(project)] == [True]
    server.status = 200
    project.model("a", GOOD)
    project.model("b", GOOD)
    tick(project)
    assert (events(server), problems(project)) == (["failed", "recovered"], [])


def test_notify_reaches_a_mailbox_and_a_new_channel_hears_what_is_open(project, mailbox):
    project.model("a", BAD)
    tick(project)
    project.write("ondatra.toml", '[alerts]\nnotify = ["${MAIL}"]')
    project.write(".env", f"MAIL={mailbox.url}")
    assert "alert sent by notify ${MAIL}" in tick(project).stderr
    tick(project)
    assert [mail["Subject"].partition(" on ")[0] for mail in mailbox] == ["shop: pipeline failed"]
    assert "New: main.a" in mailbox[0].get_body(("plain",)).get_content()


def test_alerts_test_has_only_what_a_tick_has(project, server):
    assert "no channel" in project.cli("alerts", "test").stderr
    urls = '["${ONLY_IN_SHELL}", "nosuch://user:hunter2hunter2@x"]'
    with_command(project, f'webhook = "{server.url}"\nheartbeat = "{server.url}"\nnotify = {urls}')
    done = project.cli("alerts", "test", "--json", env={"ONLY_IN_SHELL": f"json://{server.address}"})
    assert (done.returncode, [found["ok"] for found in printed(done)]) == (
        1,
        [True, True, False, False, True],
    )
    assert "to .env" in printed(done)[2]["error"] and "hunter2" not in done.stdout + done.stderr
    assert (told(project)[0]["event"], len(server.heard)) == ("test", 2)


def test_the_certificates_of_dotenv_are_used(project, tls_server):
    channels = f'webhook = "{tls_server.url}"\nnotify = ["jsons://{tls_server.address}/"]'
    project.write("ondatra.toml", f"[alerts]\n{channels}")
    assert "CERTIFICATE_VERIFY_FAILED" in project.cli("alerts", "test").stderr
    assert tls_server.heard == []
    project.write(".env", f"SSL_CERT_FILE={tls_server.certificate}")
    assert (project.cli("alerts", "test").returncode, len(tls_server.heard)) == (0, 2)


def test_a_python_with_no_root_certificates_uses_those_of_certifi(project, tls_server, monkeypatch):
    monkeypatch.setattr("certifi.where", lambda: str(tls_server.certificate))
    web.ping(tls_server.url, Environment(project.layout, {}), failed=False)
    assert len(tls_server.heard) == 1


def test_the_proxy_of_dotenv_is_used_unless_no_proxy_names_the_host(project, server):
    channels = f'heartbeat = "{server.url}"\nnotify = ["json://{server.address}/"]'
    project.write("ondatra.toml", f"[alerts]\n{channels}")
    for more in ("", "no_proxy=127.0.0.1"):
        project.write(".env", f"http_proxy=http://{server.address}\n{more}")
        project.cli("alerts", "test")
    # A proxy is asked for the whole URL.
    assert [heard.path.startswith("http://") for heard in server.heard] == [True, True, False, False]


@pytest.fixture
def environment(project):
    return Environment(project.layout, {})


def test_delivery_has_a_time_limit(server, monkeypatch, tmp_path, environment):
    monkeypatch.setattr(web, "TIME_LIMIT_SECONDS", 2)  # its socket's own limit is only as much later
    monkeypatch.setattr(command, "TIME_LIMIT_SECONDS", 0.2)
    server.answering.clear()
    with pytest.raises(OndatraError, match="no answer within"):
        web.ping(server.url, environment, failed=False)
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    with pytest.raises(OndatraError, match="took more than"):
        command.send_alert(sleeper, str(tmp_path), environment, {"error": "x" * 10**6})


def test_a_command_that_fails_says_why(tmp_path, environment):
    with pytest.raises(OndatraError, match="code 1: no mail"):
        command.send_alert(
            [sys.executable, "-c", "raise SystemExit('no mail')"], str(tmp_path), environment, {}
        )
    with pytest.raises(OndatraError, match="cannot start"):
        command.send_alert(["./missing"], str(tmp_path), environment, {})


def test_a_redirect_that_would_drop_the_message_is_no_delivery(server, environment):
    server.status = 302
    details = {"event": "recovered", "project": "p", "job": "j", "host": "h", "error": None}
    with pytest.raises(OndatraError, match="redirects"):
        web.send_alert(server.url, environment, details)


def test_a_login_in_the_url_is_sent_and_a_bad_url_is_not_repeated(server, environment):
    web.ping(server.url.replace("//", "//me:p%40ss@"), environment, failed=False)
    assert server.heard[0].headers["Authorization"] == "Basic bWU6cEBzcw=="
    with pytest.raises(OndatraError) as raised:
        web.ping(server.url + " x", environment, failed=False)
    assert str(raised.value) == "its URL is not valid"


def test_a_relative_path_to_the_certificates_starts_at_the_root(project, tls_server):
    project.write("ondatra.toml", f'[alerts]\nheartbeat = "{tls_server.url}"')
    project.write("ours.pem", tls_server.certificate.read_bytes())
    project.write(".env", "SSL_CERT_FILE=ours.pem")
    project.model("a", "SELECT 1 AS v")
    tick(project)
    assert len(tls_server.heard) == 1
