"""Records runs and undelivered alerts in a SQLite file, and reads them back."""

from ondatra_sched import TYPE_CHECKING

if TYPE_CHECKING:
    from ondatra_sched.runs.history.reader import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module

        return getattr(import_module("ondatra_sched.runs.history.reader"), name)
