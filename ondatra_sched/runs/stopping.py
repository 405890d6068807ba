"""Stops a run at a signal or at its timeout: politely first, then by force."""

import faulthandler
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ondatra_sched.runs.outcome import INTERRUPTED, TIMEOUT, Outcome
from ondatra_sched.runs.transcript import duration

GRACE_SECONDS = 5.0
# Native code that keeps the interpreter's lock stops the watchdog too. This leaves room for alerts.
_LAST_RESORT_SECONDS = 90.0
_LONGEST_WAIT_SECONDS = 86400.0  # a socket's timeout overflows at 24.8 days on Windows
_DONE = b"\0"

if sys.platform == "win32":
    _TIMEOUT_SIGNAL = signal.SIGINT  # the only one that ends a sleep there
    _SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    _TIMEOUT_SIGNAL = signal.SIGTERM
    _SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopper:
    """Takes the signals of a process of our own. Use it in the main thread.

    Work inside `armed()` gets a KeyboardInterrupt; outside it, a signal waits for the record to be made.
    `hurry` interrupts native code; `abandon` must end the process.
    """

    def __init__(
        self, timeout: float | None, hurry: Callable[[], None], abandon: Callable[[Outcome], object]
    ) -> None:
        self.outcome: Outcome | None = None
        self._timeout = timeout
        self._abandon = abandon
        self._hurry = hurry
        self._armed = self._handled = False
        self._work_ended = threading.Event()
        self._undo = ExitStack()

    def __enter__(self) -> "Stopper":
        # Python writes each signal to this socket even while the main thread is stuck in native code.
        self._bell, self._ear = map(self._undo.enter_context, socket.socketpair())
        self._bell.setblocking(False)
        self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._bell.fileno()))
        for number in _SIGNALS:
            if number == _TIMEOUT_SIGNAL or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self._undo.callback(signal.signal, number, signal.signal(number, self._on_signal))
        if self._timeout:
            nowhere = self._undo.enter_context(open(os.devnull, "w"))
            faulthandler.dump_traceback_later(self._timeout + _LAST_RESORT_SECONDS, file=nowhere, exit=True)
            self._undo.callback(faulthandler.cancel_dump_traceback_later)
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._work_ended.set()
        self._bell.send(_DONE)
        self._watchdog.join()
        self._undo.close()

    @contextmanager
    def armed(self) -> Iterator[None]:
        try:
            self._armed = True
            if self.outcome:
                raise KeyboardInterrupt
            yield
        finally:
            self._armed = False
            self._work_ended.set()

    def _on_signal(self, number: int, _frame: object) -> None:
        self._handled = True
        self._blame(number)
        if self._armed:
            self._hurry()
            raise KeyboardInterrupt

    def _blame(self, number: int) -> None:
        if not self.outcome:
            cause = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
            self.outcome = Outcome(INTERRUPTED, f"The run was stopped by {cause}.")
            self.outcome.exit_code = 128 + number

    def _watch(self) -> None:
        heard = self._listen(time.monotonic() + (self._timeout or float("inf")))
        if heard == _DONE:
            return
        if heard:
            self._blame(heard[0])
        else:
            self._time_out()
        deadline = time.monotonic() + GRACE_SECONDS
        while not self._work_ended.wait(0.1):
            if not self._handled:  # after that, it would be the clean-up that is interrupted
                self._hurry()
            if self.outcome and time.monotonic() > deadline:
                self._abandon(self.outcome)

    def _listen(self, deadline: float) -> bytes:
        """Return a signal's number or `_DONE`, or nothing at the deadline."""
        while (left := deadline - time.monotonic()) > 0:
            self._ear.settimeout(min(left, _LONGEST_WAIT_SECONDS))
            with suppress(TimeoutError):
                if (heard := self._ear.recv(1)) == _DONE or heard[0] in _SIGNALS:
                    return heard
        return b""

    def _time_out(self) -> None:
        self.outcome = Outcome(
            TIMEOUT,
            f"The run was stopped at its timeout of {duration(self._timeout or 0)}.\n"
            "If it needs longer, raise `timeout` in ondatra.toml.",
        )
        if sys.platform == "win32":
            signal.raise_signal(_TIMEOUT_SIGNAL)
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, _TIMEOUT_SIGNAL)
