"""Gives a source with `@reads` the tables that it names.

DuckDB lets no second process into a file that is open to write, so they are copied to a scratch database.
"""

import os
from collections.abc import Mapping

from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.session import Session

_COPY = "_ondatra_inputs"


def copy_inputs(session: Session, tables: Mapping[str, str], folder: str) -> dict[str, str]:
    """Copy each relation under its key, outside a transaction. Return what `open_inputs` needs."""
    name, zone = session.rows("SELECT current_database(), current_setting('TimeZone')")[0]
    file = os.path.join(folder, f"{name}.duckdb")  # so that a query may name the catalog
    session.run(f"ATTACH {literal(file)} AS {_COPY} (READ_WRITE, RECOVERY_MODE 'no_wal_writes')")
    try:
        for key, relation in tables.items():
            schema, _, table = key.partition(".")
            session.run(f"CREATE SCHEMA IF NOT EXISTS {identifier(_COPY, schema)}")
            session.run(f"CREATE TABLE {identifier(_COPY, schema, table)} AS FROM {relation}")
        session.run(f"CHECKPOINT {_COPY}")
    finally:
        session.run(f"DETACH {_COPY}")
    return {"file": file, "zone": zone}


def open_inputs(db: Mapping[str, str]) -> object:
    """Return the connection that `fetch` gets as `db`."""
    session = Session(db["file"], settings={"python_enable_replacements": "true"})
    # Without the second setting, a relation that the source yields would lose types such as UUID.
    session.run(f"SET GLOBAL TimeZone = {literal(db['zone'])}; SET GLOBAL arrow_lossless_conversion = true")
    return session.connection
