"""DuckDB's memory is bounded while a large fetch is written, and only then."""

import pytest

from ondatra_sched.sources.python import memory
from ondatra_sched.warehouse.session import Session

LIMIT = "parse_formatted_bytes(current_setting('memory_limit'))"
SETTINGS = f"SELECT {LIMIT}, current_setting('threads'), current_setting('operator_memory_limit')"


@pytest.fixture
def session(tmp_path):
    with Session(str(tmp_path / "a.duckdb"), settings={"threads": "16"}) as session:
        yield session


def bounded(session, rows, grouped=0):
    return memory.bounded(session, memory.Size(rows, 5, 50), grouped)


def limit_for(session, rows, grouped=0):
    with bounded(session, rows, grouped):
        return session.value(f"SELECT {LIMIT}")


def test_the_bound_does_not_follow_the_rows_and_is_lifted_afterwards(session):
    before = session.rows(SETTINGS)
    assert limit_for(session, 10**7) == limit_for(session, 10**10) < 300 * memory.MB
    assert (session.rows(SETTINGS), limit_for(session, 1000)) == (before, before[0][0])


def test_only_very_many_keys_raise_it(session):
    few, some, many = (limit_for(session, rows, grouped=1) for rows in (2**21, 2**23, 2**24))
    assert few == some < many


def test_a_limit_from_the_config_wins(session):
    session.run("SET memory_limit = '1GiB'")
    assert limit_for(session, 10**7) == session.value(f"SELECT {LIMIT}") == 1 << 30


def test_a_write_that_needs_more_than_the_bound_gets_it(project, monkeypatch):
    monkeypatch.setattr(memory, "SMALL_FETCH_BYTES", 1)
    hungry = "(SELECT length(list(range)) FROM range(30_000_000)) > n"
    source = "def fetch(state):\n state['n'] = state.get('n', 0) + 1\n yield dict(state)"
    project.write("models/a.py", f"# @kind: append\n# @constraint: {hungry}\n{source}")
    for _ in range(2):
        assert project.run()["main.a"].inserted == 1
    assert project.rows("a") == [(1,), (2,)]


def test_batches_do_not_pile_up_in_the_cache(session):
    session.run("CREATE TABLE t AS SELECT hash(range) FROM range(12_000_000); SELECT max(COLUMNS(*)) FROM t")
    used = "SELECT sum(memory_usage_bytes) FROM duckdb_memory()"
    before, settings = session.value(used), session.rows(SETTINGS)
    memory.empty_cache(session)
    assert (session.value(used) < before / 2, session.rows(SETTINGS)) == (True, settings)


@pytest.mark.parametrize("rows", ["({'n': n} for n in range(9))", "pyarrow.table({'n': range(9)})"])
def test_a_source_is_written_within_the_bound_and_its_dependants_are_not(project, monkeypatch, rows):
    monkeypatch.setattr(memory, "SMALL_FETCH_BYTES", 1)
    check = f"# @constraint: {LIMIT} < 300e6\n"
    project.write("models/a.py", f"{check}import pyarrow\ndef fetch(state):\n return {rows}")
    project.model("b", f"SELECT {LIMIT} > 300e6 AS is_free FROM a LIMIT 1")
    assert (project.run()["main.a"].reason, project.rows("b")) == ("first build", [(True,)])
