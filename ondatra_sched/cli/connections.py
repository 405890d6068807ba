"""`ondatrasql connections`"""

from typing import Annotated

import typer

from ondatra_sched.cli.options import JsonOption, ProjectOption, QuietOption
from ondatra_sched.cli.tables import table
from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.jobs.connections import try_connection
from ondatra_sched.project.layout import find_layout
from ondatra_sched.project.settings import load_settings
from ondatra_sched.runs.console import print_json, say, warn

app = typer.Typer(add_completion=False)


@app.command()
def connections(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these.")] = None,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """List the connections of ondatra.toml and test each. Exits 1 if one fails.

    Example: ondatrasql connections reporting
    """
    settings = load_settings(find_layout(project))
    known = settings.connections
    for name in names or ():
        if name not in known:
            hint = nearest_hint(name, list(known), "connections")
            raise OndatraError(f"ondatra.toml has no connection named {name!r}.", hint, WRONG_USAGE)
    tried = [try_connection(settings, known[name], warn) for name in names or known]
    if as_json:
        print_json(tried)
    elif quiet:
        for found in tried:
            say(found["name"])
    elif tried:
        rows = [
            (c["name"], c["kind"], c["target"] or "", f"ok ({c['version']})" if c["ok"] else "failed")
            for c in tried
        ]
        say(table(("NAME", "KIND", "TARGET", "STATUS"), rows))
    else:
        say("No connections. Add one to ondatra.toml, under [connections.NAME].")
    failed = [found for found in tried if not found["ok"]]
    for found in () if as_json else failed:
        warn(f"error: {found['name']}: {found['error']}")
    raise typer.Exit(int(bool(failed)))
