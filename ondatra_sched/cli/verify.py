"""`ondatrasql verify`"""

from typing import Any

import typer

from ondatra_sched.api import Project
from ondatra_sched.cli.options import ExcludeOption, JsonOption, ModelsArgument, ProjectOption, QuietOption
from ondatra_sched.runs.console import print_json, say

app = typer.Typer(add_completion=False)


@app.command()
def verify(
    models: ModelsArgument = None,
    exclude: ExcludeOption = None,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Compare each table with a fresh rebuild, changing nothing. Exits 1 if one differs.

    Example: ondatrasql verify +mart.revenue
    """
    report = Project(project).verify(*models or (), exclude=exclude or ())
    wrong = [model["name"] for model in report["models"] if model["verdict"] in ("different", "failed")]
    if as_json:
        print_json(report)
    elif quiet:
        for name in wrong:
            say(name)
    else:
        _show(report["models"], wrong)
    raise typer.Exit(1 if wrong else 0)


def _show(models: list[dict[str, Any]], wrong: list[str]) -> None:
    width = max((len(model["name"]) for model in models), default=0)
    for model in models:
        verdict = "cannot judge" if model["verdict"] == "unjudged" else model["verdict"]
        say(f"{model['name']:{width}}  {verdict:12}  {model['reason']}".rstrip())
        for label in ("missing", "extra"):
            for row in model[f"{label}_rows"]:
                values = (
                    f"{name}={'NULL' if value is None else value}"
                    for name, value in zip(model["columns"], row, strict=True)
                )
                say(f"    {label:7}  {', '.join(values)}")
    equal = sum(model["verdict"] == "equal" for model in models)
    say(f"{equal} equal, {len(wrong)} not right, {len(models) - equal - len(wrong)} not judged")
    if wrong:
        say("`ondatrasql run` brings in what changed; `ondatrasql run --full` rebuilds the tables.")
