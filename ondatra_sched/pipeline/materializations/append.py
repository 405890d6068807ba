"""Materializes `append`, which keeps every row ever seen."""

from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.history import write_history
from ondatra_sched.pipeline.materializations.history_kind import Edit, HistoryKind
from ondatra_sched.pipeline.materializations.keys import (
    listed,
    matching,
    nearly_same_row,
    same_key,
    unmatched,
)
from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import net
from ondatra_sched.warehouse.fingerprint import is_plain, row_hash
from ondatra_sched.warehouse.write_result import WriteResult


def write(job: Write) -> WriteResult:
    return write_history(Append, job)


class Append(HistoryKind):
    def edit(self, aligned: AlignedBatch) -> Edit:
        if aligned.key:
            new = unmatched(aligned.rows, aligned.table, same_key(aligned.key))
        elif aligned.batch.is_stream or aligned.only_grew:
            new = aligned.rows
        elif aligned.rounded:
            new = _surplus_but_for_rounding(aligned)
        else:
            new = aligned.rows if aligned.holds_old_source else _surplus(aligned)
        return Edit([aligned.padded(new)])


def _surplus(aligned: AlignedBatch) -> str:
    """Return the copies of each row that the source has more of than the table."""
    session, given = aligned.session, aligned.given
    held, source = _like_new_rows(aligned, aligned.table), aligned.source
    if aligned.touched:
        held, count = session.scratch(f"FROM {held}")
        if not count:
            return aligned.rows
        source = _like_new_rows(aligned, source)
    return f"({net(session, given, [f'FROM {source}'], [f'FROM {held}']).rows(1)})"


def _surplus_but_for_rounding(aligned: AlignedBatch) -> str:
    """Return the surplus, less one row for each held row that the source has lost and that it is close to."""
    session, given = aligned.session, aligned.given
    change = net(session, given, [f"FROM {aligned.source}"], [f"SELECT {listed(given)} FROM {aligned.table}"])
    new, lost = (
        session.scratch(f"SELECT *, row_number() OVER () AS _ondatra_id FROM ({change.rows(sign)})")[0]
        for sign in (1, -1)
    )
    known = (
        f"SELECT a._ondatra_id FROM {new} AS a JOIN {lost} AS b ON {nearly_same_row(aligned, given)} "
        "GROUP BY 1 QUALIFY row_number() OVER (PARTITION BY min(b._ondatra_id)) <= count(*)"
    )
    return f"(FROM {new} WHERE _ondatra_id NOT IN ({known}))"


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
