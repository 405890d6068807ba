"""Tells status about a job's runs. A scheduler that runs them on another machine has a subclass."""

from ondatra_sched.project.layout import Layout
from ondatra_sched.releases.deployment import release_problems
from ondatra_sched.runs.alerts.health import signal_problems
from ondatra_sched.runs.history.reader import JobHistory, Run, job_history
from ondatra_sched.runs.queue import has_tick


class RunState:
    """Reads the project's own folder, which is None if the project is gone."""

    def __init__(self, home: Layout | None, job: str, now: float) -> None:
        self._home = home
        self.job = job
        self.now = now

    def history(self) -> JobHistory:
        return job_history(self._home, self.job) if self._home else JobHistory()

    def problems(self) -> list[str]:
        """Return what is wrong apart from the outcome of the last run, each with its fix."""
        home = self._home
        return [*signal_problems(home, self.job, self.now), *release_problems(home)] if home else []

    def is_waiting(self) -> bool:
        """Return whether the scheduler has fired, and the run is yet to begin."""
        return self._home is not None and has_tick(self._home, self.job)

    def how_to_stop(self, run: Run) -> str:
        return f"end process {run.pid}"
