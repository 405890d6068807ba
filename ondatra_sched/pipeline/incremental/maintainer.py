"""Chooses how a change is applied to each table of a query: its stages, then its result."""

from collections.abc import Sequence

from ondatra_sched.pipeline.incremental.inputs import Input
from ondatra_sched.pipeline.incremental.keys import keyed_chain
from ondatra_sched.pipeline.incremental.replace import as_in_a_rebuild, replace_by_key
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Node, sources
from ondatra_sched.pipeline.incremental.signed import apply_signed_rows
from ondatra_sched.warehouse.changes import Change, TooLarge, apply, most_rows, net
from ondatra_sched.warehouse.session import Column

# Reading a row is about this much cheaper than writing one.
_READS_PER_WRITE = 10


class Maintainer:
    def __init__(self, scopes: Scopes, size: int) -> None:
        """`size` is the number of rows in the query's largest input."""
        self._scopes = scopes
        self._inputs = scopes.inputs
        self._size = size
        self._stages: set[str] = set()

    def update_stage(self, node: Node, table: str, rows: int) -> int:
        """Makes it an input of the rest. Returns its number of rows."""
        columns = self._inputs.session.columns(table)
        change = self.update(node, table, columns, rows)
        self._inputs.tables[table] = stage = Input(table, columns, rows + change.fingerprint.rows)
        stage.note(change)
        self._stages.add(table)
        return stage.rows

    def update(self, node: Node, table: str, columns: Sequence[Column], rows: int) -> Change:
        scopes, inputs = self._scopes, self._inputs
        if not inputs.has_changed(node):
            return net(inputs.session, columns, [], [])
        scopes.know(node, columns)
        try:
            if chain := keyed_chain(scopes, node):
                return replace_by_key(scopes, node, chain, table, rows)
            return apply_signed_rows(
                inputs, node, table, columns, rows + inputs.rows(node) // _READS_PER_WRITE
            )
        except TooLarge:
            if not self._stages & sources(node) or rows > most_rows(-1, self._size):
                raise
        # All of a small table is still less work than a rebuild, which would compute the stages too.
        change = net(
            inputs.session, columns, [as_in_a_rebuild(inputs, node, inputs.sql(node))], [f"FROM {table}"]
        )
        apply(inputs.session, table, change)
        return change
