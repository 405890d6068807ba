"""`append`: every row ever seen."""

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch, Edit
from ondatra_sched.pipeline.materializations.keys import listed, matching, same_key, unmatched
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import net
from ondatra_sched.warehouse.fingerprint import is_plain, row_hash


def append(aligned: AlignedBatch) -> Edit:
    if aligned.key:
        new = unmatched(aligned.rows, aligned.table, same_key(aligned.key))
    elif aligned.batch.fetched or _holds_only_the_old_source(aligned):
        new = aligned.rows
    else:
        new = _surplus(aligned)
    return Edit([aligned.padded(new)])


def _holds_only_the_old_source(aligned: AlignedBatch) -> bool:
    """The table has every row of the source as it last was, so equal counts mean equal rows."""
    change = aligned.batch.change
    if not (aligned.touched and change):
        return False
    return aligned.held_rows == aligned.batch.source_rows - change.fingerprint.rows


def _surplus(aligned: AlignedBatch) -> str:
    """The copies of each row that the source has more of than the table."""
    session, given = aligned.session, aligned.given
    held, source = _like_new_rows(aligned, aligned.table), aligned.source
    if aligned.touched:
        held, count = session.scratch(f"FROM {held}")
        if not count:
            return aligned.rows
        source = _like_new_rows(aligned, source)
    return f"({net(session, given, [f'FROM {source}'], [f'FROM {held}']).rows(1)})"


def _like_new_rows(aligned: AlignedBatch, relation: str) -> str:
    given = aligned.given
    simple = [column for column in given if is_plain(column.type) or column.type == "VARCHAR"]
    if aligned.touched and simple:
        # Matching on values first skips row groups, and spares hashing the rest.
        tests = ", ".join(f"count({identifier(name)}) = count(*)" for name, _ in simple)
        full = aligned.session.rows(f"SELECT {tests} FROM {aligned.rows}")[0]
        if never_null := [column for column, is_full in zip(simple, full, strict=True) if is_full]:
            relation = matching(relation, aligned.rows, same_key(never_null))
            relation, _ = aligned.session.scratch(f"FROM {relation}")
    hashed = row_hash(given)
    return f"(SELECT {listed(given)} FROM {relation} WHERE {hashed} IN (SELECT {hashed} FROM {aligned.rows}))"
