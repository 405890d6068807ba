"""Carries a job's history from the claim to the user's machine, in a pod's termination message."""

import json
import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.alerts.health import signal_problems
from ondatra_sched.runs.history.reader import JobHistory, Run, job_history

VARIABLE = "ONDATRA_SUMMARY_FILE"
_FORMAT = 1
_MAX_BYTES = 4096  # Kubernetes cuts a longer message
_MAX_TEXT = 300


class Summary(NamedTuple):
    history: JobHistory
    problems: list[str]


def write_summary(layout: Layout, job: str) -> None:
    """Write the summary if that is possible. Without one, status goes by the pod's exit code."""
    with suppress(OSError, OndatraError), open(os.environ.get(VARIABLE, ""), "w", encoding="ascii") as file:
        history = job_history(layout, job)
        error = history.last_run and history.last_run.error
        fields = {
            "format": _FORMAT,
            "counts": [history.run_count, history.error_count],
            "runs": [
                [run.status, round(run.started_at.timestamp(), 3), run.seconds] for run in history.recent
            ],
            "error": error and error.partition("\n")[0][:_MAX_TEXT],
        }
        problems = [problem[:_MAX_TEXT] for problem in signal_problems(layout, job, time.time())]
        while len(text := json.dumps({**fields, "problems": problems})) > _MAX_BYTES and problems:
            problems.pop()
        file.write(text)


def read_summary(message: str, job: str) -> Summary | None:
    """Return the summary, or None for any other message, such as the end of a log."""
    try:
        fields = json.loads(message)
        if fields["format"] != _FORMAT:
            return None
        runs = tuple(
            make_run(job, status, began, None if seconds is None else began + seconds, fields["error"])
            for status, began, seconds in fields["runs"]
        )
        run_count, error_count = map(int, fields["counts"])
        history = JobHistory(run_count, error_count, runs[0] if runs else None, None, runs)
        return Summary(history, list(map(str, fields["problems"])))
    except (ValueError, TypeError, LookupError):
        return None


def make_run(job: str, status: str, began: float, ended: float | None, error: str | None = None) -> Run:
    """Return a run with only the fields that status shows."""
    times = datetime.fromtimestamp(began, UTC), None if ended is None else datetime.fromtimestamp(ended, UTC)
    return Run(0, job, "", status, *times, error, attempt=1, pid=0, by_os=True, whole=True, idle=False)
