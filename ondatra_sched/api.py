"""The Python API. Each method returns what the command of the same name prints with `--json`."""

import os
from collections.abc import Sequence
from typing import Any

from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs import history
from ondatra_sched.runs.history_file import INTERRUPTED
from ondatra_sched.runs.outlet import Outlet

Json = dict[str, Any]


class Project:
    """The project in the folder `path`, or else the nearest at or above the working directory."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.layout = find_layout(None if path is None else os.fspath(path))

    def __repr__(self) -> str:
        return f"Project({self.layout.root!r})"

    def run(
        self,
        models: str | Sequence[str] = (),
        *,
        full: bool = False,
        reset: str | Sequence[str] = (),
        dry_run: bool = False,
        job: str = PIPELINE,
    ) -> Json:
        """A run that fails is a result with that status. Wrong usage raises an OndatraError."""
        from ondatra_sched.runner import Runner, request_for

        request = request_for(job, _names(models), full, _names(reset), dry_run)
        outcome = Runner(self.layout, job, Outlet(), request).run()
        if outcome.status == INTERRUPTED:
            raise KeyboardInterrupt
        return outcome.as_json()

    def schedule(
        self, cron: str, *, backend: str | None = None, dry_run: bool = False, force: bool = False
    ) -> Json:
        """Installs the pipeline's schedule, or replaces it."""
        from ondatra_sched.schedule import install

        if dry_run:
            return dict(install.dry_run(self.layout, cron, backend=backend))
        return dict(install.install(self.layout, cron, backend=backend, force=force))

    def status(self, job: str = PIPELINE) -> Json | None:
        """None if the job has no schedule."""
        from ondatra_sched.schedule.status import status

        found = status(self.layout, job)
        return None if found is None else dict(found)

    def history(
        self, *, job: str | None = PIPELINE, model: str | None = None, failed: bool = False, limit: int = 20
    ) -> list[Json]:
        """Newest first. `job=None` gives every job's runs."""
        if limit < 0:
            raise OndatraError(f"The limit {limit} is negative.", "Give 0 or more.", WRONG_USAGE)
        limit = min(limit, 2**31)
        if model and job not in (None, PIPELINE):
            raise OndatraError(f"Job {job!r} has no models.", "Leave out --job or --model.", WRONG_USAGE)
        if model:
            found = history.list_model_runs(self.layout, model, failed=failed, limit=limit)
            return [{**run.as_json(), **step.as_json()} for run, step in found]
        if job is not None:
            history.require_job(self.layout, job)
        return [run.as_json() for run in history.list_runs(self.layout, job, failed=failed, limit=limit)]


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return (given,) if isinstance(given, str) else given
