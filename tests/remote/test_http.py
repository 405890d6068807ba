"""A web address is watched, fetched when it changed, and read as a local file."""

import gzip
import shutil
import subprocess
import sys
import threading
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from ondatra_sched.api import Project
from ondatra_sched.errors import OndatraError
from ondatra_sched.project import local_network
from ondatra_sched.project.environment import Environment
from ondatra_sched.runs.alerts import web
from ondatra_sched.runs.snapshot import idle_report
from ondatra_sched.sources.remote import mirror
from tests.runs.ticks import start


def copies(project):
    return list((project.root / ".ondatra/remote").rglob("*.csv"))


@pytest.mark.parametrize("gives_etags", [True, False])
def test_a_change_arrives_as_rows_and_no_change_is_an_idle_tick(project, site, gives_etags):
    site.gives_etags, site.pages["/rates.csv?v=1"] = gives_etags, b"code,rate\nEUR,1\nUSD,2"
    project.model("rates", f"FROM '{site.url}/rates.csv?v=1'")
    project.model("total", f"SELECT sum(rate) AS n FROM read_csv('{site.url}/rates.csv?v=1')")
    project.run()
    assert site.statuses == [200]
    project.idle()
    assert set(site.statuses[1:]) == {304 if gives_etags else 200}
    site.pages["/rates.csv?v=1"] = b"code,rate\nEUR,1\nUSD,3"
    assert not idle_report(project.layout, project.database)
    result = project.run()["main.rates"]
    assert (result.action, result.inserted, result.deleted) == ("incremental", 1, 1)
    assert f"{site.url}/rates.csv" in result.reason
    assert project.rows("rates") == [("EUR", 1), ("USD", 3)] and project.rows("total") == [(4,)]


def answering(headers, body):
    return lambda handler: handler.answer(200, body, headers)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        (answering({"Content-Length": 100}, b"v\n7\n"), "cut short"),
        (
            answering({"Content-Length": None, "Transfer-Encoding": "chunked"}, b"4\r\nv\n7\n\r\n"),
            "cut short",
        ),
        (answering({"Content-Encoding": "gzip"}, gzip.compress(b"v\n7\n")[:-6]), "cut short"),
        (lambda handler: handler.answer(206, b"v\n7\n"), "206"),
        (lambda handler: handler.answer(503), "503"),
        (lambda handler: None, "closed connection"),
        (None, "404"),
    ],
)
def test_a_bad_answer_fails_only_its_readers_and_their_tables_stay(project, site, page, complaint):
    site.pages["/a.csv"] = b"v\n1\n"
    project.model("a", f"FROM '{site.url}/a.csv'")
    project.model("other", "SELECT 1 AS v")
    project.run()
    site.pages["/a.csv"] = page
    results = project.run()
    assert results["main.a"].action == "failed" and complaint in results["main.a"].reason
    assert results["main.other"].action == "skip" and project.rows("a") == [(1,)]
    site.pages["/a.csv"] = b"v\n2\n"
    project.run()
    assert project.rows("a") == [(2,)]


def test_an_etag_as_young_as_the_file_is_not_trusted(project, site):
    """nginx makes its ETag from the size and the second."""
    bodies = iter([b"v\n1\n", b"v\n2\n"])

    def page(handler):
        headers = {"ETag": '"4-second"', "Last-Modified": formatdate(usegmt=True)}
        return (
            handler.answer(304)
            if handler.headers["If-None-Match"]
            else handler.answer(200, next(bodies), headers)
        )

    site.pages["/a.csv"] = page
    project.model("a", f"FROM '{site.url}/a.csv'")
    project.run()
    project.run()
    assert project.rows("a") == [(2,)]


def test_redirects_compression_and_names_with_spaces(project, site):
    site.pages["/old%20%C3%A9"] = lambda handler: handler.answer(302, b"", {"Location": "/new"})
    site.pages["/new"] = answering({"Content-Encoding": "gzip"}, gzip.compress(b'[{"v": 1}]'))
    site.pages["/a.csv.gz"] = answering({"Content-Encoding": "gzip"}, gzip.compress(b"v\n2\n"))
    project.model("a", f"FROM read_json('{site.url}/old é') UNION ALL FROM '{site.url}/a.csv.gz'")
    project.run()
    assert project.rows("a") == [(1,), (2,)]


def test_rows_and_errors_name_the_address(project, site):
    site.pages |= {"/a.csv": b"v\n1\n", "/bad.json": b'{"v": 1}\n{"v": \n{"v": 3}\n'}
    project.model("a", f"SELECT v, filename FROM '{site.url}/a.csv'")
    project.model("b", f"FROM read_csv('{site.url}/a.csv', filename = true)")
    project.model("bad", f"FROM '{site.url}/bad.json'")
    reason = project.run()["main.bad"].reason
    assert project.rows("a") == project.rows("b") == [(1, f"{site.url}/a.csv")]
    assert f"{site.url}/bad.json" in reason and ".ondatra" not in reason


def test_a_secret_in_an_address_is_sent_and_never_stored(project, site):
    site.pages["/a.csv?key=hunter2222"] = b"v\n1\n"
    project.write(".env", "TOKEN=hunter2222\n")
    address = site.url.replace("://", "://ann:${TOKEN}@") + "/a.csv?key=${TOKEN}"
    project.write("config/a.sql", f"SET VARIABLE address = '{address}'")
    project.model("a", "SELECT sum(v) AS v FROM read_csv(getvariable('address'))")
    told = [Project(project.root).run()]
    project.idle()
    assert project.rows("a") == [(1,)]
    assert site.requests[0].headers["Authorization"] == "Basic YW5uOmh1bnRlcjIyMjI="
    site.pages.clear()
    told.append(project.cli("run"))
    assert "hunter2222" not in repr(told) + repr(project.query("FROM _ondatra.state")) + repr(copies(project))


def test_addresses_are_fetched_side_by_side_while_the_warehouse_is_free(project, site):
    all_asked, opened = threading.Barrier(3, timeout=30), []

    def page(handler):
        if all_asked.wait() == 0:
            code = f"import duckdb; duckdb.connect({project.database!r})"
            opened.append(subprocess.run([sys.executable, "-c", code]).returncode)
        handler.answer(200, b"v\n1\n")

    for name in "abc":
        site.pages[f"/{name}.csv"] = page
        project.model(name, f"FROM '{site.url}/{name}.csv'")
    assert set(project.actions().values()) == {"rebuild"} and opened == [0]


def test_the_mirror_is_a_cache_that_goes_with_its_last_reader(project, site):
    site.pages["/a.csv"] = b"v\n1\n"
    project.model("a", f"FROM '{site.url}/a.csv'")
    project.run()
    copies(project)[0].write_text("v\n99\n")
    assert project.actions() == {"main.a": "skip"}
    shutil.rmtree(project.root / ".ondatra/remote")
    assert project.actions() == {"main.a": "skip"} and project.rows("a") == [(1,)]
    project.model("a", "SELECT 1 AS v")
    project.run()
    assert copies(project) == []


@pytest.mark.parametrize("length", [5, None])
def test_a_file_past_the_limit_is_left_to_duckdb(project, site, monkeypatch, length):
    monkeypatch.setattr(mirror, "LARGEST_MIRROR", 4)
    site.pages["/a.csv"] = answering({"Content-Length": length}, b"v\n10\n")
    project.model("a", f"FROM read_csv('{site.url}/a.csv', header = true)")
    assert "httpfs" in project.run()["main.a"].reason and copies(project) == []


def test_on_macos_a_server_with_no_route_names_the_local_network_setting(project, site, monkeypatch):
    def refuse(*_):
        raise OSError(65, "No route to host")

    monkeypatch.setattr("socket.create_connection", refuse)
    monkeypatch.setattr(local_network, "sys", SimpleNamespace(platform="darwin"))
    project.model("a", f"FROM '{site.url}/a.csv'")
    assert "Local Network" in project.run()["main.a"].reason
    with pytest.raises(OndatraError) as raised:
        web.ping(site.url, Environment(project.layout), failed=False)
    assert "Local Network" in raised.value.message


def test_a_query_does_not_wait_while_an_idle_tick_asks_a_slow_server(project, site):
    site.pages["/a.csv"] = b"v\n1\n"
    project.model("a", f"FROM '{site.url}/a.csv'")
    project.idle()
    is_asked, may_answer = threading.Event(), threading.Event()

    def page(handler):
        is_asked.set()
        may_answer.wait(60)
        handler.answer(200, b"v\n2\n")

    site.pages["/a.csv"] = page
    with start(project, "run") as run:
        assert is_asked.wait(60)
        queried = project.cli("sql", "FROM a", "--format", "csv")
        may_answer.set()
        run.communicate()
    assert (queried.stdout, queried.stderr) == ("v\n1\n", "")
    assert (run.returncode, project.rows("a")) == (0, [(2,)])
