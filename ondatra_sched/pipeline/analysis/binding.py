"""Asks DuckDB's binder which tables a query reads, to confirm what the analysis found."""

import json
import re
from collections.abc import Container

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.session import Session

_TEXT = r'("(?:[^"\\]|\\.)*")'
_SCAN = re.compile(rf'"function_data":\{{"catalog":{_TEXT},"schema":{_TEXT},"table":{_TEXT}')


def bound_tables(session: Session, query: str, database: str) -> set[str]:
    """Returns the keys of the tables of `database` in the query's plan, without running it.

    There are none where DuckDB cannot show the plan: for a faulty query, a CSV reader, or an open PIVOT.
    """
    plan = session.value(
        f"SELECT json_serialize_plan({literal(query)}, skip_null := true, skip_default := true)"
    )
    scans = ([json.loads(part).lower() for part in scan] for scan in _SCAN.findall(plan))
    return {
        f"{schema}.{name}"
        for catalog, schema, name in scans
        if catalog == database and schema != ENGINE_SCHEMA
    }


def confirm(session: Session, query: str, database: str, known: Container[str]) -> None:
    """Refuses a query that reads a table which the run does not know of, and so would not follow."""
    if missed := sorted(key for key in bound_tables(session, query, database) if key not in known):
        raise OndatraError(
            f"it reads {', '.join(missed)} in a way that cannot be told from its text.",
            f"Add the line `-- @reads: {', '.join(missed)}`.",
        )
