"""The tables that a query reads, as they are and as they were, and the query's SQL over either."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ondatra_sched.pipeline.incremental.program import WITHIN, Query, filled, sources_of
from ondatra_sched.warehouse.changes import Change, Unsupported, rows_before
from ondatra_sched.warehouse.session import Column, Session


@dataclass
class Input:
    table: str  # or a read of files, which has no past
    columns: Sequence[Column]
    rows: int
    change: Change | None = None  # None if it is unchanged
    has_past: bool = True

    def note(self, change: Change) -> None:
        self.change = change if change.size else None


class Inputs(dict[str, Input]):
    """The inputs by key. Each is opened when it is first asked for."""

    def __init__(self, session: Session, open_input: Callable[[str], Input]) -> None:
        self.session = session
        self._open = open_input
        self._past: dict[str, str] = {}

    def __missing__(self, key: str) -> Input:
        self[key] = self._open(key)
        return self[key]

    def has_changed(self, query: Query | str) -> bool:
        return any(self[key].change for key in sources_of(query))

    def rows(self, query: Query | str) -> int:
        """Return the size of the query's largest input."""
        return max((self[key].rows for key in sources_of(query)), default=0)

    def sql(self, query: Query | str, *, before: bool = False, within: str = "") -> str:
        """Return the query over the inputs as they are now, or as they were before their changes."""
        if isinstance(query, str):
            return self._before(query) if before and self[query].change else f"FROM {self[query].table}"
        operands = query["operands"].items()
        texts = {slot: self.sql(one["query"], before=before, within=within) for slot, one in operands}
        return filled(query["text"], texts | {WITHIN: within})

    def _before(self, key: str) -> str:
        found = self[key]
        if not (found.has_past and found.change):
            raise Unsupported("it needs the earlier rows of files that it reads in place")
        if key not in self._past:
            self._past[key] = rows_before(self.session, found.table, found.change)
        return self._past[key]


def union(queries: Sequence[str]) -> str:
    return " UNION ALL ".join(f"({query})" for query in queries)
