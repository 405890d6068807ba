"""Cron expressions to test with, and cronsim's verdict on them."""

from datetime import datetime
from itertools import takewhile

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.support import SHARED


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def shared_file(name):
    path = SHARED / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def real_expressions():
    lines = shared_file("cron-expressions.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _field(lowest, highest):
    number = st.integers(lowest, highest)
    step = st.integers(1, highest)
    span = st.tuples(number, number).map(lambda pair: f"{min(pair)}-{max(pair)}")
    term = st.one_of(
        number.map(str),
        span,
        st.builds("*/{}".format, step),
        st.builds("{}/{}".format, span | number, step),
    )
    return st.one_of(
        st.just("*"), number.map(str), term, st.lists(term, min_size=2, max_size=3).map(",".join)
    )


def _comes(text):
    try:
        CronSim(text, datetime(2027, 1, 1))
    except CronSimError:
        return False
    return True


generated = (
    st.tuples(_field(0, 59), _field(0, 23), _field(1, 31), _field(1, 12), _field(0, 7))
    .map(" ".join)
    .filter(_comes)
)


_nth = st.builds("{}{}".format, st.integers(0, 7), st.sampled_from(["L", "#1", "#2", "#3", "#4", "#5"]))
_month_ends = st.just("L") | _field(1, 31).map("{},L".format)
_nth_weekdays = _nth | st.builds("{},{}".format, _nth | _field(0, 7), _nth)
generated_month_ends = (
    st.tuples(
        st.sampled_from(["0 18", "30 0", "45 23", "30 2", "0,20 1,22"]),
        _month_ends | _field(1, 31),
        _field(1, 12),
        _nth_weekdays | _field(0, 7),
    )
    .map(" ".join)
    .filter(lambda text: _comes(text) and next(CronSim(text, datetime(2027, 1, 1)), None))
)


def cronsim_between(text, start, end):
    """In UTC terms where `start` has a zone, since times in one zone compare by their wall clock."""
    if start.tzinfo is None:
        return list(takewhile(lambda moment: moment < end, CronSim(text, start)))
    instants = (int(moment.timestamp()) for moment in CronSim(text, start))
    return sorted(set(takewhile(lambda instant: instant < end.timestamp(), instants)))
