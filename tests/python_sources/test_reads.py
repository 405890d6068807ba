"""A source with `@reads` follows the models and files that it names."""

import time

import pytest

from ondatra_sched.runs.snapshot import idle_report

FORECAST = """# @reads: mart.revenue, data/*.txt
import _factor

def fetch(state, db):
    open("calls", "a").write("x")
    (total,) = db.execute("SELECT sum(amount) FROM mart.revenue").fetchone()
    yield {"n": total * _factor.N + int(open("data/extra.txt").read())}
"""


def calls(project):
    return len((project.root / "calls").read_text())


@pytest.fixture
def shop(project):
    project.write("orders.csv", "amount\n1\n2\n")
    project.write("data/extra.txt", "100")
    project.write("models/_factor.py", "N = 2")
    project.model("mart.revenue", "FROM 'orders.csv'")
    project.write("models/a/forecast.py", FORECAST)
    project.model("a.after", "FROM a.forecast")
    return project


@pytest.mark.parametrize("kind", ["table", "view"])
def test_it_runs_in_the_same_tick_and_only_when_its_inputs_or_code_changed(shop, kind):
    shop.model("mart.revenue", f"-- @kind: {kind}\nFROM 'orders.csv'")
    shop.idle()
    assert (shop.rows("a.after"), calls(shop)) == ([(106,)], 1)
    changes = [
        ("orders.csv", "amount\n5\n", 110),
        ("data/extra.txt", "200", 210),
        ("models/_factor.py", "N=3", 215),
    ]
    for count, (name, content, expected) in enumerate(changes, 2):
        shop.write(name, content)
        assert idle_report(shop.layout, shop.database) is None
        shop.run()
        assert shop.rows("a.after") == [(expected,)]
        shop.write(name, content)
        shop.idle()
        assert calls(shop) == count
    assert not list((shop.root / ".ondatra/scratch").iterdir())


def test_every_runs_it_too(shop, monkeypatch):
    shop.write("models/a/forecast.py", "# @every: 1h\n" + FORECAST)
    shop.run()
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    for _ in range(2):
        shop.run()
        assert calls(shop) == 2


def test_a_file_that_changes_while_it_runs_is_seen_by_the_next_tick(project):
    project.write("n.txt", "1")
    body = " n = open('n.txt').read()\n if n == '1': open('n.txt', 'w').write('2')\n yield {'n': n}"
    project.write("models/a.py", f"# @reads: n.txt\ndef fetch(state, unit='kg'):\n{body}")
    project.run()
    assert (project.rows("a"), idle_report(project.layout, project.database)) == ([("1",)], None)
    project.run()
    assert project.rows("a") == [("2",)]


def test_a_failed_input_blocks_it(shop):
    shop.model("mart.revenue", "SELECT error('no')")
    assert shop.actions()["a.forecast"] == "blocked"
    assert not (shop.root / "calls").exists()


def test_it_may_give_a_relation_and_keeps_its_types_and_zone(project):
    project.write("config/zone.sql", "SET TimeZone = 'Asia/Tokyo'")
    project.query("CREATE TABLE theirs AS SELECT 2::HUGEINT AS n")
    project.model("b", "SELECT uuid '00000000-0000-0000-0000-000000000001' AS u, to_timestamp(0) AS t")
    query = "SELECT n, u, hour(t) AS h FROM b, theirs"
    project.write("models/a.py", f"# @reads: b, theirs\ndef fetch(state, db):\n return db.sql('{query}')")
    project.run()
    assert project.query("SELECT typeof(n), typeof(u), h FROM a") == [("HUGEINT", "UUID", 9)]
    project.query("UPDATE theirs SET n = 3")
    assert [project.actions()["main.a"] for _ in range(2)] == ["rebuild", "skip"]
    assert project.query("SELECT n FROM a") == [(3,)]


@pytest.mark.parametrize(
    ("head", "said"),
    [("", "# @reads:"), ("# @reads: b", "c does not exist"), ("# @reads: mart.c", "no model, table or file")],
)
def test_only_what_it_names_can_be_read(project, head, said):
    project.model("b", "SELECT 1 AS n")
    project.model("c", "SELECT 1 AS n")
    project.write("models/a.py", f"{head}\ndef fetch(state, db):\n return db.sql('FROM c')")
    assert said in project.run()["main.a"].reason
