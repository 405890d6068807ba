"""`ondatrasql init`"""

import os
from contextlib import suppress
from typing import Annotated

import typer

from ondatra_sched.cli.options import JsonOption, ProjectOption, QuietOption
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.starter import write_starter
from ondatra_sched.project.zone_names import zone_named
from ondatra_sched.runs.console import print_json, say
from ondatra_sched.warehouse.session import Session

app = typer.Typer(add_completion=False)


@app.command()
def init(
    folder: Annotated[str | None, typer.Argument(metavar="[DIR]", help="By default, this folder.")] = None,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Write a small starter project that runs. No file is overwritten.

    Example: ondatrasql init shop
    """
    folder = folder or project
    root = os.path.abspath(folder or os.curdir)
    written = write_starter(root, _local_zone())
    if as_json:
        created = [name for name in written if written[name]]
        print_json(
            {"path": root, "created": created, "kept": [name for name in written if not written[name]]}
        )
    elif not quiet:
        for name, is_new in written.items():
            say(f"created  {name}" if is_new else f"kept     {name} (it exists)")
        if not written[".gitignore"]:
            say("See that .gitignore has .env and warehouse.duckdb* in it.")
        say("Next" + (f", in {folder}" if root != os.getcwd() else "") + ": ondatrasql run")


def _local_zone() -> str:
    """DuckDB names the zone on every OS, and Python does not."""
    with Session() as session, suppress(OndatraError):
        return zone_named(session.value("SELECT current_setting('TimeZone')"))
    return "UTC"
