"""Each kind against a plain Python model of it, over random ticks."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from ondatra_sched.pipeline.materializations.append import Append
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.history import keep_history
from ondatra_sched.pipeline.materializations.merge import Merge
from ondatra_sched.pipeline.materializations.scd2 import Scd2
from ondatra_sched.warehouse.changes import net
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import measure

COLUMNS = [Column("id", "INTEGER"), Column("v", "VARCHAR"), Column("n", "DOUBLE")]
KINDS = {"append": Append, "merge": Merge, "scd2": Scd2}
START = datetime(2024, 1, 1, tzinfo=UTC)


def append(held, rows, now):
    return held + list((Counter(rows) - Counter(held)).elements())


def append_all(held, rows, now):
    return held + rows


def append_by_key(held, rows, now):
    return list({row[0]: row for row in rows + held}.values())


def merge(held, rows, now):
    return list({row[0]: row for row in held + rows}.values())


def scd2(held, rows, now):
    latest = set(merge([], rows, now))
    current = {row[:3] for row in held if row[5]}
    kept = [(*row[:4], now, False) if row[5] and row[:3] not in latest else row for row in held]
    return kept + [(*row, now, None, True) for row in latest - current]


def next_rows(chance, rows, unique):
    rows = [row for row in rows if chance.random() < 0.8]
    for _ in range(chance.randrange(1, 4)):
        rows.append((chance.randrange(6), chance.choice(["a", "A", None]), chance.choice([0.5, None])))
    return merge([], rows, None) if unique else rows


@pytest.mark.parametrize(
    ("kind", "key", "is_stream", "model"),
    [
        ("append", (), False, append),
        ("append", (), True, append_all),
        *(
            (kind, ("id",), is_stream, model)
            for kind, model in (("append", append_by_key), ("merge", merge), ("scd2", scd2))
            for is_stream in (False, True)
        ),
    ],
)
def test_table_change_and_fingerprint_follow_the_model(kind, key, is_stream, model):
    chance = random.Random(f"{kind}{key}{is_stream}")
    rows, expected, written, memory, previous = [], [], None, {}, None
    with Session() as session:
        for number in range(40):
            now = START + timedelta(hours=number)
            rows = next_rows(chance, rows, unique=key and not is_stream)
            values = repr(rows)[1:-1].replace("None", "NULL")
            source, count = session.scratch(
                f"SELECT id, v::VARCHAR AS v, n::DOUBLE AS n FROM (VALUES {values}) AS t(id, v, n)"
            )
            known = previous and not is_stream and chance.random() < 0.8
            change = net(session, COLUMNS, [f"FROM {source}"], [f"FROM {previous}"]) if known else None
            incoming = Batch(
                *("kept", "kept", kind, key, source, COLUMNS, count, change),
                *(written, written and kind, key, False, False, is_stream, now, memory),
            )
            with session.transaction():
                written = keep_history(KINDS[incoming.kind], session, incoming)
            before, expected, previous = Counter(expected), model(expected, rows, now), source
            assert Counter(session.rows("FROM kept")) == Counter(expected)
            assert written.fingerprint == fingerprint(session, "kept", written.columns)
            if number:
                assert Counter(session.rows(written.change.rows(1))) == Counter(expected) - before
                assert Counter(session.rows(written.change.rows(-1))) == before - Counter(expected)


def test_versions_stay_in_order_when_the_clock_goes_back():
    written, memory = None, {}
    with Session() as session:
        for hours in (0, -1):
            source = f"(SELECT 1 AS id, '{hours}' AS v)"
            incoming = Batch(
                *("kept", "kept", "scd2", ("id",), source, COLUMNS[:2], 1, None, written, written and "scd2"),
                *(("id",), False, False, False, START + timedelta(hours=hours), memory),
            )
            written = keep_history(KINDS[incoming.kind], session, incoming)
        assert session.rows("SELECT v FROM kept ORDER BY valid_from") == [("0",), ("-1",)]


@pytest.mark.parametrize(("start", "end"), [("dbt_valid_from", "dbt_valid_to"), ("Valid_From", "valid_to")])
def test_scd2_takes_over_the_versions_that_another_tool_kept(start, end):
    rows = "(1, 'a', TIMESTAMP '2020-01-01', TIMESTAMP '2021-01-01'), (1, 'b', '2021-01-01', NULL)"
    with Session() as session:
        session.run(f"CREATE TABLE kept AS FROM (VALUES {rows}) AS _(id, v, {start}, {end})")
        source = "(FROM (VALUES (1, 'b'), (2, 'c')) AS _(id, v))"
        batch = Batch(
            *("kept", "kept", "scd2", ("id",), source, COLUMNS[:2], 2, None, measure(session, "kept"), None),
            *((), False, False, False, START + timedelta(days=9), {}),
        )
        with session.transaction():
            written = keep_history(Scd2, session, batch)
        assert session.rows(
            "SELECT v, year(valid_from), year(valid_to), is_current FROM kept ORDER BY v"
        ) == [
            ("a", 2020, 2021, False),
            ("b", 2021, None, True),
            ("c", 2024, None, True),
        ]
        assert written.columns == session.columns("kept")
        assert written.fingerprint == fingerprint(session, "kept", written.columns)
