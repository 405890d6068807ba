"""`append`: every row ever seen."""

from ondatra_sched.pipeline.kinds.arrival import Arrival, Edit
from ondatra_sched.pipeline.kinds.keys import listed, matching, same_key, unmatched
from ondatra_sched.warehouse.changes import net
from ondatra_sched.warehouse.fingerprint import is_plain, row_hash
from ondatra_sched.warehouse.quoting import identifier


def append(arrival: Arrival) -> Edit:
    if arrival.key:
        new = unmatched(arrival.rows, arrival.table, same_key(arrival.key))
    elif arrival.incoming.fetched or _holds_only_the_old_source(arrival):
        new = arrival.rows
    else:
        new = _surplus(arrival)
    return Edit([arrival.padded(new)])


def _holds_only_the_old_source(arrival: Arrival) -> bool:
    """The table has every row of the source as it last was, so equal counts mean equal rows."""
    change = arrival.incoming.change
    if not (arrival.touched and change):
        return False
    return arrival.held_rows == arrival.incoming.source_rows - change.fingerprint.rows


def _surplus(arrival: Arrival) -> str:
    """The copies of each row that the source has more of than the table."""
    session, given = arrival.session, arrival.given
    held, source = _like_new_rows(arrival, arrival.table), arrival.source
    if arrival.touched:
        held, count = session.scratch(f"FROM {held}")
        if not count:
            return arrival.rows
        source = _like_new_rows(arrival, source)
    return f"({net(session, given, [f'FROM {source}'], [f'FROM {held}']).rows(1)})"


def _like_new_rows(arrival: Arrival, relation: str) -> str:
    given = arrival.given
    simple = [column for column in given if is_plain(column.type) or column.type == "VARCHAR"]
    if arrival.touched and simple:
        # Matching on values first skips row groups, and spares hashing the rest.
        tests = ", ".join(f"count({identifier(name)}) = count(*)" for name, _ in simple)
        full = arrival.session.rows(f"SELECT {tests} FROM {arrival.rows}")[0]
        if never_null := [column for column, is_full in zip(simple, full, strict=True) if is_full]:
            relation = matching(relation, arrival.rows, same_key(never_null))
            relation, _ = arrival.session.scratch(f"FROM {relation}")
    hashed = row_hash(given)
    return f"(SELECT {listed(given)} FROM {relation} WHERE {hashed} IN (SELECT {hashed} FROM {arrival.rows}))"
