"""Runs fetches side by side."""

import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from threading import Event, Thread

from ondatra_sched.sources.source import Fetch

MOST_AT_ONCE = 16
_STOPPING_SECONDS = 4


def fetch_all(fetches: Collection[Fetch]) -> bool:
    """Return whether any of them found a change."""
    waiting, changes = deque(fetches), []

    def work(ended: Event) -> None:
        with suppress(IndexError):
            while fetch := waiting.popleft():
                try:
                    changes.append(fetch.run())
                except BaseException as error:
                    fetch.error = error
                fetch.is_done = True
        ended.set()

    # Not a pool, whose threads would keep a stopped run from ending. Nor Thread.join, which takes a thread
    # for finished once a KeyboardInterrupt has hit it.
    endings = [Event() for _ in range(min(len(waiting), MOST_AT_ONCE))]
    try:
        for ended in endings:
            Thread(target=work, args=(ended,), daemon=True).start()
        for ended in endings:
            while not ended.wait(0.1):  # an endless wait would not hear Ctrl-C on Windows
                pass
    except BaseException:
        waiting.clear()
        for fetch in fetches:
            fetch.close()
        ends = time.monotonic() + _STOPPING_SECONDS
        for ended in endings:
            ended.wait(max(ends - time.monotonic(), 0))
        raise
    return any(changes)
