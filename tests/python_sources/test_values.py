"""What a source yields is what the table holds."""

import json
import math
import os
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.python.process import Call, run_source
from ondatra_sched.sources.python.rows import fetched_rows
from ondatra_sched.warehouse.session import Session

IMPORTS = "import datetime, enum, http\nfrom decimal import Decimal\nfrom uuid import UUID\n"


@pytest.fixture
def fetch(project):
    """Runs the body of a fetch(). Returns the types by column, and the rows."""
    scratch = project.root / "odd [name] 'a=1'"

    def run(body, query="FROM {}"):
        project.write("models/s.py", IMPORTS + "def fetch(state):\n    " + body.replace("\n", "\n    "))
        with Session(settings={"preserve_insertion_order": "false"}) as session:
            call = Call(str(project.root), str(project.root), "models/s.py", {}, os.environ, str(scratch))
            with (
                closing(run_source(call, print, print)) as done,
                fetched_rows(session, done, None) as fetched,
            ):
                assert fetched.size.rows == session.value(f"SELECT count(*) FROM {fetched.relation}")
                return dict(fetched.columns), session.rows(query.format(fetched.relation))

    yield run
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([True, None, False], "BOOLEAN"),
        ([2**63 - 1, -(2**63)], "BIGINT"),
        ([2**63, -(2**127)], "HUGEINT"),
        ([0.1, 5e-324, 1.7976931348623157e308, 3], "DOUBLE"),
        ([Decimal("1234567890123456.78"), Decimal("1E+3"), 7], "DECIMAL(18,2)"),
        ([Decimal("1e-20"), 2**40], "DECIMAL(38,20)"),
        (["2024-01-02", "007", "", "null", "a\0\n\"'\\😀"], "VARCHAR"),
        ([b"\0\xff\\x", b""], "BLOB"),
        ([date.min, date.max], "DATE"),
        ([datetime(2024, 1, 2, 3, 4, 5, 6)], "TIMESTAMP"),
        ([datetime(2024, 1, 2, 3, 4, 5, 6, UTC)], "TIMESTAMP WITH TIME ZONE"),
        ([time(1, 2, 3, 4)], "TIME"),
        ([timedelta(days=-3, microseconds=1)], "INTERVAL"),
        ([UUID(int=5)], "UUID"),
        ([None], "VARCHAR"),
    ],
)
def test_values_arrive_exactly(fetch, values, kind):
    assert fetch(f"yield [{{'v': v}} for v in {values!r}]") == ({"v": kind}, [(v,) for v in values])


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1", "2.75", [1.0, 2.75]),
        ("1", "'007'", ["1", "007"]),
        ("2**53 + 1", "0.5", ["9007199254740993", "0.5"]),
        ("1", "10**40", ["1", str(10**40)]),
        ("Decimal('1.10')", "Decimal('NaN')", ["1.10", "NaN"]),
        ("None", "http.HTTPStatus.OK", [None, 200]),
        ("float('nan')", "'NaN'", [None, "NaN"]),
        ("datetime.date.min", "float('nan')", [date.min, None]),
        ("'a'", "[1]", ['"a"', "[1]"]),
    ],
)
def test_a_late_value_decides_the_type(fetch, first, last, expected):
    _, rows = fetch(f"yield from [{{'v': {first}}}] * 5000\nyield {{'v': {last}, 'late': 1}}")
    assert rows == [(expected[0], None)] * 5000 + [(expected[1], 1)]


def test_floats_that_json_lacks(fetch):
    _, rows = fetch("yield {'a': float('nan'), 'b': float('-inf'), 'c': -0.0}")
    assert repr(rows) == repr([(math.nan, -math.inf, -0.0)])


def test_nested_values_are_json(fetch):
    kinds, rows = fetch(
        "yield {'v': {'a': (10**30, None, 0.1), 'd': Decimal('1.10'), 't': datetime.date.min}}"
    )
    assert kinds == {"v": "JSON"}
    assert json.loads(rows[0][0]) == {"a": [10**30, None, 0.1], "d": "1.10", "t": "0001-01-01"}


def test_a_dict_that_is_reused_is_taken_as_it_was(fetch):
    body = (
        "row = {'seen': []}\nfor n in range(2):\n    row['n'] = n\n    row['seen'].append(n)\n    yield row"
    )
    assert fetch(body)[1] == [("[0]", 0), ("[0,1]", 1)]


def test_batches_and_dicts_keep_their_order(fetch):
    kinds, rows = fetch(
        "import pandas, polars, pyarrow\n"
        "yield {'n': 1}\n"
        "yield pandas.DataFrame()\n"
        "yield pandas.DataFrame({'n': [2], 's': pandas.Categorical(['a'])})\n"
        "yield polars.DataFrame({'s': ['b'], 'n': [3], 'late': [None]})\n"
        "yield pyarrow.table({'n': [4.5], 'late': [True]}).to_reader()\n"
        "yield pyarrow.record_batch({'n': [5]})\n"
        "yield polars.LazyFrame({'n': [6]})\n"
        "yield {'n': pandas.Series([7]).iloc[0], 's': pandas.NA}"
    )
    assert kinds == {"n": "DOUBLE", "s": "VARCHAR", "late": "BOOLEAN"}
    assert [row[0] for row in rows] == [1, 2, 3, 4.5, 5, 6, 7]
    assert rows[1:4] == [(2, "a", None), (3, "b", None), (4.5, None, True)]


def test_one_value_larger_than_a_line_usually_is(fetch):
    assert fetch("yield {'v': 'x' * 20_000_000}", "SELECT len(v) FROM {}")[1] == [(20_000_000,)]


def test_rows_are_not_kept_in_python(fetch):
    _, [(count, peak)] = fetch(
        "import tracemalloc\ntracemalloc.start()\n"
        "yield from ({'v': f'{n:1000}'} for n in range(40_000))\n"
        "yield {'peak': tracemalloc.get_traced_memory()[1]}",
        "SELECT count(DISTINCT v), max(peak) FROM {}",
    )
    assert count == 40_000
    assert peak < 25_000_000


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("yield 5", "type int"),
        ("yield [(1, 2)]", "type tuple"),
        ("pass", "returned NoneType"),
        ("yield {}", "only empty dicts"),
        ("yield {1: 2}", "the key 1"),
        ("yield {'id': 1, 'ID': 2}", "would be one column"),
        ("yield {'v': {1}}", "'v'.*type set"),
        ("yield {'v': [object()]}", "'v'.*type object"),
        ("yield {'v': '\\ud800'}", "'v'.*surrogates"),
        ("yield [{'v': b'a'}, {'v': 'a'}]", "mixes bytes"),
        ("yield {str(n): 1 for n in range(2001)}", "2,000"),
        ("import pandas\nyield pandas.Index([1])", "cannot read the Index"),
        ("state['at'] = datetime.date.min\nyield {'v': 1}", "state is not JSON"),
        ("state['seen'] = [{1: 2}]\nyield {'v': 1}", "key 1 is not text"),
        ("state['a'] = 'x' * 2**20\nyield {'v': 1}", "limit of 1 MB"),
    ],
)
def test_what_cannot_be_stored_is_refused(fetch, body, said):
    with pytest.raises(OndatraError, match=f"^models/s.py: .*{said}"):
        fetch(body)
