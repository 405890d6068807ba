"""An ORDER BY that is rewritten for a stored result sorts it as DuckDB sorts the query."""

import pytest

from ondatra_sched.pipeline.analysis.result_order import result_order
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.session import Session

REWRITTEN = [
    "FROM t ORDER BY b DESC NULLS FIRST, a",
    "FROM t ORDER BY ALL DESC",
    "SELECT * EXCLUDE (b) FROM t ORDER BY S COLLATE nocase, a",
    "SELECT b, a FROM t ORDER BY 1, #2 DESC",
    "SELECT -a AS a, a AS b FROM t ORDER BY a",
    "SELECT -a AS a, t.a AS b FROM t ORDER BY t.a",
    "SELECT s, sum(a) FROM t GROUP BY s ORDER BY sum(a) DESC, s",
    "SELECT t.a, u.s FROM t JOIN t AS u USING (a) ORDER BY u.s, a",
    "SELECT a AS x FROM t UNION ALL SELECT a + 100 FROM t ORDER BY x DESC",
]
NOT_REWRITTEN = [
    "FROM t",
    "SELECT s FROM t ORDER BY a",
    "SELECT -a AS a FROM t ORDER BY t.a",
    "SELECT * REPLACE (-a AS a) FROM t ORDER BY a + 0",
    "SELECT * EXCLUDE (a) FROM t ORDER BY a",
    "SELECT *, -a AS a FROM t ORDER BY a",
    "SELECT unnest({x: b, y: s}), a FROM t ORDER BY a",
    "FROM t ORDER BY rowid",
    "FROM t ORDER BY t",
]


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        session.run(
            "CREATE TABLE t AS SELECT i * 7 % 23 AS a, nullif(i % 4, 0) AS b, "
            "['a', 'B', 'c'][i % 3 + 1] AS s FROM range(23) AS _(i)"
        )
        yield session


@pytest.mark.parametrize("query", REWRITTEN)
def test_the_stored_result_is_sorted_as_the_query_is(session, query):
    order = result_order(session, syntax.parse(session, query).tree)
    shuffled, _ = session.scratch(f"FROM ({query}) AS r ORDER BY hash(r)")
    assert session.rows(f"FROM {shuffled} {order}") == session.rows(query)


@pytest.mark.parametrize("query", NOT_REWRITTEN)
def test_an_order_that_the_result_does_not_show_is_not_rewritten(session, query):
    assert result_order(session, syntax.parse(session, query).tree) == ""
