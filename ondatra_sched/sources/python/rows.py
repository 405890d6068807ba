"""Turns the files that a source's process left into a relation in a session."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from ondatra_sched.sources.python.dicts import dict_relation
from ondatra_sched.sources.python.memory import Size
from ondatra_sched.sources.python.process import Fetch
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.warehouse.session import Column, Session


@dataclass
class Fetched:
    relation: str  # follows FROM, and gives the rows in fetch order; it has no rowid
    columns: Sequence[Column]  # the held ones if nothing came
    size: Size
    state: dict[str, Any]
    wrote_state: bool


@contextmanager
def fetched_rows(session: Session, fetch: Fetch, held: Sequence[Column] | None) -> Iterator[Fetched]:
    """Make a fetch's rows readable. Enter it outside a transaction.

    A column that had only None takes its type from `held`, the columns of the table.
    """
    spooled, held = fetch.spooled, held or []
    held_types = {name.lower(): kind for name, kind in held}
    columns = [
        Column(name, kind or held_types.get(name.lower(), "VARCHAR")) for name, kind in spooled["columns"]
    ]
    with ExitStack() as undo:
        if not session.value("SELECT current_setting('preserve_insertion_order')"):
            session.run("SET preserve_insertion_order = true")
            undo.callback(session.run, "SET preserve_insertion_order = false")
        if not columns:
            columns = list(held)
            nulls = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in held)
            relation = f"(SELECT {nulls or 'NULL'} LIMIT 0)"
        elif "database" in spooled:
            database = identifier(f"_ondatra_{os.path.basename(fetch.folder)}")
            session.run(f"ATTACH {literal(spooled['database'])} AS {database} (READ_ONLY)")
            undo.callback(session.run, f"DETACH {database}")
            typed = ", ".join(f"CAST({identifier(n)} AS {kind}) AS {identifier(n)}" for n, kind in columns)
            relation = f"(SELECT {typed} FROM {database}.main.fetched)"
        else:
            relation = dict_relation(spooled, [column.type for column in columns])
        size = Size(spooled["rows"], max(len(columns), len(held)), spooled["row_bytes"])
        yield Fetched(relation, columns, size, fetch.state, fetch.state != fetch.call.state)
