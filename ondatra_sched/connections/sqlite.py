"""Opens a SQLite file through the standard library."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote

from ondatra_sched.connections.endpoint import LOCK_SECONDS, Endpoint
from ondatra_sched.project.settings import Connection


class SQLiteFile(Endpoint):
    kind = "sqlite"

    def __init__(self, connection: Connection, path: str, shown: str) -> None:
        super().__init__(connection)
        self.path = path
        self.shown = shown

    def version(self) -> str:
        with self.transaction(write=False):
            return f"SQLite {sqlite3.sqlite_version}"

    @contextmanager
    def connect(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """Yields a connection in autocommit mode; to write, it makes the file. Its errors become ours."""
        if not write and not os.path.isfile(self.path):
            raise self.unreachable("the file is not there", "the url")
        # All of it is quoted, or SQLite would refuse the server's name in a path on a Windows share.
        uri = f"file:{quote(os.fsencode(self.path), safe='')}?mode={'rwc' if write else 'ro'}"
        try:
            with closing(sqlite3.connect(uri, LOCK_SECONDS, isolation_level=None, uri=True)) as connection:
                yield connection
        except sqlite3.Error as error:
            raise self.failure(f"{self.shown}: {error}") from None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """Yields a new connection inside a transaction, which commits if the block ends well."""
        with self.connect(write=write) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            connection.execute("SELECT count(*) FROM sqlite_master").fetchall()  # this takes the snapshot
            yield connection
            connection.execute("COMMIT")
