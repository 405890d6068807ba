"""Runs fetches side by side."""

import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from threading import Thread

from ondatra_sched.sources.source import Fetch

MOST_AT_ONCE = 16
_STOPPING_SECONDS = 10


def fetch_all(fetches: Collection[Fetch]) -> bool:
    """Return whether any of them found a change."""
    waiting, changes = deque(fetches), []

    def work() -> None:
        with suppress(IndexError):
            while fetch := waiting.popleft():
                try:
                    changes.append(fetch.run())
                except BaseException as error:
                    fetch.error = error
                fetch.is_done = True

    # Not a pool, whose threads would keep a stopped run from ending.
    threads = [Thread(target=work, daemon=True) for _ in range(min(len(waiting), MOST_AT_ONCE))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(0.1)  # an endless wait would not hear Ctrl-C on Windows
    except BaseException:
        waiting.clear()
        for fetch in fetches:
            fetch.close()
        ends = time.monotonic() + _STOPPING_SECONDS
        for thread in filter(Thread.is_alive, threads):
            thread.join(max(ends - time.monotonic(), 0))
        raise
    return any(changes)
