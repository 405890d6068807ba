"""Interrupts DuckDB's workers. When a signal's handler raises, DuckDB still waits for them."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def interrupt_queries() -> None:
    """On every session of this process. It imports nothing, so a signal's handler may call it."""
    session_type = getattr(sys.modules.get("ondatra_sched.warehouse.session"), "Session", None)
    for session in list(session_type.alive) if session_type else ():
        with suppress(Exception):  # it is closed
            session.connection.interrupt()


@contextmanager
def prompt_ctrl_c() -> Iterator[None]:
    """A handler that the program has set for itself is left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _on_ctrl_c)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _on_ctrl_c(*_: object) -> None:
    interrupt_queries()
    raise KeyboardInterrupt
