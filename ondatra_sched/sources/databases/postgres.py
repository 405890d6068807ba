"""Takes a snapshot of a PostgreSQL database, with a role that may only read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg
from psycopg import errors

from ondatra_sched.connections.postgres import PostgresConnection, PostgresServer, begin
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.databases.database import Database, Outdated, Path, Snapshot, Table, Wants, pick
from ondatra_sched.sources.databases.postgres_table import PostgresTable, Relation
from ondatra_sched.sql.quoting import identifier

# After a restore or a crash, a transaction's number can be used again. Both move one of these times.
_LIFETIME = """extract(epoch FROM pg_postmaster_start_time())::text,
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())::text, current_user, current_database()"""
# A standby's snapshot does not show every commit. The WAL's position misses asynchronous ones on a primary.
_POSITION = f"""SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()::text
    ELSE txid_current_snapshot()::text END, {_LIFETIME}, current_schemas(false)::text"""
_RELATIONS = """SELECT nspname, relname, pg_table_is_visible(c.oid), c.oid, relkind
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' AND """
# TRUNCATE and some kinds of ALTER ignore older snapshots: the table reads as empty, or as it is now.
_REWRITTEN = """SELECT FROM pg_locks LEFT JOIN pg_class AS c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation'
    AND (c.oid IS NULL OR relkind IN ('r', 'm') AND relfilenode NOT IN (0, pg_relation_filenode(c.oid)))"""


class PostgresDatabase(Database):
    endpoint: PostgresServer
    _busy = ""  # the table that was locked at the last attempt

    def position(self, paths: Sequence[Path]) -> str:
        with self.endpoint.connect() as connection:
            (row,) = connection.execute(_POSITION)
        return digest(row) if row[0] else ""

    @contextmanager
    def snapshot(self, paths: Sequence[Path]) -> Iterator[Snapshot]:
        with self.endpoint.connect() as connection, self._interrupted_by(connection.cancel_safe):
            names = set()
            candidates = _relations(connection, paths)
            for path in paths:
                with suppress(OndatraError):  # it is reported with its table
                    names.add(pick(path, candidates).name)
            try:
                begin(connection, write=False)
                self._lock(connection, names)
                yield _Snapshot(connection, paths)
                if connection.execute(_REWRITTEN).rowcount:
                    raise Outdated
            except (errors.SerializationFailure, errors.DeadlockDetected):
                raise Outdated from None
            finally:
                if connection.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS:
                    with suppress(psycopg.Error):  # or a pooler would have to drop its connection
                        connection.execute("ROLLBACK")

    def _lock(self, connection: PostgresConnection, names: set[str]) -> None:
        """Keeps the tables from being rewritten, before the first query takes the snapshot.

        It waits only while it holds nothing, so a migration never fails in a deadlock with us.
        """
        for place, name in enumerate(sorted(names, key=lambda name: (name != self._busy, name))):
            waiting = " NOWAIT" if place else ""
            try:
                connection.execute(f"SAVEPOINT s; LOCK {name} IN ACCESS SHARE MODE{waiting}; RELEASE s")
            except errors.LockNotAvailable:
                if not place:
                    raise self.endpoint.failure(
                        f"{name} stays locked.", "The next run tries again."
                    ) from None
                self._busy = name
                raise Outdated from None
            except (psycopg.ProgrammingError, psycopg.NotSupportedError):
                # It is a materialized view, or only some of its columns are granted.
                connection.execute("ROLLBACK TO s; RELEASE s")


class _Snapshot(Snapshot):
    def __init__(self, connection: PostgresConnection, paths: Sequence[Path]) -> None:
        self._connection = connection
        self._candidates = _relations(connection, paths)
        self._lifetime = connection.execute(f"SELECT {_LIFETIME}").fetchall()

    def table(self, path: Path, wants: Wants) -> Table:
        try:
            relation = pick(path, self._candidates)
        except OndatraError:
            relation = pick(path, _relations(self._connection, ()))  # this error can suggest a name
        return PostgresTable(self._connection, relation, wants, self._lifetime)

    @contextmanager
    def confined(self) -> Iterator[None]:
        self._connection.execute("SAVEPOINT s")
        try:
            yield
        except (errors.SerializationFailure, errors.DeadlockDetected):
            raise
        except OndatraError:
            self._connection.execute("ROLLBACK TO s")
            raise
        except psycopg.Error as error:
            if not error.sqlstate or error.diag.severity_nonlocalized != "ERROR":
                raise
            self._connection.execute("ROLLBACK TO s")
            is_denied = isinstance(error, errors.InsufficientPrivilege)
            hint = "Grant SELECT to this role, or name only the columns that it may read." * is_denied
            raise OndatraError(f"{error.diag.message_primary}.", hint) from None
        self._connection.execute("RELEASE s")


def _relations(
    connection: PostgresConnection, paths: Sequence[Path]
) -> list[tuple[str, str, bool, Relation]]:
    """Returns the relations that may be meant by the paths; with no paths, all but the system's."""
    if paths:
        names = [path[-1] for path in paths]
        rows = connection.execute(
            _RELATIONS + 'lower(relname) IN (SELECT lower(unnest(%s::text[]) COLLATE "C"))', [names]
        )
    else:
        rows = connection.execute(_RELATIONS + "nspname NOT IN ('pg_catalog', 'information_schema')")
    return [
        (schema, name, is_visible, Relation(oid, identifier(schema, name), kind))
        for schema, name, is_visible, oid, kind in rows
    ]
