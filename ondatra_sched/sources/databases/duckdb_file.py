"""Fetches the tables of another DuckDB file. They are copied whole, which DuckDB does quickly."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from ondatra_sched.connections.duckdb_file import DuckDBFile
from ondatra_sched.digest import digest
from ondatra_sched.sources.databases.database import Field, Path, Rows, Snapshot, Table, Wants, pick
from ondatra_sched.sources.databases.file_database import FileDatabase
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.session import Session

_TABLES = """SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables
    WHERE table_catalog = current_database()"""


class DuckDBDatabase(FileDatabase):
    endpoint: DuckDBFile

    @contextmanager
    def snapshot(self, paths: Sequence[Path]) -> Iterator[Snapshot]:
        # While it is open, nobody can write to the file.
        with (
            self.endpoint.connect(write=False) as session,
            self._interrupted_by(session.connection.interrupt),
        ):
            yield _Snapshot(session)


class _Snapshot(Snapshot):
    def __init__(self, session: Session) -> None:
        self._session = session

    def table(self, path: Path, wants: Wants) -> Table:
        rows = self._session.rows(_TABLES)
        schema, name, is_view = pick(path, [(row[0], row[1], row[0] == "main", row) for row in rows])
        database = self._session.value("SELECT current_database()")
        return _Table(self._session, identifier(database, schema, name), is_view, wants)


class _Table(Table):
    def __init__(self, session: Session, name: str, is_view: bool, wants: Wants) -> None:
        self._session = session
        self._name = name
        columns = session.columns(f"FROM {name}")
        self.names = [column.name for column in columns]
        self._fields = [Field(*column, identifier(column.name)) for column in columns if wants(column.name)]
        self.is_volatile = is_view  # it may read the clock, or other files

    def fields(self) -> list[Field]:
        return self._fields

    def save(self, fields: Sequence[Field], blocks: Collection[int] | None, file: str) -> Rows:
        session, spool = self._session, f"_ondatra_{digest(file)}"
        values = "".join(f", t.{field.select} AS c{number}" for number, field in enumerate(fields, 1))
        session.run(f"ATTACH {literal(file)} AS {spool} (TYPE duckdb, READ_WRITE)")
        try:
            session.run(f"CREATE TABLE {spool}.rows AS SELECT 0 AS c0{values} FROM {self._name} AS t")
            total = fingerprint(session, f"{spool}.rows", session.columns(f"{spool}.rows"))
        finally:
            session.run(f"DETACH {spool}")
        return Rows(f"read_duckdb({literal(file)})", str(tuple(total)))
