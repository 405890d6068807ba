"""A database that is one file, whose stamps tell whether it has had a commit."""

from collections.abc import Sequence

from ondatra_sched.connections.duckdb_file import DuckDBFile
from ondatra_sched.connections.sqlite import SQLiteFile
from ondatra_sched.sources.databases import file_position
from ondatra_sched.sources.databases.database import Database, Path


class FileDatabase(Database):
    endpoint: DuckDBFile | SQLiteFile

    def position(self, paths: Sequence[Path]) -> str:
        return file_position.position_of(self.endpoint.path)

    def probe(self, paths: Sequence[Path]) -> tuple[str, object]:
        return file_position.__name__, self.endpoint.path
