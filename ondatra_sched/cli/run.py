"""`ondatrasql run`"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer

from ondatra_sched.cli.options import JobOption, JsonOption, ModelsArgument, ProjectOption, QuietOption
from ondatra_sched.cli.progress import screen_sink
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runner import Runner, request_for
from ondatra_sched.runs import report
from ondatra_sched.runs.console import print_json, warn
from ondatra_sched.runs.outcome import FAILED
from ondatra_sched.runs.sink import PlainSink

app = typer.Typer(add_completion=False)


@app.command()
def run(
    models: ModelsArgument = None,
    full: Annotated[bool, typer.Option("--full", help="Rebuild what can be rebuilt.")] = False,
    reset: Annotated[
        list[str] | None,
        typer.Option(
            "--reset", metavar="MODEL", help="Discard a model's rows and state, and start it afresh."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run; change nothing.")] = False,
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Bring the tables up to date, or run a named job.

    Example: ondatrasql run +mart.revenue --dry-run
    """
    request = request_for(job, models or (), full, reset or (), dry_run)
    sink = PlainSink(report=False, notes=not quiet) if as_json or quiet else screen_sink()
    runner = Runner(find_layout(project), job, sink, request, os._exit)
    with _stdout_kept_clear() if as_json else nullcontext():
        outcome = runner.run()
    if as_json:
        print_json(outcome.as_json())
    elif quiet and outcome.status == FAILED and any(m.action == report.FAILED for m in outcome.models):
        warn(f"error: {outcome.error}")
    raise typer.Exit(outcome.exit_code)


@contextmanager
def _stdout_kept_clear() -> Iterator[None]:
    """DuckDB prints too, if `config/` turns on its progress bar or its log."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
