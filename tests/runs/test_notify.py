"""What each service is sent, through the real Apprise."""

import json
import socket
from urllib.parse import parse_qs, urlsplit

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.alerts.apprise_sender import deliver
from ondatra_sched.runs.alerts.refusal import Refused
from tests.runs.services import LIMITS

HOSTILE = "@everyone <!channel> <@U123> <at>Ann</at> ``` [x](http://example.com) *b* a&b ann@example.com"


@pytest.fixture
def urls(server, tls_server, monkeypatch):
    """The fixed addresses of Slack and Discord are turned to the local server. No other host resolves."""

    def local_only(host, *rest, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    monkeypatch.setattr(NotifySlack, "webhook_url", server.url)
    monkeypatch.setattr(NotifyDiscord, "notify_url", server.url)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tls_server.certificate))
    tls_server.heard, tls_server.judge = server.heard, LIMITS["teams"]
    return {
        "slack": "slack://T1/B2/abc3",
        "discord": f"discord://{'1' * 18}/{'t' * 64}",
        "teams": f"workflows://{tls_server.address}/abc/def",
        "ntfy": f"ntfy://{server.address}/hushed?mode=private",
    }


def shown(service, body):
    return {
        "slack": lambda: body["attachments"][0]["text"],
        "discord": lambda: body["content"],
        "teams": lambda: body["attachments"][0]["content"]["body"][-1]["text"],
        "ntfy": lambda: body["message"],
    }[service]()


@pytest.mark.parametrize("service", LIMITS)
@pytest.mark.parametrize("filler", ["<*é😀&" * 9000, "row\n" * 9000], ids=["one line", "many lines"])
def test_a_long_message_is_one_that_the_service_takes(urls, server, service, filler):
    server.judge = LIMITS[service]
    deliver(urls[service], "shop: pipeline failed", f"first\n{filler}")
    (heard,) = server.heard
    assert "first" in shown(service, heard.body)
    assert shown(service, heard.body).count("```") == (2 if service in ("slack", "discord") else 0)


@pytest.mark.parametrize("service", ["slack", "discord", "teams"])
def test_values_stay_text_and_ping_nobody(urls, server, service):
    deliver(urls[service], "@here", HOSTILE)
    payload, text = json.dumps(server.heard[0].body), shown(service, server.heard[0].body)
    assert not any(ping in payload for ping in ("@everyone", "@here", "<@U123", "<at>", '"mention"'))
    assert "ann@example" in text
    if service == "teams":
        assert r"\[x\]" in text and r"\*b\*" in text
    else:
        assert "[x](http://example.com) *b*" in text.split("```")[1] and text.count("```") == 2
    if service == "slack":
        assert "&lt;!channel&gt;" in text and " a&amp;b " in text


def test_the_file_goes_where_the_service_takes_one(urls, server, tmp_path):
    (tmp_path / "sales.csv").write_text("n\n1\n")
    for service in ("discord", "ntfy", "slack", "teams"):
        server.judge = LIMITS[service]
        deliver(urls[service], "report", "table", attachment=str(tmp_path / "sales.csv"))
    assert [heard.files for heard in server.heard if heard.files] == [{"sales.csv": b"n\n1\n"}]
    (upload,) = (heard for heard in server.heard if heard.body == b"n\n1\n")
    assert parse_qs(urlsplit(upload.path).query)["filename"] == ["sales.csv"]


def test_a_refusal_is_told_from_an_outage(urls, server):
    for server.status, is_refused in ((400, True), (503, False)):
        with pytest.raises(OndatraError, match=str(server.status)) as raised:
            deliver(urls["ntfy"], "title", "body")
        assert isinstance(raised.value, Refused) == is_refused
        assert "hushed" not in raised.value.message


def test_mail_keeps_text_as_text(mailbox):
    deliver(mailbox.url, "a\r\nBcc: x@example.com", "a  b\n<script>@ann")
    assert mailbox[0]["Bcc"] is None
    assert "a  b\r\n&lt;script&gt;@ann" in mailbox[0].get_body(("html",)).get_content()
