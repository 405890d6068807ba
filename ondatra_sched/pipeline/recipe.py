"""Works out a table's recipe: all that its rows depend on, besides tables and sources."""

from collections.abc import Mapping

from ondatra_sched import __version__
from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis.binding import collations
from ondatra_sched.pipeline.reasons import Cause, Reason
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace

Recipe = Mapping[str, str]

# Any other part is a macro, a variable or a view.
_CAUSES = {
    "kind": Cause.KIND,
    "sql": Cause.SQL,
    "date": Cause.DATE,
    "clock": Cause.CLOCK,
    "collation": Cause.COLLATION,
    "settings": Cause.SETTINGS,
    "zone": Cause.ZONE,
    "engine": Cause.ENGINE,
    "columns": Cause.COLUMNS,
    "order": Cause.ORDER,
}


def recipe_of(workspace: Workspace, target: Target) -> dict[str, str]:
    info = target.model.info if target.is_fed else target.info
    written = {"sql": digest(target.model.text) if target.model.is_python else info.tree_hash, **info.uses}
    session = {
        "settings": target.model.digest(workspace.config.settings) if workspace.config.settings else "",
        "zone": workspace.catalog.zone,
    }
    engine = {"engine": f"{__version__} {workspace.catalog.engine}"}
    if target.is_fed:
        # The history of a query notes how each version reads its sources, even where the rows are the same.
        return written | session | ({} if target.model.is_python else engine)
    return {
        "kind": "view" if target.is_view else "",
        **written,
        "date": "",
        **workspace.analyser.time_of(info),
        **session,
        **engine,
        "order": "kept" if target.keeps_order else "",
        **_collations(workspace, target),
    }


def _collations(workspace: Workspace, target: Target) -> dict[str, str]:
    """Sum up the collations of its inputs, which their versions leave out."""
    entries, models = workspace.catalog.entries, workspace.graph.models
    found = [
        (key, types)
        for key in target.tables
        if key in entries and ("COLLATE" in entries[key].ddl or (key in models and models[key].collated))
        if (types := collations(workspace.session, entries[key].table))
    ]
    return {"collation": digest(found)} if found else {}


def authored(recipe: Recipe) -> dict[str, str]:
    """Return the parts of a recipe that the user wrote."""
    return {part: value for part, value in recipe.items() if part == "sql" or part not in _CAUSES}


def difference(before: Recipe, now: Recipe) -> Reason | None:
    for part in {**now, **before}:
        if now.get(part, "") != before.get(part, ""):
            return Reason(_CAUSES.get(part, Cause.DEFINITION), part)
    return None
