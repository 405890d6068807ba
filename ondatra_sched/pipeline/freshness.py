"""Finds a model's signals: when its `@fresh` is broken, and which of its `@alert` checks fail.

A signal has the time from which it holds. So an idle tick, and `schedule`, notice stale data by the clock.
"""

import time
from collections.abc import Iterator

from ondatra_sched.pipeline.checks.evaluation import failed_alerts
from ondatra_sched.pipeline.models.directives import Freshness
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import UNBUILT, State
from ondatra_sched.runs.report import CHECK, STALE, Signal
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.session import QueryError, Session


def signals_of(session: Session, model: Model, state: State) -> Iterator[Signal]:
    """Yield the signals of a model's committed table. Call it outside a transaction."""
    for check, text in failed_alerts(model.directives.checks, state.warnings):
        yield CHECK, check.text, text, 0
    if (fresh := model.directives.fresh) and state.changed_at:
        since, reason = _stale_from(session, model.table, fresh, state)
        rule = " ".join(filter(None, (fresh.column, fresh.limit)))
        yield STALE, "", f"{model.path}:{fresh.line}: fresh {rule} failed: {reason}", since


def _stale_from(session: Session, table: str, fresh: Freshness, state: State) -> tuple[float, str]:
    changed_at = state.changed_at
    if state.kind == UNBUILT:
        return changed_at + fresh.seconds, f"it has waited for its first rows since {_moment(changed_at)}"
    if not fresh.column:
        return changed_at + fresh.seconds, f"its rows have not changed since {_moment(changed_at)}"
    column = identifier(fresh.column)
    try:
        # max() first, since a cast of every row to the session's zone is slow.
        seconds, text = session.rows(
            f"SELECT epoch(CAST(max({column}) AS TIMESTAMPTZ)), CAST(max({column}) AS VARCHAR) FROM {table}"
        )[0]
    except QueryError as error:
        return 0, f"{fresh.column} cannot be read as a date or a time: {error.message.splitlines()[0]}"
    if text is None:
        return changed_at + fresh.seconds, f"it has had no {fresh.column} since {_moment(changed_at)}"
    if seconds is None:
        return 0, f"its newest {fresh.column} is {text}, which has no age"
    return seconds + fresh.seconds, f"its newest {fresh.column} is {text}"


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(seconds))
