"""Replaces a table, and finds what that changed for its dependants."""

from collections.abc import Callable

from ondatra_sched.pipeline.state.drift import measure
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.changes import difference, is_too_large, net
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.write_result import WriteResult

Fill = Callable[[str], WriteResult]  # creates or replaces the table of that name


def fill_from(session: Session, query: str) -> Fill:
    def fill(table: str) -> WriteResult:
        # On the query's first line, so that DuckDB's line numbers are the file's.
        session.run(f"CREATE OR REPLACE TABLE {table} AS {query}")
        return measure(session, table)

    return fill


def replace_table(
    workspace: Workspace, schema: str, name: str, before: State, fill: Fill, wants_change: bool
) -> WriteResult:
    """Inside a transaction."""
    session, key, table = workspace.session, f"{schema}.{name}".lower(), identifier(schema, name)
    entry = workspace.catalog.entries.get(key)
    if entry and entry.is_view:
        workspace.catalog.drop(key)
    if not (wants_change and entry and not entry.is_view and before.version):
        return fill(table)
    draft = identifier(schema, "_ondatra_draft")
    written = fill(draft)
    rows = written.fingerprint.rows
    is_comparable = list(written.columns) == before.held.columns
    if is_comparable and written.fingerprint == before.held.fingerprint:
        written.change = net(session, written.columns, [], [])  # their order may still be new
    elif is_comparable and not is_too_large(max(rows - before.rows, 0), max(before.rows - rows, 0), rows):
        written.change = difference(session, table, draft, written.columns, rows)
    session.run(f"DROP TABLE {table}; ALTER TABLE {draft} RENAME TO {identifier(name)}")
    return written
