"""Brings new rows into an append, merge or scd2 table."""

from ondatra_sched.pipeline.kinds.incoming import Incoming
from ondatra_sched.pipeline.written import Written
from ondatra_sched.warehouse.fingerprint import fingerprint
from ondatra_sched.warehouse.quoting import identifiers
from ondatra_sched.warehouse.session import Session

__all__ = ["Incoming", "keep_history"]


def keep_history(session: Session, incoming: Incoming) -> Written:
    table, source = incoming.table, incoming.source
    session.run(f"CREATE TABLE IF NOT EXISTS {table} AS FROM {source} LIMIT 0")
    deleted = 0
    if key := identifiers(incoming.unique_key):
        deleted = session.value(f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {source})")
    inserted = session.value(f"INSERT INTO {table} FROM {source} EXCEPT ALL FROM {table}")
    columns = incoming.source_columns
    return Written(columns, fingerprint(session, table, columns), inserted, deleted)
