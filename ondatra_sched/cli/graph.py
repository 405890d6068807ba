"""`ondatrasql graph`"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any

import typer

from ondatra_sched.api import Project
from ondatra_sched.cli.options import ExcludeOption, JsonOption, ModelsArgument, ProjectOption, QuietOption
from ondatra_sched.runs.console import print_json, say

app = typer.Typer(add_completion=False)

Models = list[dict[str, Any]]

# Deeper branches start again at the margin, so that a long chain stays readable.
_DEEPEST = 12


class Format(StrEnum):
    TREE = "tree"
    MERMAID = "mermaid"


@app.command()
def graph(
    selectors: ModelsArgument = None,
    exclude: ExcludeOption = None,
    form: Annotated[Format, typer.Option("--format", help="A tree, or a Mermaid flowchart.")] = Format.TREE,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="The same as --format mermaid.")] = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    project: ProjectOption = None,
) -> None:
    """Show the DAG, with each model's kind, last action, and whether it is incremental.

    Example: ondatrasql graph --format mermaid
    """
    models = Project(project).graph(selectors or (), exclude=exclude or ())
    if as_json:
        print_json(models)
    elif quiet:
        say("\n".join(model["name"] for model in models))
    else:
        say("\n".join(_mermaid(models) if mermaid or form == Format.MERMAID else _tree(models)))


def _facts(model: dict[str, Any]) -> str:
    way = "can be incremental" if model["incremental"] else f"always rebuilt: {model['reason']}"
    return f"{model['kind']}, last: {model['last_action'] or 'never run'}, {way}"


def _edges(models: Models) -> Iterator[tuple[str, dict[str, Any], bool]]:
    """Yield each input's name, its dependant, and whether only a check reads it."""
    names = {model["name"] for model in models}
    for model in models:
        for name in filter(names.__contains__, model["depends_on"]):
            yield name, model, name in model["checked_against"]


def _tree(models: Models) -> Iterator[str]:
    dependants: dict[str, Models] = {model["name"]: [] for model in models}
    checked: dict[str, list[str]] = {}  # a check's edge is named, since no rows flow along it
    for name, model, is_check in _edges(models):
        checked.setdefault(model["name"], []).append(name) if is_check else dependants[name].append(model)
    shown, below = set(), {model["name"] for others in dependants.values() for model in others}
    tops = [model for model in models if model["name"] not in below]

    def branch(model: dict[str, Any], lead: str, margin: str) -> Iterator[str]:
        name = model["name"]
        if name in shown:
            yield f"{lead}{name}  (see above)"
        elif len(margin) > 4 * _DEEPEST and dependants[name]:
            tops.append(model)
            yield f"{lead}{name}  (see below)"
        else:
            shown.add(name)
            checks = f"  (checked against {', '.join(checked[name])})" if name in checked else ""
            yield f"{lead}{name}  [{_facts(model)}]{checks}  {model['description'] or ''}".rstrip()
            for dependant in dependants[name]:
                is_last = dependant is dependants[name][-1]
                yield from branch(
                    dependant,
                    margin + ("└── " if is_last else "├── "),
                    margin + ("    " if is_last else "│   "),
                )

    for top in tops:
        if top["name"] not in shown:
            yield from branch(top, "", "")


def _mermaid(models: Models) -> Iterator[str]:
    def text(words: str) -> str:
        return "".join(c if c.isalnum() or c in " .,:_-" else f"#{ord(c)};" for c in words)

    ids = {model["name"]: f"m{number}" for number, model in enumerate(models)}
    yield "flowchart LR"
    for model in models:
        lines = filter(None, (model["name"], model["description"], _facts(model)))
        yield f'  {ids[model["name"]]}["{"<br/>".join(map(text, lines))}"]'
    for name, model, is_check in _edges(models):
        yield f"  {ids[name]} {'-. check .->' if is_check else '-->'} {ids[model['name']]}"
