"""Compares two relations as bags of rows, allowing for the rounding in float sums."""

from collections.abc import Sequence

from ondatra_sched.sql.quoting import identifier, identifiers
from ondatra_sched.sql.types import FLOATS
from ondatra_sched.warehouse.changes import SIGN, Change, change_in, net
from ondatra_sched.warehouse.fingerprint import fingerprint, row_hash
from ondatra_sched.warehouse.session import Column, Session

TOLERANCE = 1e-9  # relative, for a DOUBLE
_COARSER_FLOAT = 1e5
# Terms that cancel leave a sum near zero with the error of the large terms.
_NEAR_ZERO = 1e-4


def rows_that_differ(
    session: Session, old: str, new: str, columns: Sequence[Column], exact: bool
) -> Change | None:
    """Return the rows that differ, or None. Unless `exact`, floats may differ in their last digits."""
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
    close = " AND ".join(is_close(column, new) for column in floats)
    left, count = session.scratch(
        f"SELECT a.* EXCLUDE (_ondatra_group, _ondatra_rank) FROM {ranked} AS a ANTI JOIN {ranked} AS b "
        "ON a._ondatra_group = b._ondatra_group AND a._ondatra_rank = b._ondatra_rank "
        f"AND a.{SIGN} = -b.{SIGN} AND {close}"
    )
    return change_in(session, left, columns) if count else None


def is_close(column: Column, relation: str, tolerance: float = TOLERANCE) -> str:
    """Return the condition that rows `a` and `b` differ in a float by no more than a sum's rounding."""
    tolerance *= _COARSER_FLOAT if column.type == "FLOAT" else 1
    name = identifier(column.name)
    typical = f"(SELECT coalesce(median(abs({name})), 0) FROM {relation} WHERE isfinite({name}))"
    scale = f"greatest(abs(a.{name}), {typical} * {_NEAR_ZERO})"
    near = f"isfinite(a.{name}) AND abs(a.{name} - b.{name}) <= {tolerance} * {scale}"
    return f"(a.{name} IS NOT DISTINCT FROM b.{name} OR ({near}))"
