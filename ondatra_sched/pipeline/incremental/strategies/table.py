"""The table that a strategy changes."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.inputs import Inputs
from ondatra_sched.sql.quoting import identifiers
from ondatra_sched.warehouse.changes import (
    ROW_ID,
    Change,
    apply,
    change_in,
    most_rows,
    net,
    require_row_ids,
    signed_rows,
    too_large,
)
from ondatra_sched.warehouse.session import Column


class Stale(NamedTuple):
    """Stored rows that are to be replaced, each with its ROW_ID."""

    relation: str
    size: int

    @property
    def rows(self) -> str:
        return f"SELECT * EXCLUDE ({ROW_ID}) FROM {self.relation}"


class Table(NamedTuple):
    inputs: Inputs
    name: str
    columns: Sequence[Column]
    rows: int
    input_rows: int  # in the largest input of its query
    is_published: bool  # it is no stage

    def named(self, query: str) -> str:
        """Give a query's columns the table's names."""
        return f"FROM ({query}) AS result({identifiers(column.name for column in self.columns)})"

    def net(self, added: Sequence[str], removed: Sequence[str]) -> Change:
        return net(self.inputs.session, self.columns, added, removed, is_published=self.is_published)

    def no_change(self) -> Change:
        return Change.none(self.columns)

    def stale(self, condition: str) -> Stale:
        require_row_ids(self.columns)
        limit = most_rows(-1, max(self.rows, self.input_rows))
        query = f"SELECT rowid AS {ROW_ID}, * FROM {self.name} WHERE {condition} LIMIT {limit + 1}"
        if (found := Stale(*self.inputs.session.scratch(query))).size > limit:
            raise too_large()
        return found

    def replace(self, stale: Stale, fresh: str, *, is_all_new: bool = False) -> Change:
        """Put the rows of a query in the place of the stale ones. With `is_all_new`, few stay the same."""
        session = self.inputs.session
        if is_all_new and not self.is_published:  # only delta rules read it, which need no netting
            signed = f"{signed_rows(self.columns, fresh, 1)} UNION ALL SELECT *, -1 FROM ({stale.rows})"
            change = change_in(session, session.scratch(signed)[0], self.columns, is_published=False)
        else:
            change = self.net([fresh], [stale.rows] if stale.size else [])
        apply(session, self.name, change, among=stale)
        return change

    def rewrite(self, query: str, is_sorted: bool) -> Change:
        """Put the rows of a query, in its order, in the place of all the stored ones."""
        session = self.inputs.session
        fresh, _ = session.scratch(self.named(query))
        change = self.net([f"FROM {fresh}"], [f"FROM {self.name}"])
        if change.size or is_sorted:
            session.run(f"DELETE FROM {self.name}; INSERT INTO {self.name} FROM {fresh}")
        return change
