"""Finds the log of a job that is scheduled on another machine."""

from ondatra_sched.project.layout import Layout
from ondatra_sched.schedule.backend import Log
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.identity import id_in
from ondatra_sched.schedule.traits import NAMES, traits_of


def remote_log(layout: Layout, job: str) -> Log | None:
    """Return the scheduler's log of the job, or None if the project's own log is the one to read."""
    backends = Backends(layout=layout)
    for backend in (backends[name] for name in NAMES if traits_of(name).is_remote):
        for entry in backend.read(id_in(layout.root) or ""):
            if entry.unit.job == job:
                return backend.log(entry.unit)
        if backend.read_errors:
            raise backend.read_errors[0]
    return None
