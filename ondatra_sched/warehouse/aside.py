"""Moves a read-only session aside, into a scratch database that looks like the warehouse."""

from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.session import Session

LIVE = "_ondatra_live"


def step_aside(session: Session, path: str, *, is_new: bool = True) -> None:
    """Give the warehouse's name to the database at `path`, and attach the warehouse itself as LIVE.

    A new one gets the warehouse's views, macros and types, and for each table a view of the live one.
    Do it after `config/` is applied, so that none of its statements can write.
    """
    name, file, search_path = session.rows(
        "SELECT database_name, path, current_setting('search_path') FROM duckdb_databases() "
        "WHERE database_name = current_database()"
    )[0]
    name = identifier(name)
    swap = [f"DETACH {name}", f"ATTACH {literal(file or '')} AS {LIVE} (READ_ONLY)"]
    if not file:
        swap = [f"ATTACH ':memory:' AS {LIVE}", f"COPY FROM DATABASE {name} TO {LIVE}", f"DETACH {name}"]
    mode = "READ_WRITE" if is_new else "READ_ONLY"
    session.run(
        f"ATTACH ':memory:' AS _ondatra_between (READ_WRITE); USE _ondatra_between; {'; '.join(swap)}; "
        f"ATTACH {literal(path)} AS {name} ({mode}); USE {name}; DETACH _ondatra_between"
    )
    if is_new:
        session.run(f"COPY FROM DATABASE {LIVE} TO {name} (SCHEMA)")
        # Newest first, since a table with a foreign key must go before the one that it refers to.
        tables = session.rows(
            "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database() "
            "ORDER BY table_oid DESC"
        )
        stand_ins = (
            f"DROP TABLE {name}.{table}; CREATE VIEW {name}.{table} AS FROM {LIVE}.{table};"
            for table in (identifier(*parts) for parts in tables)
        )
        session.run(f"BEGIN; {''.join(stand_ins)} COMMIT")
    if search_path:
        session.run(f"SET search_path = {literal(search_path)}")
