"""Turns a run's work into an outcome, however that work ends."""

from collections.abc import Callable
from contextlib import nullcontext

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.outcome import FAILED, INTERRUPTED, OK, Outcome
from ondatra_sched.runs.stopping import Stopper
from ondatra_sched.runs.transcript import Transcript


class Supervisor:
    """Without `abandon` the process is a caller's, and its signals are left alone."""

    def __init__(
        self,
        transcript: Transcript,
        timeout: float | None,
        hurry: Callable[[], None],
        abandon: Callable[[Outcome], object] | None,
    ) -> None:
        self._transcript = transcript
        self._stopper = Stopper(timeout, hurry, abandon) if abandon else None

    def __enter__(self) -> "Supervisor":
        if self._stopper:
            self._stopper.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._stopper:
            self._stopper.__exit__()

    def outcome_of(self, work: Callable[[], Outcome]) -> Outcome:
        try:
            with self._stopper.armed() if self._stopper else nullcontext():
                outcome = work()
        except KeyboardInterrupt:
            outcome = Outcome(INTERRUPTED, "The run was interrupted.")
        except OndatraError as error:
            outcome = Outcome(FAILED, str(error))
            outcome.exit_code = error.exit_code
        except Exception as error:
            outcome = Outcome(FAILED, self._explain(error))
        if outcome.status != OK:
            # Whatever error a stop came back as, the stop is the reason.
            outcome = (self._stopper and self._stopper.outcome) or outcome
            outcome.models = outcome.models or self._transcript.results
        return outcome

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"{error}\nCheck the disk's free space, and the file's permissions."
        if isinstance(error, MemoryError):
            return "The run ran out of memory.\nSet a lower memory_limit in config/."
        from traceback import format_exception

        trace = "".join(format_exception(error, limit=-8))
        return f"Unexpected {type(error).__name__}: {error}\nPlease report this bug.\n{trace}"
