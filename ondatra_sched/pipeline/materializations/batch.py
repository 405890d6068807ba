"""What a run brings to a table that keeps history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult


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
    fetched: bool  # the rows come from a Python source
    now: datetime
    memory: dict[str, Any]  # JSON, stored with the model
