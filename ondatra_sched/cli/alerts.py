"""`ondatrasql alerts`"""

import typer

from ondatra_sched.cli.options import JsonOption, ProjectOption, QuietOption
from ondatra_sched.project.layout import find_layout
from ondatra_sched.runs.alerts.trial import try_channels
from ondatra_sched.runs.console import print_json, say, warn

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def alerts() -> None:
    """Try the channels that alerts go to.

    Example: ondatrasql alerts test
    """


@app.command()
def test(as_json: JsonOption = False, quiet: QuietOption = False, project: ProjectOption = None) -> None:
    """Send a test to each channel, as a scheduled run would: with .env, and without this shell's variables.

    Example: ondatrasql alerts test
    """
    results = []
    for result in try_channels(find_layout(project)):
        results.append(result)
        if not (as_json or result["ok"]):
            warn(f"{result['channel']}: failed: {result['error']}")
        elif not (as_json or quiet):
            say(f"{result['channel']}: sent")
    if as_json:
        print_json(results)
    raise typer.Exit(0 if all(result["ok"] for result in results) else 1)
