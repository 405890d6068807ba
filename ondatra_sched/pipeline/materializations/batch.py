"""Describes the rows that a run brings to a table that keeps history."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult


class Reread(NamedTuple):
    """A column of text that is typed otherwise than it was for the last batch."""

    was: str
    now: str
    is_flipped: bool  # its decimal mark changed, or its order of day and month
    is_requoted: bool = False  # its quotes or backslashes have come to be text, or have ceased to


@dataclass(frozen=True)
class Lineage:
    """What the way to a batch's columns says of their values. Names are in lower case."""

    is_inferred: bool = False  # types were inferred from text
    reread: Mapping[str, Reread] = field(default_factory=dict)  # columns that pass such a column on
    doubtful: Collection[str] = ()  # columns that are computed from one
    cause: str = ""  # which were read otherwise, for messages
    rounded: Collection[str] = ()  # floats that may come out otherwise from the same data, as a sum does
    tolerance: float = 0  # by how much, relatively
    is_upgraded: bool = False  # another version of the engine is what made any row differ


@dataclass
class Batch:
    name: str  # for messages
    table: str  # quoted
    kind: str
    unique_key: Sequence[str]
    source: str  # quoted: the query's result, or the fetched rows in fetch order
    source_columns: Sequence[Column]
    source_rows: int
    change: Change | None  # of `source` since the last successful call; None if unknown
    held: WriteResult | None  # `table` now; None if it does not exist
    held_kind: str | None  # at the last call
    held_key: Sequence[str] | None  # at the last call
    edited: bool  # the SQL, or a macro or variable that it uses, changed
    volatile: bool  # the query uses now(), random() or the like
    is_stream: bool  # each row counts as new, the last of a key wins, and types and columns may vary
    now: datetime
    memory: dict[str, Any]  # JSON, stored with the model
    lineage: Lineage = field(default_factory=Lineage)

    @property
    def last_moment(self) -> datetime | None:
        return datetime.fromisoformat(self.memory["at"]) if "at" in self.memory else None

    @property
    def moment(self) -> datetime:
        """Return the time of this batch, which follows the last one's even if the clock was set back."""
        return max(self.now, self.last_moment + timedelta(microseconds=1)) if self.last_moment else self.now

    @property
    def is_rekeyed(self) -> bool:
        return (self.kind, list(self.unique_key)) != (self.held_kind, list(self.held_key or ()))
