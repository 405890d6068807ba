"""New rows, in the names and types of the table that they are about to join."""

from collections.abc import Sequence
from dataclasses import dataclass

from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse.session import Column, Session


@dataclass(frozen=True)
class AlignedBatch:
    """Every relation here can follow FROM, and has the `given` columns."""

    session: Session
    batch: Batch
    columns: Sequence[Column]  # of the table
    given: Sequence[Column]  # those that the source has
    key: Sequence[Column]
    held_rows: int
    source: str  # all of it
    rows: str  # those that may be new: the source, or the rows that its change inserted
    touched: str | None  # the rows that its change inserted or deleted; None if that is unknown

    @property
    def table(self) -> str:
        return self.batch.table

    def padded(self, relation: str, **values: str) -> str:
        """A query with all the table's columns: those that the source lacks are NULL, or in `values`."""
        given = set(self.given)
        parts = (
            identifier(column.name) if column in given else values.get(column.name, "NULL")
            for column in self.columns
        )
        return f"SELECT {', '.join(parts)} FROM {relation}"


@dataclass(frozen=True)
class Edit:
    """What to do to the table. The queries have all its columns."""

    added: Sequence[str]
    replaced: str | None = None  # a temporary table of held rows that go
    where: str = ""  # finds them in the table, `a`, beside `replaced`, `b`
