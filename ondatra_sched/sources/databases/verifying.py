"""Compares our copy of a table with a new fetch of all its rows."""

from collections.abc import Mapping
from typing import Any

from ondatra_sched.sources.databases.copying import BLOCK, HASH, among, naming_bad_values, typed_rows
from ondatra_sched.sources.databases.fetching import Fetched, changed_blocks
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.comparing import rows_that_differ
from ondatra_sched.warehouse.fingerprint import row_hash
from ondatra_sched.warehouse.session import Session


def differences(
    session: Session, remembered: Mapping[str, Any], now: Fetched, table: str, index: str
) -> Change | str | None:
    """Returns what the copy lacks and has too much, or None, or why the two cannot be compared.

    A block whose checksum has moved was written since the last run, so it is left out on both sides.
    """
    if any(remembered.get(key) != now.remembered.get(key) for key in ("recipe", "fields", "checksum")):
        return "it has changed as a whole since the last run"
    columns, held = session.columns(table), table
    written_since = among(changed_blocks(remembered, now.remembered) if now.has_blocks else ())
    with naming_bad_values(now):
        fresh, _ = session.scratch(
            f"SELECT * EXCLUDE ({BLOCK}) FROM ({typed_rows(now)}) WHERE NOT {written_since}"
        )
    if session.columns(fresh) != columns:
        return "another client changed the columns of our copy"
    if now.has_blocks and remembered["blocks"] != now.remembered["blocks"]:
        stale = f"SELECT {HASH}, count(*) AS _ondatra_n FROM {index} WHERE {written_since} GROUP BY 1"
        hashed = row_hash(columns, "held")
        held, _ = session.scratch(
            f"SELECT held.* FROM {table} AS held LEFT JOIN ({stale}) ON {HASH} = {hashed} "
            f"QUALIFY row_number() OVER (PARTITION BY {hashed}) > coalesce(_ondatra_n, 0)"
        )
    return rows_that_differ(session, held, fresh, columns, exact=True)
