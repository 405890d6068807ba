"""Asks DuckDB's binder which tables a query reads, to confirm what the analysis found."""

import json
import re
from collections.abc import Container

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import literal
from ondatra_sched.sql.trees import nodes
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.session import Session

_TEXT = r'("(?:[^"\\]|\\.)*")'
_SCAN = re.compile(rf'"function_data":\{{"catalog":{_TEXT},"schema":{_TEXT},"table":{_TEXT}')


def bound_tables(session: Session, query: str, database: str) -> set[str]:
    """Return the keys of the tables of `database` in the query's plan, without running it.

    There are none where DuckDB cannot show the plan: for a faulty query, a CSV reader, or an open PIVOT.
    """
    scans = ([json.loads(part).lower() for part in scan] for scan in _SCAN.findall(_plan(session, query)))
    return {
        f"{schema}.{name}"
        for catalog, schema, name in scans
        if catalog == database and schema != ENGINE_SCHEMA
    }


def collations(session: Session, table: str) -> list[object]:
    """Return the types of a table's columns if one has a collation, which DESCRIBE does not show."""
    scans = [node for node in nodes(json.loads(_plan(session, f"FROM {table}"))) if "returned_types" in node]
    types = [scan["returned_types"] for scan in scans]
    return types if any(node.get("collation") for node in nodes(types)) else []


def confirm(session: Session, query: str, database: str, known: Container[str]) -> None:
    """Refuse a query that reads a table which the run does not know of, and so would not follow."""
    if missed := sorted(key for key in bound_tables(session, query, database) if key not in known):
        raise OndatraError(
            f"it reads {', '.join(missed)} in a way that cannot be told from its text.",
            f"Add the line `-- @reads: {', '.join(missed)}`.",
        )


def _plan(session: Session, query: str) -> str:
    return str(session.value(f"SELECT json_serialize_plan({literal(query)}, skip_null := true)"))
