"""`ondatrasql drop`"""

import sys
from typing import Annotated

import typer

from ondatra_sched.api import Project
from ondatra_sched.cli.options import JsonOption, ProjectOption, QuietOption
from ondatra_sched.runs.console import print_json, printable, say

app = typer.Typer(add_completion=False)


@app.command()
def drop(
    tables: Annotated[
        list[str], typer.Argument(metavar="TABLE...", help="Tables or views of the warehouse.")
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Discard history without asking.")] = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Drop tables that no model maintains or reads. It asks before it discards history.

    Example: ondatrasql drop mart.old_revenue
    """

    def agrees(question: str) -> bool:
        return sys.stdin.isatty() and typer.confirm(printable(question), err=True)

    done = Project(project, quiet=quiet).drop(*tables, discard_history=yes or agrees)
    if as_json:
        print_json(done)
    elif not quiet:
        say("\n".join(f"dropped {name}" for name in done["dropped"]))
