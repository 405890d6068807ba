"""Takes locks that the OS drops when their holder dies, however it dies. On the idle path."""

import os
import sys
import time

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout

if sys.platform == "win32":
    import msvcrt

    _BUSY = PermissionError

    def _lock(descriptor: int, shared: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)  # there is no shared mode, so readers take turns

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _BUSY = BlockingIOError

    def _lock(descriptor: int, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough once a source has forked


class Lock:
    """Taken with `try_acquire` or `acquire`; a `with` block only releases it."""

    def __init__(self, layout: Layout, name: str, *, shared: bool = False) -> None:
        self.name = name
        self._layout = layout
        self._path = layout.state_file(f"{name}.lock")
        self._shared = shared
        self._descriptor: int | None = None

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def was_ever_taken(self) -> bool:
        """Tell whether its file exists. If not, a command that changes nothing need not create it."""
        return os.path.exists(self._path)

    def is_held_by_another(self) -> bool:
        with self:
            return self.was_ever_taken() and not self.try_acquire()

    def try_acquire(self) -> bool:
        if self._descriptor is not None:
            return True
        try:
            descriptor = self._open()
            try:
                _lock(descriptor, self._shared)
                self._descriptor = descriptor
            except _BUSY:
                return False
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
        except OSError as error:
            hint = "Check that its disk has room, and that this user may write to the folder."
            if isinstance(error, PermissionError):
                hint = f"If another user has run here, as with sudo, chown -R {self._layout.state_dir}."
            raise OndatraError(f"Cannot lock {self._path}: {error.strerror}.", hint) from error
        return True

    def acquire(self, timeout: float = float("inf")) -> bool:
        """Wait for it. Return False if another still holds it after `timeout` seconds."""
        began = time.monotonic()
        while not self.try_acquire():
            waited = time.monotonic() - began
            if waited >= timeout:
                return False
            time.sleep(min(0.005 + waited / 10, 0.1))
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            _unlock(descriptor)
            os.close(descriptor)

    def _open(self) -> int:
        try:
            return os.open(self._path, os.O_RDWR)
        except FileNotFoundError:
            self._layout.make_state_dir()
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)


def warehouse_lock(layout: Layout, *, shared: bool = False) -> Lock:
    """Return the lock that whoever opens the warehouse holds. Readers may share it."""
    return Lock(layout, "warehouse", shared=shared)


def job_lock(layout: Layout, job: str, purpose: str, *, shared: bool = False) -> Lock:
    return Lock(layout, os.path.join("locks", f"{job}.{purpose}"), shared=shared)


def running_lock(layout: Layout, job: str, *, shared: bool = False) -> Lock:
    """Return the lock that a run holds while the history says `running`. A killed run has lost it."""
    return job_lock(layout, job, "running", shared=shared)


def is_running(layout: Layout, job: str) -> bool:
    return running_lock(layout, job, shared=True).is_held_by_another()
