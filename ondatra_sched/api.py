"""The Python API. Each method returns what the command of the same name prints with `--json`."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.pipeline.request import Request
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.secrets import without_secrets
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.working_directory import TURN
from ondatra_sched.runs.history import reader as history
from ondatra_sched.runs.outcome import FAILED, INTERRUPTED, OK, Outcome
from ondatra_sched.runs.queue import reading_turn
from ondatra_sched.runs.report import Observer
from ondatra_sched.runs.sink import PlainSink, Sink
from ondatra_sched.warehouse.interrupting import prompt_ctrl_c

if TYPE_CHECKING:
    from ondatra_sched.pipeline.workspace import Visit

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
        exclude: str | Sequence[str] = (),
        full: bool = False,
        reset: str | Sequence[str] = (),
        adopt: str | Sequence[str] = (),
        force: bool = False,
        dry_run: bool = False,
        job: str = PIPELINE,
    ) -> Json:
        """A run that fails is a result with that status. Wrong usage raises an OndatraError."""
        request = Request(_names(models), _names(exclude), full, _names(reset), _names(adopt), dry_run, force)
        return self._run(job, request)

    def plan(self, models: str | Sequence[str] = (), *, exclude: str | Sequence[str] = ()) -> Json:
        """Builds the edits aside, and compares them with the live tables."""
        from ondatra_sched.pipeline.preview import preview

        with prompt_ctrl_c():
            previews = preview(self._visit(), Request(_names(models), _names(exclude)))
        described = [
            {**each.result.as_json(), "diff": each.diff and vars(each.diff), "history": each.history or None}
            for each in previews
        ]
        return Outcome.of_models([each.result for each in previews]).as_json() | {"models": described}

    def rollback(self, *, force: bool = False) -> Json:
        """Goes back to the release before this one, and runs it."""
        return self._run(PIPELINE, Request(rollback=True, force=force))

    def drop(self, *tables: str, discard_history: bool | Callable[[str], bool] = False) -> Json:
        """Drops tables that no model maintains or reads. `discard_history` may be a function to ask."""
        from ondatra_sched.pipeline.dropping import drop_tables

        ask = discard_history if callable(discard_history) else lambda _: discard_history is True
        with prompt_ctrl_c():
            return {"status": OK, "dropped": drop_tables(self._visit(), tables, ask)}

    def schedule(
        self,
        cron: str,
        *,
        backend: str | None = None,
        dry_run: bool = False,
        force: bool = False,
        timezone: str | None = None,
    ) -> Json:
        """Installs the pipeline's schedule, or replaces it."""
        from ondatra_sched.jobs.check import check_job
        from ondatra_sched.schedule import install

        if dry_run:
            return dict(install.dry_run(self.layout, cron, backend=backend, timezone=timezone))
        return dict(install.install(self.layout, cron, check_job, backend, force, timezone=timezone))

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

    def verify(self, *models: str, exclude: str | Sequence[str] = ()) -> Json:
        """Compares each table with a fresh rebuild, changing nothing."""
        from ondatra_sched.pipeline.verify import verify
        from ondatra_sched.releases.deployment import scheduled_folder

        with prompt_ctrl_c(), reading_turn(self.layout, self._sink.note):
            settings = load_settings(self.layout)
            layout = self.layout.with_code(scheduled_folder(settings))
            verdicts = verify(layout, settings.database, models, _Notes(self._sink), _names(exclude))
        is_right = all(found.verdict not in ("different", "failed") for found in verdicts)
        return {"status": OK if is_right else FAILED, "models": [vars(found) for found in verdicts]}

    def graph(self, models: str | Sequence[str] = (), *, exclude: str | Sequence[str] = ()) -> list[Json]:
        """The models, each after those that it depends on."""
        from ondatra_sched.pipeline.overview import overview

        with reading_turn(self.layout, self._sink.note):
            request = Request(_names(models), _names(exclude))
            found = overview(self.layout, load_settings(self.layout).database, _Notes(self._sink), request)
        last_actions = history.last_actions(self.layout)
        return [
            {
                "name": model.name,
                "kind": model.kind,
                "path": model.path,
                "depends_on": model.needs,
                "checked_against": model.check_needs,
                "description": model.description or None,
                "last_action": last_actions.get(model.name),
                "incremental": not model.not_incremental,
                "reason": model.not_incremental or None,
            }
            for model in found
        ]

    def _run(self, job: str, request: Request) -> Json:
        from ondatra_sched.runner import Runner, checked_request

        with prompt_ctrl_c():
            outcome = Runner(self.layout, job, self._sink, checked_request(job, request)).run()
        if outcome.status == INTERRUPTED:
            raise KeyboardInterrupt
        return outcome.as_json()

    def _visit(self) -> "Visit":
        from ondatra_sched.pipeline.workspace import Visit

        return Visit(self.layout, load_settings(self.layout).database, _Notes(self._sink))


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
