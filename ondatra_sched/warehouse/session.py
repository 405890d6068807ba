"""One DuckDB connection, with errors turned into ours."""

import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakSet

import duckdb

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import literal

Row = tuple[Any, ...]

ROW_GROUP = 122_880  # the rows that DuckDB stores, and gives to one thread, together
ENGINE_FILE = duckdb.__file__  # an upgrade replaces it

_SETTINGS = {
    "python_enable_replacements": "false",  # or a missing table would be looked up among our variables
    "storage_compatibility_version": "v1.4.0",  # BI tools bundle old drivers
}
_NO_VARIANT = "The warehouse stays readable by DuckDB 1.4, which has no VARIANT. Cast the column: `v::JSON`."
_INTERRUPT_EVERY = 0.005  # seconds; an interrupt between two statements is lost
_numbers = count(1)  # of all sessions, so that none takes a table of its own for that of another


class OutOfTime(Exception):
    """A statement was interrupted at its deadline. The transaction is now lost."""


class Column(NamedTuple):
    name: str
    type: str


class QueryError(OndatraError):
    """DuckDB refused a statement. The transaction is now lost."""

    def __init__(self, error: duckdb.Error) -> None:
        # The excerpt shows SQL that we wrote around the user's, or that has secrets filled in.
        message = str(error).split("\n\nLINE ")[0].strip()
        super().__init__(message, _NO_VARIANT if "VARIANT columns are not supported" in message else "")
        self.kind = type(error).__name__
        self.is_out_of_memory = isinstance(error, duckdb.OutOfMemoryException)
        # The statement is not at fault: other sessions took the memory, or the run is being stopped.
        self.is_from_outside = self.is_out_of_memory or isinstance(error, duckdb.InterruptException)
        # The statement's text is at fault, and not the rows that it met.
        self.is_in_text = isinstance(error, duckdb.BinderException | duckdb.ParserException)
        excerpt = re.search(r"\n\nLINE (\d+):", str(error))
        self.line = int(excerpt[1]) if excerpt else None


class Session:
    alive: ClassVar["WeakSet[Session]"] = WeakSet()
    is_spoiled = False  # since its transaction began, a statement has failed or an inner one has given up
    _is_in_transaction = False
    _statements = 0

    def __init__(
        self, path: str = ":memory:", *, read_only: bool = False, settings: Mapping[str, str] | None = None
    ) -> None:
        with self.our_errors():
            self._start(duckdb.connect(path, read_only, {**_SETTINGS, **(settings or {})}))
        # The file has its format by now; the setting would also hold the parser's JSON to an old shape.
        self.run("SET enable_progress_bar = false; SET storage_compatibility_version = 'latest'")

    def _start(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._scratch: list[str] = []
        Session.alive.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self.our_errors():
            self.connection.close()

    def run(self, sql: str, parameters: Sequence[object] | Mapping[str, object] | None = None) -> None:
        """Bound `parameters` make DuckDB import pandas where it is installed: quote our own values."""
        with self.our_errors():
            self.connection.execute(sql, parameters)

    def rows(self, sql: str) -> list[Row]:
        with self.our_errors():
            return self.connection.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        """The first value of the result; for INSERT, DELETE and CREATE TABLE AS, the number of rows."""
        return self.rows(sql)[0][0]

    def columns(self, query: str) -> list[Column]:
        """Binds a query without running it."""
        return [Column(row[0], row[1]) for row in self.rows(f"DESCRIBE {query}")]

    def scratch_name(self) -> str:
        """A name for a temporary table that `drop_scratch` removes."""
        self._scratch.append(f"temp.main._ondatra_{next(_numbers)}")
        return self._scratch[-1]

    def scratch(self, query: str) -> tuple[str, int]:
        """Keeps a query's rows in a temporary table. Returns its name and the number of rows."""
        name = self.scratch_name()
        counted = self.rows(f"CREATE TEMP TABLE {name} AS {query}")  # but not for a PIVOT
        return name, counted[0][0] if counted else self.value(f"SELECT count(*) FROM {name}")

    def seconds_waited(self) -> float:
        """Return the time that it has spent waiting for other sessions."""
        return 0

    def drop_scratch(self, keep: Collection[str] = ()) -> None:
        if unwanted := [name for name in self._scratch if name not in keep]:
            self.run(";".join(f"DROP TABLE IF EXISTS {name}" for name in unwanted))
            self._scratch = [name for name in self._scratch if name in keep]

    @cached_property
    def _disabled_optimizers(self) -> str:
        return str(self.value("SELECT current_setting('disabled_optimizers')"))

    def disable_optimizers(self, names: str) -> None:
        """Each name has a comma before it. Those that `config/` has disabled stay so."""
        self.run(f"SET disabled_optimizers = {literal(self._disabled_optimizers + names)}")

    def without_statistics(self) -> AbstractContextManager[None]:
        """Around a transaction whose queries may have empty relations in them, as those on changes do.

        DuckDB 2.0.1 takes a LEFT JOIN to an empty relation for empty itself. Under a UNION ALL it then
        drops conditions, and rows, by wrong statistics.
        """
        return self._also_disabling(",statistics_propagation", "")

    def with_statistics_again(self) -> AbstractContextManager[None]:
        return self._also_disabling("", ",statistics_propagation")

    def sorting_for_windows(self) -> AbstractContextManager[None]:
        """DuckDB would find the first row of each key by hashing, which scatters the rows that it keeps."""
        return self._also_disabling(",top_n_window_elimination", "")

    @contextmanager
    def _also_disabling(self, inside: str, after: str) -> Iterator[None]:
        self.disable_optimizers(inside)
        try:
            yield
        finally:
            with suppress(QueryError):  # after a fatal error
                self.disable_optimizers(after)

    @contextmanager
    def within(self, seconds: float, elapsed: Callable[[], float]) -> Iterator[None]:
        """Raise OutOfTime from a statement that is still running when `elapsed` reaches `seconds`."""
        ended, is_late = threading.Event(), threading.Event()

        def watch() -> None:
            while not ended.wait(max(seconds - elapsed(), _INTERRUPT_EVERY)):
                if elapsed() >= seconds:
                    is_late.set()
                    self.connection.interrupt()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        except QueryError:
            if is_late.is_set():
                raise OutOfTime from None
            raise
        finally:
            ended.set()
            watcher.join()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Never swallow a QueryError inside: COMMIT would return normally, having saved nothing.

        Within another it cannot be rolled back alone, so whoever began that one must look at `is_spoiled`.
        """
        if self._is_in_transaction:
            statements = self._statements
            try:
                yield
            except BaseException:
                self.is_spoiled |= self._statements != statements
                raise
            return
        self.run("BEGIN")
        self._is_in_transaction, self.is_spoiled = True, False
        try:
            yield
        except BaseException:
            with suppress(QueryError):  # after a fatal error, such as a full disk, the first one says more
                self.run("ROLLBACK")
            raise
        finally:
            self._is_in_transaction = False
        self.run("COMMIT")

    @contextmanager
    def our_errors(self) -> Iterator[None]:
        self._statements += 1
        try:
            yield
        except duckdb.Error as error:
            self.is_spoiled = True
            raise QueryError(error) from None
        except RuntimeError as error:
            if str(error) != "Query interrupted":
                raise
            # A signal handler raised. DuckDB drops that exception and leaves its workers running.
            self.connection.interrupt()
            raise KeyboardInterrupt from None
