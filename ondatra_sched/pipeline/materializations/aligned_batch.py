"""Holds new rows in the names and types of the table that they are about to join."""

from collections.abc import Sequence
from dataclasses import dataclass

from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.types import FLOATS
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

    @property
    def rounded(self) -> list[Column]:
        """Return the floats that are compared with a tolerance."""
        return [c for c in self.given if c.name.lower() in self.batch.lineage.rounded and c.type in FLOATS]

    @property
    def holds_old_source(self) -> bool:
        """Tell whether the table is the source as it last was. It has all those rows, so a count tells."""
        change = self.touched and self.batch.change
        return bool(change and self.held_rows == self.batch.source_rows - change.fingerprint.rows)

    @property
    def only_grew(self) -> bool:
        """Tell whether the source still has every held row."""
        return self.holds_old_source and not (self.batch.change and self.batch.change.deleted)

    def has_values(self, column: Column) -> bool:
        filled = f"SELECT 1 FROM {self.source} WHERE {identifier(column.name)} IS NOT NULL LIMIT 1"
        return bool(self.session.rows(filled))

    def padded(self, relation: str, **values: str) -> str:
        """Return a query with all the table's columns: any that the source lacks is NULL or in `values`."""
        given = set(self.given)
        parts = (
            identifier(column.name) if column in given else values.get(column.name, "NULL")
            for column in self.columns
        )
        return f"SELECT {', '.join(parts)} FROM {relation}"
