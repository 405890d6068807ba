"""What writing to a model's table did."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.fingerprint import Fingerprint, fingerprint
from ondatra_sched.warehouse.session import Column, Session


@dataclass
class WriteResult:
    columns: Sequence[Column]  # of the table, now
    fingerprint: Fingerprint  # of the table, now
    inserted: int
    deleted: int
    change: Change | None = None  # from the table as it was; None if unknown, or if the columns changed
    notes: list[str] = field(default_factory=list)  # for the user, such as a column that was added
    stages: list[int] = field(default_factory=list)  # the rows of each
    incremental: dict[str, Any] = field(default_factory=dict)  # what that code is to remember

    def after(self, change: Change) -> "WriteResult":
        total = self.fingerprint.plus(change.fingerprint)
        return WriteResult(self.columns, total, change.inserted, change.deleted, change)


def measure(session: Session, table: str) -> WriteResult:
    columns = session.columns(table)
    return WriteResult(columns, fingerprint(session, table, columns), 0, 0)


def create_table(session: Session, table: str, query: str) -> WriteResult:
    # On the query's first line, so that DuckDB's line numbers are the file's.
    session.run(f"CREATE OR REPLACE TABLE {table} AS {query}")
    return measure(session, table)
