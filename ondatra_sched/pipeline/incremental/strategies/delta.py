"""Filters, projections, unions, joins and subqueries: the change follows from the changed rows.

The operands change one at a time, each against the others as they stand at that moment:

    joined:    dQ = Q(.., dR, ..)
    matching:  dQ = Q'(.., R after, ..) - Q'(.., R before, ..)    Q' is Q for the rows that match dR
"""

from collections.abc import Iterator
from typing import NamedTuple

from ondatra_sched.pipeline.incremental.inputs import Inputs, union
from ondatra_sched.pipeline.incremental.plan.logical_plan import Node, Source, keyed_blocks
from ondatra_sched.pipeline.incremental.plan.matching import compiled_for_delta
from ondatra_sched.pipeline.incremental.plan.scope import Scopes
from ondatra_sched.pipeline.incremental.program import CHANGED, Operand, Query, Template, filled
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse import changes
from ondatra_sched.warehouse.changes import SIGN, Change, Unsupported, most_rows, net, rows_of, too_large
from ondatra_sched.warehouse.session import Column

# Reading a row is about this much cheaper than writing one.
_READS_PER_WRITE = 10
_FAN_OUT = 10_000  # an operand is small where the largest input has this many times its rows


class Delta(NamedTuple):
    """Queries for the rows that come and go. A row may be in both."""

    added: list[str]
    removed: list[str]
    signed: list[str]  # the same rows with their SIGN, in fewer queries if that can be done

    @staticmethod
    def of(change: Change | None) -> "Delta":
        if not (change and change.size):
            return Delta([], [], [])
        added, removed = [change.rows(1)] * bool(change.inserted), [change.rows(-1)] * bool(change.deleted)
        return Delta(added, removed, [f"FROM {change.relation}"])

    @staticmethod
    def of_sides(added: list[str], removed: list[str]) -> "Delta":
        sides = ((1, added), (-1, removed))
        signed = [f"SELECT *, {sign} AS {SIGN} FROM ({one})" for sign, queries in sides for one in queries]
        return Delta(added, removed, signed)

    @property
    def sides(self) -> tuple[list[str], list[str]]:
        return self.added, self.removed

    @property
    def rows(self) -> str:
        """A query for the rows of both sides."""
        if self.added and self.removed:
            return f"SELECT * EXCLUDE ({SIGN}) FROM ({union(self.signed)})"
        return union(self.added + self.removed)


def prepare(scopes: Scopes, node: Node) -> Query | str | None:
    if isinstance(node, Source):
        return node.key
    return None if keyed_blocks(node) else compiled_for_delta(scopes, node)


def apply(table: Table, query: Query | str) -> Change:
    change = netted(table, delta(table.inputs, query), table.rows + table.input_rows // _READS_PER_WRITE)
    changes.apply(table.inputs.session, table.name, change)
    return change


def netted(table: Table, found: Delta, size: int) -> Change:
    """Return a delta as a change, unless that costs more than writing `size` rows."""
    # One changed row of a small table may reach most of the result: stop as soon as that shows.
    if found.added and found.removed:
        inserted = max(one.change.inserted for one in table.inputs.values() if one.change)
        limit = 2 * most_rows(-1, size) + inserted
        relation, rows = table.inputs.session.scratch(f"FROM ({union(found.signed)}) LIMIT {limit + 1}")
        if rows > limit:
            raise too_large()
        added, removed = ([rows_of(relation, sign)] * bool(rows) for sign in (1, -1))
    else:
        sides = ((1, found.added), (-1, found.removed))
        added, removed = (
            [f"FROM ({union(queries)}) LIMIT {most_rows(sign, size) + 1}"] * bool(queries)
            for sign, queries in sides
        )
    change = table.net(added, removed)
    if change.inserted > most_rows(1, size) or change.deleted > most_rows(-1, size):
        raise too_large()
    return change


def delta(inputs: Inputs, query: Query | str) -> Delta:
    """Return the terms of a query's change. For a grouped query, each term is grouped by itself."""
    if isinstance(query, str):
        return Delta.of(inputs[query].change)
    if query.get("is_union"):
        return _of_union(inputs, query)
    found = Delta([], [], [])
    for turn in turns(inputs, query):
        for terms, more in zip(found, turn.delta(), strict=True):
            terms += more
    return found


def reached(inputs: Inputs, query: Query) -> list[str]:
    """Return queries for the rows that may come or go, in one pass where the signs would need two."""
    return [
        turn.over(turn.own.rows) if turn.is_joined else turn.delta().rows for turn in turns(inputs, query)
    ]


class Turn(NamedTuple):
    """The change of one operand, while the others stand still."""

    inputs: Inputs
    query: Query
    slot: str
    own: Delta
    others: dict[str, str]

    @property
    def is_joined(self) -> bool:
        return self.query["operands"][self.slot].get("is_joined", False)

    def over(self, rows: str, text: Template | None = None) -> str:
        """Return the query, or another text for it, with these rows as the operand."""
        changed = {CHANGED: self.own.rows, self.slot: rows}
        return filled(text or self.query["text"], self.others | changed)

    def delta(self) -> Delta:
        if self.is_joined:
            added, removed = ([self.over(union(rows))] if rows else [] for rows in self.own.sides)
            if added and removed and "by_sign" in self.query:
                return Delta(added, removed, [self.over(union(self.own.signed), self.query["by_sign"])])
            return Delta.of_sides(added, removed)
        operand = self.query["operands"][self.slot]
        states = (self.inputs.sql(operand["query"], before=before) for before in (False, True))
        near = (_near(rows, operand, self.own.rows) for rows in states)
        return Delta.of_sides(*([self.over(rows, operand["matching"])] for rows in near))


def turns(inputs: Inputs, query: Query) -> Iterator[Turn]:
    operands, changed = query["operands"], _changed_operands(inputs, query)
    # The largest goes first, so that its past is seldom needed.
    slots = sorted(changed, key=lambda slot: -inputs.rows(operands[slot]["query"]))
    for index, slot in enumerate(slots):
        others = {
            name: inputs.sql(one["query"], before=name in slots[index + 1 :])
            for name, one in operands.items()
        }
        yield Turn(inputs, query, slot, changed[slot], others)


def _changed_operands(inputs: Inputs, query: Query) -> dict[str, Delta]:
    operands, largest = query["operands"].items(), inputs.rows(query)
    found = {
        slot: _of_operand(inputs, one, largest) for slot, one in operands if inputs.has_changed(one["query"])
    }
    return {slot: own for slot, own in found.items() if own.signed}


def _of_operand(inputs: Inputs, operand: Operand, largest: int) -> Delta:
    """Store a delta of several terms, since the query around it would repeat their text."""
    if not (operand.get("is_joined") or "matching" in operand):
        raise Unsupported("a subquery or an outer join whose change can reach every row")
    query = operand["query"]
    found = delta(inputs, query)
    if isinstance(query, str) or not found.signed:
        return found
    changed = [one for one in query["operands"].values() if inputs.has_changed(one["query"])]
    is_short = query.get("is_union") or [one.get("is_joined") for one in changed] == [True]
    # A row of a small table joins many. Netting shows when only columns that are not read have changed.
    may_cancel = found.added and found.removed and inputs.rows(query) * _FAN_OUT < largest
    if operand.get("is_joined") and is_short and not may_cancel:
        return found
    return Delta.of(
        net(
            inputs.session, [Column(*column) for column in query["columns"]], *found.sides, is_published=False
        )
    )


def _of_union(inputs: Inputs, query: Query) -> Delta:
    """The branches without a change stay, empty, since they have a say in the types."""
    changed = {slot: own.sides for slot, own in _changed_operands(inputs, query).items()}
    empties = {
        slot: f"FROM ({inputs.sql(one['query'])}) WHERE false" for slot, one in query["operands"].items()
    }
    sides = ({slot: union(own[side]) for slot, own in changed.items() if own[side]} for side in (0, 1))
    return Delta.of_sides(*([filled(query["text"], empties | rows)] if rows else [] for rows in sides))


def _near(rows: str, operand: Operand, changed: str) -> str:
    """Under a FULL JOIN, leave out the rows with other keys, which would only cancel."""
    if "key" not in operand:
        return rows
    key = identifier(operand["key"])
    return (
        f"FROM ({rows}) AS own SEMI JOIN ({changed}) AS other ON own.{key} IS NOT DISTINCT FROM other.{key}"
    )
