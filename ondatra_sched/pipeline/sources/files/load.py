"""Keeps the table of a row-wise SELECT over one scan equal to its files."""

from collections.abc import Callable, Sequence

from ondatra_sched.pipeline.sources.files.fileset import FileSet
from ondatra_sched.pipeline.written import Written
from ondatra_sched.warehouse.changes import Change, NotIncremental
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.session import Column, Session

Query = Callable[[str, str | None], str]


def load_all(session: Session, table: str, files: FileSet, query: Query) -> Written:
    rows = session.value(f"CREATE OR REPLACE TABLE {table} AS {query(files.relation(), None)}")
    columns = session.columns(table)
    return Written(columns, fingerprint(session, table, columns), rows, 0)


def load_change(
    session: Session, table: str, columns: Sequence[Column], rows: int, files: FileSet, query: Query
) -> Change:
    raise NotIncremental("its files are read in full")
