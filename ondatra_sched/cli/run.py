"""`ondatrasql run`"""

import os
from contextlib import nullcontext
from typing import Annotated

import typer

from ondatra_sched.cli.options import (
    ExcludeOption,
    JobOption,
    JsonOption,
    ModelsArgument,
    ProjectOption,
    QuietOption,
)
from ondatra_sched.cli.progress import screen_sink
from ondatra_sched.pipeline.request import Request
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runner import Runner, checked_request
from ondatra_sched.runs import report
from ondatra_sched.runs.console import StdoutKeptClear, print_json, warn
from ondatra_sched.runs.outcome import FAILED
from ondatra_sched.runs.sink import PlainSink

app = typer.Typer(add_completion=False)


@app.command()
def run(
    models: ModelsArgument = None,
    exclude: ExcludeOption = None,
    full: Annotated[bool, typer.Option("--full", help="Rebuild what can be rebuilt.")] = False,
    reset: Annotated[
        list[str] | None,
        typer.Option(
            "--reset", metavar="MODEL", help="Discard a model's rows and state, and start it afresh."
        ),
    ] = None,
    adopt: Annotated[
        list[str] | None,
        typer.Option(
            "--adopt", metavar="MODEL", help="Take over a table that another tool built, with its rows."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Release the files even on another branch.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run; change nothing.")] = False,
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Bring the tables up to date, or run a named job.

    Example: ondatrasql run +mart.revenue --dry-run
    """
    select, left_out, afresh, adopted = (tuple(names or ()) for names in (models, exclude, reset, adopt))
    request = Request(select, left_out, full, afresh, adopted, dry_run, force)
    run_and_exit(project, job, request, as_json, quiet)


def run_and_exit(project: str | None, job: str, request: Request, as_json: bool, quiet: bool) -> None:
    sink = PlainSink(report=False, notes=not quiet) if as_json or quiet else screen_sink()
    runner = Runner(find_layout(project), job, sink, checked_request(job, request), os._exit)
    with StdoutKeptClear() if as_json else nullcontext():
        outcome = runner.run()
    if as_json:
        print_json(outcome.as_json())
    elif quiet and outcome.status == FAILED and any(m.action == report.FAILED for m in outcome.models):
        warn(f"error: {outcome.error}")
    raise typer.Exit(outcome.exit_code)
