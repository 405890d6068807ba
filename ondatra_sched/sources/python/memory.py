"""Keeps DuckDB's memory from growing with a fetch.

Left alone it caches each block that it writes, and holds every key, up to most of the machine's memory.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import NamedTuple, TypeVar

from ondatra_sched.warehouse.session import ROW_GROUP, QueryError, Session

Result = TypeVar("Result")

MB = 1 << 20
SMALL_FETCH_BYTES = 64 * MB

_MOST_THREADS = 4
_GROUP_BYTES = 64
_PARTS = 16
_SPILLABLE = "'BASE_TABLE', 'IN_MEMORY_TABLE', 'EXTERNAL_FILE_CACHE'"


class Size(NamedTuple):
    rows: int
    columns: int
    row_bytes: int


def in_bounded_memory(session: Session, size: Size, grouped: float, write: Callable[[], Result]) -> Result:
    """Do `write`, a whole transaction, in bounded memory, and again with no bound if that is too little.

    `grouped` is the largest share of a table's rows that the write groups.
    """
    try:
        with bounded(session, size, grouped):
            return write()
    except QueryError as error:
        if not error.is_out_of_memory:
            raise
    return write()


@contextmanager
def bounded(session: Session, size: Size, grouped: float) -> Iterator[None]:
    if size.rows * size.row_bytes < SMALL_FETCH_BYTES or not _is_ours_to_limit(session):
        yield
        return
    threads = session.value("SELECT current_setting('threads')")
    working = min(threads, _MOST_THREADS)
    a_thread = 48 * MB + size.columns * MB + 2 * ROW_GROUP * size.row_bytes
    room = max(working, 2) * max(a_thread, _part_of_a_grouping(session, size, grouped))
    with ExitStack() as undo:
        if _lower_limit(session, room):
            undo.callback(_restore, session, f"RESET operator_memory_limit; SET threads = {threads}")
            # Joins and aggregates must spill early, or they leave the scans no room.
            session.run(f"SET operator_memory_limit = '{room // 4}B'; SET threads = {working}")
        yield


def empty_cache(session: Session) -> None:
    """Drop the cached blocks. Call it between statements, where a low limit cannot fail one."""
    cached = session.value(f"SELECT sum(memory_usage_bytes) FROM duckdb_memory() WHERE tag IN ({_SPILLABLE})")
    if cached > SMALL_FETCH_BYTES and _is_ours_to_limit(session) and _lower_limit(session, cached // 4):
        _restore(session)


def _part_of_a_grouping(session: Session, size: Size, grouped: float) -> int:
    """Return the bytes that a thread needs for its part of a GROUP BY. A check may group any table."""
    largest = "SELECT max(estimated_size) FROM duckdb_tables() WHERE database_name = current_database()"
    rows: int = size.rows + (session.value(largest) or 0)
    return int(rows * grouped) * (size.row_bytes + _GROUP_BYTES) // _PARTS


def _is_ours_to_limit(session: Session) -> bool:
    """Tell whether `config/` has set no limit, and has left somewhere to spill."""
    limit, spill, operator_limit = session.rows(
        "SELECT current_setting('memory_limit'), current_setting('temp_directory'), "
        "current_setting('operator_memory_limit')"
    )[0]
    return limit == _default_limit() and bool(spill) and not operator_limit


@cache
def _default_limit() -> str:
    with Session() as untouched:
        return str(untouched.value("SELECT current_setting('memory_limit')"))


def _lower_limit(session: Session, room: int) -> bool:
    fixed, limit = session.rows(
        f"SELECT sum(memory_usage_bytes) FILTER (tag NOT IN ({_SPILLABLE})), "
        "parse_formatted_bytes(current_setting('memory_limit')) FROM duckdb_memory()"
    )[0]
    if fixed + room < limit:
        with suppress(QueryError):
            session.run(f"SET memory_limit = '{fixed + room}B'")
            return True
    return False


def _restore(session: Session, more: str = "") -> None:
    with suppress(QueryError):  # after a fatal error, which says more
        session.run(f"RESET memory_limit; {more}")
