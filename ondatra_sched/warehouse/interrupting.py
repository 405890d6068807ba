"""Interrupts queries from another thread: DuckDB looks for signals only between tasks, which may be long."""

import gc
from contextlib import suppress

import duckdb

from ondatra_sched.warehouse.session import Session


def interrupt_queries() -> None:
    """On every session of this process."""
    for found in gc.get_objects():
        if issubclass(type(found), Session):
            with suppress(duckdb.Error, AttributeError):  # it is closed, or not yet open
                found.connection.interrupt()
