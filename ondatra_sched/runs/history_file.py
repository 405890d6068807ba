"""The statuses are in `outcome`."""

from ondatra_sched.runs.outcome import ERRORS, FAILED, INTERRUPTED, OK

__all__ = ["ERRORS", "FAILED", "INTERRUPTED", "OK"]
