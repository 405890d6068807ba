"""Options that several commands share."""

from typing import Annotated

import typer


def _inherit(context: typer.Context, folder: str | None) -> str | None:
    """`--project` may stand before the command too."""
    inherited: str | None = context.find_root().params.get("project")
    return folder or inherited


ProjectOption = Annotated[
    str | None,
    typer.Option(
        "--project",
        metavar="DIR",
        callback=_inherit,
        help="The project's folder. By default, the nearest at or above this one.",
    ),
]
JobOption = Annotated[str, typer.Option("--job", metavar="NAME", help="A job of ondatra.toml.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Print names or nothing.")]
