"""The interface of whatever a table is made from: files, a Python function, a database, another table.

A source answers three questions: has it changed since the table last read it, what are its rows, and
which rows changed. It tells `Context.watch` what an idle tick must look at, and `due_at` for how long.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from ondatra_sched.project.environment import Environment
from ondatra_sched.project.settings import Settings
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.snapshot import Watch
from ondatra_sched.sources.databases.table_read import TableRead
from ondatra_sched.sources.scan import Scan
from ondatra_sched.warehouse.changes import Change, Unsupported
from ondatra_sched.warehouse.session import Column, Session
from ondatra_sched.warehouse.write_result import WriteResult, create_table

Result = TypeVar("Result")
SomeFetch = TypeVar("SomeFetch", bound="Fetch")

# A filter and a projection, as SQL over a relation, with one more of that relation's columns if it is named.
RowWiseQuery = Callable[[str, str | None], str]

NEVER = float("inf")


def with_slack(every: float) -> float:
    """Return a little less. A timer is never quite punctual, and an hourly tick must find an hour passed."""
    return every - min(every * 0.02, 5)


class NotReady(Exception):
    """The source has no rows to give just now. Its readers wait for the next tick. The text is the reason."""


class StillWriting(NotReady):
    """A file cannot be read whole. Its readers fail if that goes on for several ticks."""


class Rows(NamedTuple):
    relation: str  # follows FROM
    columns: Sequence[Column]
    size: int
    change: Change | None = None  # since the table last read them, where that is known
    is_fetched: bool = False  # they are what one call gave, in its order, and their types are guesses


class Fetch(ABC):
    """The slow part of asking a source. Fetches run side by side, while the warehouse is closed."""

    is_done = False
    error: BaseException | None = None  # which fails the models that need it

    @abstractmethod
    def run(self) -> bool:
        """Return whether anything may have changed. It runs in a thread, from any working directory."""

    def close(self) -> None:  # noqa: B027
        """Remove what was fetched. If the run is stopped, this is called during `run`, and ends it."""


@dataclass
class Context:
    """What sources have of the run. The session lasts until the next fetch, and `fetches` to the end."""

    session: Session
    settings: Settings
    environment: Environment
    watch: Watch
    observer: Observer
    now: float
    is_dry: bool  # nothing will be fetched or written
    fetches: dict[str, Fetch]
    table_reads: list[TableRead] = field(default_factory=list)  # of connections, by all the project's models
    is_aside: bool = False  # it is a plan, which builds whole tables in a database of its own

    def shared(self, key: str, make: Callable[[], SomeFetch]) -> SomeFetch:
        """Return the run's one fetch for this key, which several sources may need."""
        if key not in self.fetches:
            self.fetches[key] = make()
        return cast(SomeFetch, self.fetches[key])


class Need(NamedTuple):
    """Where the table that reads a source stands."""

    remembered: Any = None  # what the source gave it to remember, or None
    wants_all: bool = False  # it is to be written even if the source has not changed
    held: WriteResult | None = None  # its columns and rows now
    earlier: Any = None  # what it remembers, even where `--full` says not to trust that
    key: str = ""  # its own. A table named by this key, a space and any word is dropped with a copy
    query: str = ""  # the SQL of its model
    only_adds: bool = False  # its model keeps the rows that leave the source
    all_scans: Callable[[], Iterable[Scan]] = tuple  # those of the whole project


class Source(ABC):
    """One source, as one table reads it. It may be opened more than once in a run, so that must be cheap.

    If it sets a `fetch` that is not done, it is closed, the fetch runs, and it is opened again.
    """

    fetch: Fetch | None = None
    due_at = NEVER  # from then on it must be asked again, even if all that is watched is the same
    size = 0  # in bytes

    @abstractmethod
    def change(self) -> str:
        """Say what has changed since the table last read it, or nothing if its version is the same."""

    @abstractmethod
    def remembered(self) -> Any:
        """Return its version, and whatever else the table is to store with these rows, as JSON."""

    @abstractmethod
    def relation(self) -> str:
        """Return SQL for all its rows, to follow FROM."""

    def rows(self) -> Rows:
        """Describe its rows, for a table that takes them with no query between."""
        raise NotImplementedError

    def appended(self) -> str | None:
        """Return a relation of the new rows, if no old row has changed or gone."""
        return None

    def signature(self) -> object:
        """Return something that differs if the rows, or their order, do."""
        return self.remembered()

    def adds_filename(self) -> bool:
        """Tell whether its relation has that column, which `*` must not show."""
        return False

    def is_passing(self) -> bool:
        """Tell whether its relation lasts only until `close`, so that no view can hold it."""
        return False

    def load(self, session: Session, table: str, query: RowWiseQuery) -> WriteResult:
        """Create or replace a table of the query's result."""
        return create_table(session, table, query(self.relation(), None))

    def load_change(self, table: str, held: WriteResult, query: RowWiseQuery, in_order: bool) -> WriteResult:
        """Bring a table that `load` made up to date. With `in_order`, rows may only be added at its end."""
        raise Unsupported("its source is read whole")

    def prepare(self, is_read: bool) -> None:  # noqa: B027
        """Get ready, outside a transaction. Unless `is_read`, DuckDB reads it its own way."""

    def attempt(self, transaction: Callable[[], Result]) -> Result:
        """Run a whole transaction that reads the source, and again if it was read wrongly."""
        return transaction()

    def confirm(self) -> None:  # noqa: B027
        """Raise, before the commit, unless what was read is what will be remembered."""

    def close(self) -> None:  # noqa: B027
        """Free what reading it took."""


class ScanSource(Source):
    """A source that a query names. sources/registry.py chooses its class."""

    is_outside = False  # it may have a fetch
    must_be_copied = False  # queries read our copy of it, never the source itself

    def __init__(self, scan: Scan, context: Context, need: Need) -> None:
        self.scan = scan
        self.context = context
        self.need = need

    @staticmethod
    def conventions(remembered: Any) -> dict[str, tuple[str, str]]:
        """Return the inferred type of each column of text, and its decimal mark, date format or quoting."""
        return {}

    @staticmethod
    def last_written(remembered: Any) -> float:
        """Return when the data had last changed as this engine first read it, or infinity if unknown."""
        return float("inf")

    def differences(self, table: str) -> Change | str | None:
        """Return how our copy differs from a source that must be copied, or why that cannot be told."""
        raise NotImplementedError
