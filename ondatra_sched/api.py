"""The Python API. Each method returns what the command of the same name prints with `--json`."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.secrets import without_secrets
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.working_directory import TURN
from ondatra_sched.runs.history import reader as history
from ondatra_sched.runs.outcome import FAILED, INTERRUPTED, OK
from ondatra_sched.runs.queue import reading_turn
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.sink import PlainSink, Sink
from ondatra_sched.warehouse.interrupting import prompt_ctrl_c

Json = dict[str, Any]


class _Notes(Observer):
    """Passes on only the notes, for a command that is no run."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def note(self, text: str) -> None:
        self._sink.note(text)


@without_secrets
class Project:
    """The project in the folder `path`, or else the nearest at or above the working directory.

    Unless `quiet`, it says on stderr what it waits for, and why a run stopped.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, quiet: bool = False) -> None:
        named = None if path is None else os.fspath(path)
        with nullcontext() if named and os.path.isabs(named) else TURN:
            self.layout = find_layout(named)
        self._sink = Sink() if quiet else PlainSink(report=False)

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
        with prompt_ctrl_c():
            outcome = Runner(self.layout, job, self._sink, request).run()
        if outcome.status == INTERRUPTED:
            raise KeyboardInterrupt
        return outcome.as_json()

    def schedule(
        self, cron: str, *, backend: str | None = None, dry_run: bool = False, force: bool = False
    ) -> Json:
        """Installs the pipeline's schedule, or replaces it."""
        from ondatra_sched.jobs.check import check_job
        from ondatra_sched.schedule import install

        if dry_run:
            return dict(install.dry_run(self.layout, cron, backend=backend))
        return dict(install.install(self.layout, cron, check_job, backend, force))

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

    def verify(self, *models: str) -> Json:
        """Compares each table with a fresh rebuild, changing nothing."""
        from ondatra_sched.pipeline.verify import verify

        with prompt_ctrl_c(), reading_turn(self.layout, self._sink.note):
            verdicts = verify(self.layout, load_settings(self.layout).database, models, _Notes(self._sink))
        is_right = all(found.verdict not in ("different", "failed") for found in verdicts)
        return {"status": OK if is_right else FAILED, "models": [vars(found) for found in verdicts]}

    def graph(self) -> list[Json]:
        """The models, each after those that it depends on."""
        from ondatra_sched.pipeline.overview import overview

        with reading_turn(self.layout, self._sink.note):
            models = overview(self.layout, load_settings(self.layout).database, _Notes(self._sink))
        last_actions = history.last_actions(self.layout)
        return [
            {
                "name": model.name,
                "kind": model.kind,
                "path": model.path,
                "depends_on": model.needs,
                "last_action": last_actions.get(model.name),
                "incremental": not model.not_incremental,
                "reason": model.not_incremental or None,
            }
            for model in models
        ]


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return (given,) if isinstance(given, str) else given
