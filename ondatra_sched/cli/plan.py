"""`ondatrasql plan`"""

from collections.abc import Iterator
from typing import Any

import typer

from ondatra_sched.api import Project
from ondatra_sched.cli.options import ExcludeOption, JsonOption, ModelsArgument, ProjectOption, QuietOption
from ondatra_sched.cli.tables import table
from ondatra_sched.runs.console import counted, print_json, say, warn
from ondatra_sched.runs.outcome import OK
from ondatra_sched.runs.transcript import row_counts

app = typer.Typer(add_completion=False)

_WIDEST_VALUE = 40


@app.command()
def plan(
    models: ModelsArgument = None,
    exclude: ExcludeOption = None,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Build the edits aside, and show what they would change. Nothing live is written.

    Example: ondatrasql plan mart.revenue+
    """
    found = Project(project, quiet=quiet).plan(models or (), exclude=exclude or ())
    if as_json:
        print_json(found)
    elif quiet and found["error"]:
        warn(f"error: {found['error']}")
    elif not quiet:
        for model in found["models"]:
            say("\n".join(_lines(model)).replace("\n", "\n    "))
        ending = 'nothing live was changed; `ondatrasql sql --plan "FROM ..."` queries these tables'
        say(ending if found["models"] else "no edits: the tables are built from the files as they are")
    raise typer.Exit(0 if found["status"] == OK else 1)


def _lines(model: dict[str, Any]) -> Iterator[str]:
    counts = row_counts(model["inserted"], model["deleted"])
    yield "  ".join(filter(None, (model["name"], model["action"], counts, model["reason"])))
    yield from (f"warning: {text}" for text in model["warnings"])
    if not (diff := model["diff"]):
        return
    yield f"{counted(diff['rows_before'], 'row')} now, {diff['rows_after']:,} after"
    yield from (f"+ column {name} {kind}" for name, kind in diff["columns_added"].items())
    yield from (f"- column {name} {kind}" for name, kind in diff["columns_removed"].items())
    yield from (f"~ column {name}: {old} -> {new}" for name, (old, new) in diff["columns_retyped"].items())
    yield from (f"~ {name} changes in {counted(n, 'row')}" for name, n in diff["columns_changed"].items())
    signed = [
        (sign, row) for sign, side in (("-", "rows_removed"), ("+", "rows_added")) for row in diff[side]
    ]
    if signed:
        yield table(["", *signed[0][1]], [[sign, *map(_cell, row.values())] for sign, row in signed])
    if model["history"]:
        yield model["history"]


def _cell(value: str | None) -> str:
    return (
        "NULL"
        if value is None
        else value
        if len(value) <= _WIDEST_VALUE
        else value[: _WIDEST_VALUE - 3] + "..."
    )
