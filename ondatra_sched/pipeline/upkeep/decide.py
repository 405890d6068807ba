"""Why a table has to be made again. Every verdict is a reason that a person can read."""

from collections.abc import Mapping

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import UNBUILT, State
from ondatra_sched.pipeline.upkeep.target import Target
from ondatra_sched.pipeline.workspace import Workspace

NOT_INCREMENTAL = "; not incremental: "

_REASONS = {
    "kind": "its kind changed",
    "sql": "its SQL changed",
    "date": "the date changed",
    "settings": "a setting in config/ changed",
    "zone": "the time zone changed",
    "engine": "ondatra-sched or DuckDB was upgraded",
    "columns": "the columns of its inputs changed",
    "order": "the order of its rows now matters, or no longer does",
}


def recipe_of(workspace: Workspace, target: Target) -> dict[str, str]:
    """All that the result depends on besides tables and files."""
    return {
        "kind": "view" if target.is_view else "",
        "sql": target.info.tree_hash,
        **target.info.uses,
        "date": workspace.today() if target.info.daily else "",
        "settings": digest(workspace.config.settings) if workspace.config.settings else "",
        "zone": workspace.catalog.zone,
        "engine": f"{__version__} {workspace.catalog.engine}",
        "order": "kept" if target.keeps_order else "",
    }


def authored(recipe: Mapping[str, str]) -> dict[str, str]:
    """The part of a recipe that the user wrote."""
    return {part: value for part, value in recipe.items() if part == "sql" or part not in _REASONS}


def why_rebuild(state: State, recipe: Mapping[str, str], forced: str, always: str) -> str:
    """Empty if only a change of its inputs would give it work."""
    if state.kind == UNBUILT:
        return "first build"
    if forced:
        return forced
    if state.damage:
        return f"restored: another client {state.damage} it"
    for part in {**recipe, **state.recipe}:
        if recipe.get(part, "") != state.recipe.get(part, ""):
            return _REASONS.get(part, f"{part} changed")
    return always and f"{always}, so it runs every time"


def idle_reason(model: Model) -> str:
    if model.is_python:
        return f"fetched within the last {model.directives.every}"
    return "source unchanged" if model.info.reads and not model.tables else "unchanged"


def listed(reasons: list[str]) -> str:
    reasons = list(dict.fromkeys(reasons))
    return ", ".join(reasons[:3]) + (f" and {len(reasons) - 3} more" if len(reasons) > 3 else "")
