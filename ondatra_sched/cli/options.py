"""Options that several commands share."""

from typing import Annotated

import typer

from ondatra_sched.errors import WRONG_USAGE, OndatraError


def _inherit(context: typer.Context, folder: str | None) -> str | None:
    """`--project` may stand before the command too."""
    inherited: str | None = context.find_root().params.get("project")
    return folder or inherited


def _refuse_empty(job: str | None) -> str | None:
    """As an unset shell variable gives. `remove` must not take it for the pipeline."""
    if job == "":
        raise OndatraError("--job was given an empty name.", "Name a job, or leave it out.", WRONG_USAGE)
    return job


ProjectOption = Annotated[
    str | None,
    typer.Option(
        "--project",
        metavar="DIR",
        callback=_inherit,
        help="The project's folder. By default, the nearest at or above this one.",
    ),
]
JOB = typer.Option("--job", metavar="NAME", callback=_refuse_empty, help="A job of ondatra.toml.")
JobOption = Annotated[str, JOB]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Print names or nothing.")]
ModelsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[MODEL]...",
        help="Only these. +m adds its ancestors, m+ its descendants, and * stands for any letters.",
    ),
]
ExcludeOption = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="MODEL", help="Leave these out. It takes selectors too."),
]
