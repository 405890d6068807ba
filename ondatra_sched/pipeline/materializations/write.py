"""What a materialization is given. It says how rows are applied, wherever they come from."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.sources.source import Rows
from ondatra_sched.warehouse.catalog import Catalog
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.write_result import WriteResult

_MODULES = {"table": "table", "view": "view", "append": "kept", "merge": "kept", "scd2": "kept"}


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
    write: Callable[[Write], WriteResult] = import_module(f"{__package__}.{_MODULES[kind]}").write
    return write
