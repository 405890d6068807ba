"""`ondatrasql logs`"""

from typing import Annotated

import typer

from ondatra_sched.cli.options import JobOption, JsonOption, ProjectOption
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs.console import print_json, say, warn
from ondatra_sched.runs.history.reader import require_job
from ondatra_sched.runs.logs.reader import LogReader
from ondatra_sched.schedule.remote import remote_log

app = typer.Typer(add_completion=False)


@app.command()
def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep showing new lines.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of the last lines.")] = 200,
    job: JobOption = PIPELINE,
    as_json: JsonOption = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="The log's lines, and no notes.")] = False,
    project: ProjectOption = None,
) -> None:
    """Show what a job's runs printed.

    Example: ondatrasql logs -f --job monthly-report
    """
    if follow and as_json:
        raise OndatraError("--json prints one value, and --follow never ends.", "Leave one out.", WRONG_USAGE)
    layout = find_layout(project)
    reader = remote_log(layout, job)
    if reader is None:
        require_job(layout, job)
        reader = LogReader(layout, job)
    last = reader.tail(lines)
    if as_json:
        print_json(last)
    elif last:
        say("\n".join(last))
    elif lines and not (follow or quiet):
        warn(f"Nothing is logged for {job} yet.")
    if follow:
        for line in reader.follow():
            say(line)
