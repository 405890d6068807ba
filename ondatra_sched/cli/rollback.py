"""`ondatrasql rollback`"""

from typing import Annotated

import typer

from ondatra_sched.cli.options import JsonOption, ProjectOption, QuietOption
from ondatra_sched.cli.run import run_and_exit
from ondatra_sched.pipeline.request import Request
from ondatra_sched.project.settings import PIPELINE

app = typer.Typer(add_completion=False)


@app.command()
def rollback(
    force: Annotated[
        bool, typer.Option("--force", help="Even if the history can no longer go back.")
    ] = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Go back to the release before this one, with the history as it was then. No file is touched.

    Example: ondatrasql rollback
    """
    run_and_exit(project, PIPELINE, Request(rollback=True, force=force), as_json, quiet)
