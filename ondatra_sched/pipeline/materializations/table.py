"""A table: its rows are replaced, and what that changed is found for its dependants."""

from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import difference, is_too_large, net
from ondatra_sched.warehouse.write_result import WriteResult


def write(job: Write) -> WriteResult:
    session, target, before = job.session, job.target, job.before
    job.state.memory = {}
    entry = job.catalog.entries.get(target.key)
    if entry and entry.is_view:
        job.catalog.drop(target.key)
    if not (job.wants_change and entry and not entry.is_view and before.version):
        return job.feed.create(target.table)
    draft = identifier(target.schema, f"_ondatra_draft {target.name}")
    written = job.feed.create(draft)
    rows = written.fingerprint.rows
    is_comparable = list(written.columns) == before.held.columns
    if is_comparable and written.fingerprint == before.held.fingerprint:
        written.change = net(session, written.columns, [], [])  # their order may still be new
    elif is_comparable and not is_too_large(max(rows - before.rows, 0), max(before.rows - rows, 0), rows):
        written.change = difference(session, target.table, draft, written.columns, rows)
    session.run(f"DROP TABLE {target.table}; ALTER TABLE {draft} RENAME TO {identifier(target.name)}")
    return written
