"""Opens a DuckDB file that a connection names."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ondatra_sched.connections.endpoint import Endpoint
from ondatra_sched.project.settings import Connection
from ondatra_sched.warehouse.opening import open_warehouse
from ondatra_sched.warehouse.session import QueryError, Session


class DuckDBFile(Endpoint):
    kind = "duckdb"

    def __init__(self, connection: Connection, path: str, shown: str) -> None:
        super().__init__(connection)
        self.path = path
        self.shown = shown

    def version(self) -> str:
        with self.connect(write=False) as session:
            return f"DuckDB {session.value('SELECT version()')}"

    @contextmanager
    def connect(self, *, write: bool, note: Callable[[str], None] = lambda _: None) -> Iterator[Session]:
        """Yields a session, after waiting for any program that holds the file. A writer makes the file."""
        if not write and not os.path.isfile(self.path):
            raise self.unreachable("the file is not there", "the path")
        try:
            with open_warehouse(self.path, write=write, note=note) as session:
                yield session
        except QueryError as error:
            raise self.failure(error.message) from None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Session]:
        """Yields a new session inside a transaction, which commits if the block ends well."""
        with self.connect(write=write) as session, session.transaction():
            yield session
