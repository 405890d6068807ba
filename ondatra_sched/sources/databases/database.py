"""Says what a database must offer so that its tables can be copied.

A table is cut into blocks, each with a checksum that the database works out. Only the blocks whose
checksums changed are fetched again. A table that cannot be cut is fetched whole, and compared here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple, TypeVar

from ondatra_sched.connections.endpoint import Endpoint
from ondatra_sched.errors import OndatraError, nearest_hint

BLOCKS = 8192  # the most that a table has
MOST_DECIMAL_DIGITS = 38

Path = tuple[str, ...]  # (table,) or (schema, table)
Wants = Callable[[str], bool]  # whether a model reads the column of that name
Found = TypeVar("Found")


class Field(NamedTuple):
    """One column on its way from the source to the warehouse."""

    name: str
    type: str  # DuckDB's
    select: str = ""  # the source's SQL for its value
    convert: str = "{}"  # DuckDB's SQL that prepares the fetched text, {}, for the cast to `type`
    why_text: str = ""  # why it arrives as text, though the source has a better type


class Rows(NamedTuple):
    """Fetched rows, in a file."""

    relation: str  # DuckDB's SQL for them: the block is column c0, and the fields are c1, c2, ...
    checksum: str  # if two are equal, so are the rows


class Outdated(Exception):
    """A table was rewritten after the snapshot was taken, so the fetch must start again."""


class Table(ABC):
    """The wanted columns of one table, within a snapshot."""

    names: list[str]  # of all its columns
    recipe: object = None  # when this changes, checksums from before mean nothing
    is_volatile = False  # its rows can change while the database's position stays

    def checksums(self) -> dict[int, object] | None:
        """Returns a checksum for each block that has rows, or None if the table cannot be cut."""
        return None

    @abstractmethod
    def fields(self) -> list[Field]:
        """Returns the wanted columns. Where the declared type does not say enough, it reads the values."""

    @abstractmethod
    def save(self, fields: Sequence[Field], blocks: Collection[int] | None, file: str) -> Rows:
        """Writes the rows of some blocks, or of all, to a file."""


class Snapshot(ABC):
    """A database as it was at one moment."""

    @abstractmethod
    def table(self, path: Path, wants: Wants) -> Table: ...

    def confined(self) -> AbstractContextManager[None]:
        """Turns a failure that concerns one table into an OndatraError, and keeps the snapshot usable."""
        return nullcontext()


class Database(ABC):
    position_runs_ahead = False  # it moves a moment before the commit can be seen
    is_stopped = False
    _interrupt: Callable[[], object] | None = None

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @abstractmethod
    def position(self, paths: Sequence[Path]) -> str:
        """Returns a mark that every commit moves, at little cost; or "" if there is none."""

    @abstractmethod
    def snapshot(self, paths: Sequence[Path]) -> AbstractContextManager[Snapshot]: ...

    def probe(self, paths: Sequence[Path]) -> tuple[str, object]:
        """Returns the module, and the argument for its `probe`, that give the position on an idle tick."""
        return f"{__package__}.registry", (self.endpoint.name, paths)

    def stop(self) -> None:
        """Ends a fetch from another thread, and with it any statement that the server is running."""
        self.is_stopped = True
        if interrupt := self._interrupt:
            with suppress(Exception):  # the connection may have closed meanwhile
                interrupt()

    @contextmanager
    def _interrupted_by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        self._interrupt = interrupt
        try:
            yield
        finally:
            self._interrupt = None


def pick(path: Path, tables: Iterable[tuple[str, str, bool, Found]]) -> Found:
    """Returns the table that a path names, whatever its case. An exact spelling wins.

    Each of `tables` has its schema, its name, whether it is found with no schema, and the value to return.
    """
    spelt = {
        (schema, name)[-len(path) :]: found
        for schema, name, is_default, found in tables
        if path[1:] or is_default
    }
    if path in spelt:
        return spelt[path]
    shown = ".".join(path)
    close = [other for other in spelt if ".".join(other).lower() == shown.lower()]
    if len(close) == 1:
        return spelt[close[0]]
    if close:
        choices = " and ".join(sorted(".".join(other) for other in close))
        raise OndatraError(f"{shown} could mean {choices}.", "Write the name in its own case.")
    hint = nearest_hint(shown, sorted(".".join(other) for other in spelt), "tables")
    raise OndatraError(f"there is no table {shown}, or this user may not see it.", hint)


def decimal_field(name: str, select: str, largest: str | None, scale: int | None) -> Field:
    """Returns a field for numbers that no declared size holds, given their largest size and scale."""
    whole = (largest or "0").partition(".")[0]
    if not whole.isdecimal():
        return Field(name, "VARCHAR", select, why_text=f"it holds {largest}")
    if len(whole.lstrip("0")) + (scale or 0) > MOST_DECIMAL_DIGITS:
        return Field(name, "VARCHAR", select, why_text=f"it needs over {MOST_DECIMAL_DIGITS} digits")
    return Field(name, f"DECIMAL({MOST_DECIMAL_DIGITS},{scale or 0})", select)
