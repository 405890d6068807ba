"""A web server on loopback, whose answers a test sets."""

import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

NO_EXTENSIONS = "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"


@pytest.fixture(autouse=True)
def no_extensions(project):
    """If an address were left to DuckDB, it would download httpfs."""
    project.write("config/extensions.sql", NO_EXTENSIONS)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append(self)
        page = site.pages.get(self.path)
        if callable(page):
            return page(self)
        if page is None:
            return self.answer(404)
        etag = {"ETag": f'"{sha256(page).hexdigest()}"'} if site.gives_etags else {}
        is_same = etag and self.headers["If-None-Match"] == etag["ETag"]
        return self.answer(304, b"", etag) if is_same else self.answer(200, page, etag)

    do_HEAD = do_GET

    def answer(self, status, body=b"", headers=()):
        self.server.statuses.append(status)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    """`site.pages` has the bytes of each path, or a function that answers for it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.pages, server.requests, server.statuses, server.gives_etags = {}, [], [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
