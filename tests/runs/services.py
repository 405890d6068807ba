"""Local stand-ins for the services that alerts go to. Each refuses what its real one documents as refused."""

import datetime
import email
import email.policy
import ipaddress
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.servers import reserved_port


class Heard(NamedTuple):
    path: str
    body: object  # the JSON, or else the bytes
    headers: object
    files: dict


def _discord(heard, raw):
    if len(heard.body.get("content", "")) > 2000 or not (heard.body.get("content") or heard.files):
        return 400
    return 413 if len(raw) > 10 * 2**20 else 200


def _slack(heard, raw):
    texts = [part.get("text", "") for part in (heard.body, *heard.body.get("attachments", ()))]
    return 200 if any(texts) and max(map(len, texts)) <= 4000 else 400


def _teams(heard, raw):
    is_card = heard.body["attachments"][0]["contentType"] == "application/vnd.microsoft.card.adaptive"
    return 413 if len(raw) > 28 * 1024 else 202 if is_card else 400


def _ntfy(heard, raw):
    is_file = not isinstance(heard.body, dict)
    return 200 if is_file or len(heard.body["message"].encode()) <= 4096 else 413


LIMITS = {"discord": _discord, "slack": _slack, "teams": _teams, "ntfy": _ntfy}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answering.wait()
        heard = self._parse(raw)
        status = 200 if self.path == "/moved" else self.server.judge(heard, raw)
        if status < 300:
            self.server.heard.append(heard)
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()
        self.wfile.write(b"ok")

    do_GET = do_PUT = do_POST

    def _parse(self, raw):
        kind, files = self.headers.get("Content-Type", ""), {}
        if kind.startswith("multipart/"):
            form = email.message_from_bytes(f"Content-Type: {kind}\n\n".encode() + raw)
            files = {part.get_filename(): part.get_payload(decode=True) for part in form.get_payload()}
            raw = files.pop(None, b"{}")
        return Heard(self.path, json.loads(raw) if raw[:1] == b"{" else raw, self.headers, files)

    def log_message(self, *_):
        pass


@contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.heard, server.status, server.answering = [], 200, threading.Event()
        server.judge = lambda *_: server.status
        server.answering.set()
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if context else 'http'}://{server.address}/s3cr3t-path"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "requests_ca_bundle"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with serving() as server:
        yield server


@pytest.fixture
def tls_server(server, tmp_path):
    """Its `certificate` is signed by itself."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    with serving(context) as secure:
        secure.certificate = path
        yield secure


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox():
    """A real SMTP server. Its `url` is Apprise's for it."""
    from aiosmtpd.controller import Controller

    box = Mailbox()
    with reserved_port() as port:
        box.url = f"mailto://127.0.0.1:{port}?from=ondatra@example.com&to=finance@example.com"
        # With no name given, it would ask DNS for one at each connection.
        controller = Controller(box, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
        controller.start()
    yield box
    controller.stop()
