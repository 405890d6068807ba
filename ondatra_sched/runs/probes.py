"""Asks, side by side, the sources that an idle tick cannot judge by stamps. On the idle path."""

import sys
import time
from _thread import allocate_lock, start_new_thread

from ondatra_sched.project.layout import Layout

# No timeout of the run's watches over this, so a slow answer is left to the slow path.
_LONGEST_SECONDS = 30


def all_agree(layout: Layout, probes: "list[tuple[str, object, object]]") -> bool:
    agreed = []
    asking = [allocate_lock() for _ in probes]

    def ask(index: int, module: str, argument: object, expected: object) -> None:
        try:
            __import__(module)
            agreed.append(sys.modules[module].probe(layout, argument) == expected)
        except Exception:
            agreed.append(False)  # the run will meet it again, and report it
        finally:
            asking[index].release()

    for index, probe in enumerate(probes):
        asking[index].acquire()
        start_new_thread(ask, (index, *probe))
    ends = time.monotonic() + _LONGEST_SECONDS
    return all(lock.acquire(timeout=max(ends - time.monotonic(), 0)) for lock in asking) and all(agreed)
