"""The interface of a materialization: a module, named for its kind, whose `write` applies rows to a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.sources.source import Rows
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult

if TYPE_CHECKING:
    from ondatra_sched.pipeline.materializations.batch import Lineage


class Feed:
    """A target's rows, in the forms that the materializations take."""

    def create(self, table: str) -> WriteResult:
        """Create or replace a table of them."""
        raise NotImplementedError

    def query(self) -> str:
        raise NotImplementedError

    def is_lasting(self) -> bool:
        """Tell whether `query` can still be run after this run."""
        raise NotImplementedError

    def rows(self) -> Rows:
        raise NotImplementedError

    def lineage(self, columns: Sequence[Column], memory: dict[str, Any]) -> "Lineage":
        """Describe how these columns came about. `memory` is stored with the rows, for the next call."""
        raise NotImplementedError


@dataclass
class Write:
    session: Session
    catalog: Catalog
    target: Target
    before: State
    state: State  # to be saved with the rows; its `memory` is the materialization's own
    feed: Feed
    is_edited: bool = False  # so the values of rows that it holds may have changed
    wants_change: bool = False  # a dependant could apply what a rebuild changed


def materialization(kind: str) -> Callable[[Write], WriteResult]:
    """Return the `write` of that kind's module, which is called inside a transaction."""
    write: Callable[[Write], WriteResult] = import_module(f"{__package__}.{kind}").write
    return write
