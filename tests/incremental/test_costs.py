"""Choosing between a change and a rebuild. The clock is ours here, so nothing depends on the machine."""

import itertools
import types

import pytest

from ondatra_sched.pipeline.incremental import costs, engine, maintenance
from ondatra_sched.pipeline.incremental.strategies import delta
from ondatra_sched.warehouse.session import OutOfTime, Session
from tests.support import Heard

ROWS = "SELECT i AS id, i % 50 AS k FROM range({}, {}) t(i)"
TOP = "SELECT k, count(*) AS n FROM raw GROUP BY k ORDER BY n DESC, k LIMIT 3"


class Events:
    """A project whose builds take `build` seconds, or with no stage `plain`, and its changes `change`."""

    def __init__(self, project, monkeypatch):
        self.project, self.build, self.change, self._now = project, 1.0, 0.1, 0.0
        self.plain = None
        self._starts = itertools.count(1000, 2)
        monkeypatch.delenv("ONDATRA_INCREMENTAL")
        monkeypatch.setattr(costs, "_LEAST_BUDGET", 600)
        clock = types.SimpleNamespace(perf_counter=lambda: self._now, process_time=lambda: self._now)
        monkeypatch.setattr(costs, "time", clock)
        for module, name, kind in (
            (engine, "create_table", "plain"),
            (maintenance, "build_by_stages", "build"),
            (maintenance, "apply_changes", "change"),
        ):
            monkeypatch.setattr(module, name, self._taking(kind, getattr(module, name)))
        project.parquet("in/0.parquet", ROWS.format(0, 1000))
        project.model("raw", "FROM 'in/*.parquet'")

    def _taking(self, kind, work):
        def timed(*arguments):
            self._now += getattr(self, kind) or self.build
            return work(*arguments)

        return timed

    def start(self, query):
        self.query = query
        self.project.model("m", query)
        self.project.run()

    def tick(self):
        start = next(self._starts)
        self.project.parquet(f"in/{start}.parquet", ROWS.format(start, start + 2))
        result = self.project.run()["main.m"]
        assert self.project.rows("m") == self.project.rows(f"({self.query})")
        return result

    def actions(self, ticks):
        return "".join(self.tick().action[0] for _ in range(ticks))

    def stages(self):
        return self.project.query("SELECT count(*) FROM duckdb_tables() WHERE table_name LIKE 'stage %'")[0][
            0
        ]


@pytest.fixture
def events(project, monkeypatch):
    return Events(project, monkeypatch)


def test_the_quicker_way_is_taken_and_the_other_is_tried_again_later(events):
    events.start("FROM raw WHERE k < 40")
    assert events.actions(2) == "ii"
    events.change = 2
    assert events.actions(3) == "iii"  # its two wins make up for two losses
    assert "a rebuild is quicker" in events.tick().reason
    events.change = 0.1
    assert events.actions(9) == "r" * 7 + "ii"


def test_a_tiny_model_is_rebuilt_until_it_has_grown(events):
    events.build = 0.002
    events.start("FROM raw WHERE k < 40")
    assert "a rebuild is quicker" in events.tick().reason
    events.build = 1
    assert events.actions(2) == "ri"


def test_a_quick_model_stores_no_stage_until_it_is_slow(events):
    events.build, events.change = 0.01, 0.001
    events.start(TOP)
    assert (events.actions(2), events.stages()) == ("rr", 0)
    events.build = 1
    assert (events.actions(3), events.stages()) == ("rri", 1)


def test_stages_that_do_not_repay_are_dropped_but_not_for_one_slow_change(events):
    events.start(TOP)
    events.change = 2
    assert (events.actions(2), events.stages()) == ("ri", 1)
    events.plain = 5
    assert (events.actions(1), events.stages()) == ("i", 1)
    assert (events.actions(1), events.stages()) == ("r", 0)


def test_stages_are_dropped_if_the_query_alone_is_quicker_than_a_change(events):
    events.start(TOP)
    events.change, events.plain = 0.5, 0.2
    assert (events.actions(2), events.stages()) == ("ri", 1)
    assert "a rebuild is quicker" in events.tick().reason
    assert (events.actions(2), events.stages()) == ("rr", 0)


def test_a_query_that_lost_a_race_runs_again_only_when_changes_have_grown_slower(events):
    events.start(TOP)
    events.change, events.plain = 0.2, 0.4
    assert events.actions(3) == "rii"
    events.plain = 0.01
    assert events.actions(2) == "ii"
    events.change = 1
    assert events.actions(3) == "iir"


def test_one_slow_change_among_quick_ones_keeps_the_stages(events):
    events.start(TOP)
    events.change, events.plain = 0.01, 0.5
    events.actions(3)
    events.change = 1
    events.tick()
    events.change = 0.01
    assert (events.actions(2), events.stages()) == ("ii", 1)


def test_a_change_that_has_taken_as_long_as_a_rebuild_is_given_up(events, monkeypatch):
    events.build = 0.01
    events.start("FROM raw WHERE k < 40")
    monkeypatch.setattr(costs, "_LEAST_BUDGET", 0.01)
    monkeypatch.setattr(delta, "apply", lambda table, _: table.inputs.session.run(ENDLESS))
    assert "took as long as a rebuild" in events.tick().reason
    assert "a rebuild is quicker" in events.tick().reason


ENDLESS = "SELECT max(hash(i)) FROM range(1e15::BIGINT) t(i)"


def test_a_session_goes_on_after_a_deadline():
    with Session() as session:
        with pytest.raises(OutOfTime), session.within(0, lambda: 1):
            session.run(ENDLESS)
        assert session.value("SELECT count(*) FROM range(5000000)") == 5_000_000


@pytest.mark.parametrize("error", [KeyError, TypeError])
def test_a_fault_of_our_own_is_named_and_logged_and_costs_only_a_rebuild(events, monkeypatch, error):
    def broken(*_):
        raise error("lost")

    logged = []
    events.start("FROM raw WHERE k < 40")
    monkeypatch.setattr(delta, "apply", broken)
    monkeypatch.setattr(Heard, "log", lambda _, text: logged.append(text), raising=False)
    result = events.tick()
    assert result.action == "rebuild"
    assert f"a fault in ondatrasql ({error.__name__})" in result.reason
    assert "in broken" in logged[0]
    monkeypatch.setenv("ONDATRA_INCREMENTAL", "always")
    with pytest.raises(AssertionError, match="a fault in ondatrasql"):
        events.tick()


def test_a_later_change_runs_the_kept_program_and_parses_nothing(events, monkeypatch):
    events.start("SELECT k, max(id) AS id FROM raw GROUP BY k")
    events.tick()
    monkeypatch.delattr("ondatra_sched.pipeline.incremental.reading.Reading.compile")
    assert events.actions(1) == "i"


@pytest.mark.parametrize("source", ["raw", "'in/*.parquet'"])
def test_an_error_in_the_query_is_no_fault_of_ours(project, source):
    project.parquet("in/0.parquet", ROWS.format(0, 10))
    project.model("raw", "FROM 'in/*.parquet'")
    project.model("m", f"SELECT\nmissing FROM {source}")
    assert project.run()["main.m"].reason.startswith("models/m.sql:2: Binder Error")
