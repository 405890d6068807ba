"""Waits for locks, and queues the runs that the OS starts. On the idle path."""

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.lock import Lock, is_running, job_lock, warehouse_lock
from ondatra_sched.runs.transcript import duration

if TYPE_CHECKING:
    from collections.abc import Callable

_UNANNOUNCED_SECONDS = 0.05  # long enough for an idle tick to pass


def wait_for(lock: Lock, note: "Callable[[str], None]", timeout: float = float("inf")) -> None:
    if lock.acquire(_UNANNOUNCED_SECONDS):
        return
    note("waiting for another run to finish (it holds the lock)")
    if not lock.acquire(timeout):
        raise OndatraError(
            f"Another run has held the lock for more than {duration(timeout)}.",
            "See `ondatrasql history`, and stop that run.",
        )


def reading_turn(layout: Layout, note: "Callable[[str], None]") -> Lock:
    """Waits until no run is writing to the warehouse. Use it in a `with`."""
    turn = warehouse_lock(layout, shared=True)
    if turn.was_ever_taken():
        wait_for(turn, note)
    return turn


def has_tick(layout: Layout, job: str) -> bool:
    """Tell whether the OS has started a process for the job, which may still be waiting."""
    return job_lock(layout, job, "serving", shared=True).is_held_by_another()


class Queue:
    """Of the processes that the OS starts for a job, one works, one waits, and the rest fold into it."""

    def __init__(self, layout: Layout, job: str) -> None:
        self._layout = layout
        self._job = job
        self._waiting = job_lock(layout, job, "waiting")
        self._serving = job_lock(layout, job, "serving")  # held through retries and alerts
        self.had_to_wait = False

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.release()
        self._serving.release()

    def join(self) -> bool:
        """Return False if another waits already. It has read nothing yet, so it will see every change."""
        if not self._waiting.try_acquire():
            return False
        self.had_to_wait = not self._serving.try_acquire() or is_running(self._layout, self._job)
        self._serving.acquire()
        return True

    def leave_waiting_room(self) -> None:
        """Let the next process wait in line. Call it before reading any input."""
        self._waiting.release()
