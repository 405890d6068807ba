"""Compares two relations as bags of rows, allowing for the rounding in float sums."""

from collections.abc import Sequence

from ondatra_sched.sql.quoting import identifier, identifiers
from ondatra_sched.warehouse.changes import SIGN, Change, change_in, net
from ondatra_sched.warehouse.fingerprint import FLOATS, fingerprint, row_hash
from ondatra_sched.warehouse.session import Column, Session

_TOLERANCE = {"DOUBLE": 1e-9, "FLOAT": 1e-4}
# Terms that cancel leave a sum near zero with the error of the large terms.
_NEAR_ZERO = 1e-4


def rows_that_differ(
    session: Session, old: str, new: str, columns: Sequence[Column], exact: bool
) -> Change | None:
    """None if there are none. Unless `exact`, floats may differ in their last digits."""
    if fingerprint(session, old, columns) == fingerprint(session, new, columns):
        return None
    change = net(session, columns, [f"FROM {new}"], [f"FROM {old}"])
    floats = [column for column in columns if column.type in FLOATS]
    if exact or not floats:
        return change
    others = [column for column in columns if column not in floats]
    group = row_hash(others) if others else "0"
    order = identifiers(column.name for column in floats)
    ranked, _ = session.scratch(
        f"SELECT *, {group} AS _ondatra_group, "
        f"row_number() OVER (PARTITION BY {SIGN}, _ondatra_group ORDER BY {order}) AS _ondatra_rank "
        f"FROM {change.relation}"
    )
    close = " AND ".join(_is_close(column, new) for column in floats)
    left, count = session.scratch(
        f"SELECT a.* EXCLUDE (_ondatra_group, _ondatra_rank) FROM {ranked} AS a ANTI JOIN {ranked} AS b "
        "ON a._ondatra_group = b._ondatra_group AND a._ondatra_rank = b._ondatra_rank "
        f"AND a.{SIGN} = -b.{SIGN} AND {close}"
    )
    return change_in(session, left, columns) if count else None


def _is_close(column: Column, relation: str) -> str:
    name = identifier(column.name)
    typical = f"(SELECT coalesce(median(abs({name})), 0) FROM {relation} WHERE isfinite({name}))"
    scale = f"greatest(abs(a.{name}), {typical} * {_NEAR_ZERO})"
    near = f"isfinite(a.{name}) AND abs(a.{name} - b.{name}) <= {_TOLERANCE[column.type]} * {scale}"
    return f"(a.{name} IS NOT DISTINCT FROM b.{name} OR ({near}))"
