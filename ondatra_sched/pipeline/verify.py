"""Compares each table with a fresh rebuild of it, changing nothing.

A model is rebuilt from its files and from the stored tables that it reads, which were judged before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.inputs import Inputs
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.planner import why_write
from ondatra_sched.pipeline.recipe import recipe_of
from ondatra_sched.pipeline.state.store import Access, State
from ondatra_sched.pipeline.targets import Target, copy_target, query_target
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.report import Observer
from ondatra_sched.sources.source import NotReady
from ondatra_sched.sql import trees
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.comparing import rows_that_differ
from ondatra_sched.warehouse.session import QueryError

EQUAL = "equal"
DIFFERENT = "different"
UNJUDGED = "unjudged"
FAILED = "failed"

ROWS_SHOWN = 10


@dataclass
class Verdict:
    name: str
    verdict: str
    reason: str = ""
    missing: int = 0  # rows that a rebuild has and the table lacks
    extra: int = 0
    columns: list[str] = field(default_factory=list)
    missing_rows: list[list[str | None]] = field(default_factory=list)
    extra_rows: list[list[str | None]] = field(default_factory=list)


def verify(layout: Layout, database: str, select: Sequence[str], observer: Observer) -> list[Verdict]:
    verdicts: dict[str, Verdict] = {}
    with open_workspace(Visit(layout, database, observer), Access.DRY) as workspace:
        graph = workspace.graph
        chosen = graph.select(select) if select else graph.models
        workspace.audit()
        wrong: dict[str, str] = {}  # for each table that is not to be trusted, the one to blame
        for key, model in graph.models.items():
            if key not in chosen:
                continue
            if blame := next((wrong[need] for need in model.tables if need in wrong), None):
                verdicts[key] = Verdict(model.name, UNJUDGED, f"it depends on {blame}, which is not right")
            else:
                verdicts[key] = _verdict(workspace, model)
            if blame or verdicts[key].verdict in (DIFFERENT, FAILED):
                wrong[key] = blame or model.name
            workspace.session.drop_scratch()
    return list(verdicts.values())


def _verdict(workspace: Workspace, model: Model) -> Verdict:
    try:
        if model.error:
            raise model.error
        if why := _why_unjudged(workspace, model):
            return Verdict(model.name, UNJUDGED, why)
        if model.key not in workspace.catalog.entries:
            return Verdict(model.name, DIFFERENT, "it is not in the warehouse")
        workspace.prepare_macros(model.info)
        if model.kind == "table":
            return _compare(workspace, query_target(model))
        # All that a view has stored is its copies of files.
        copies = [copy_target(read.scan, model) for read in model.info.reads]
        verdicts = [_compare(workspace, copy) for copy in copies if copy.key in workspace.catalog.entries]
        return next((v for v in verdicts if v.verdict != EQUAL), Verdict(model.name, EQUAL, "a view"))
    except NotReady as waiting:
        return Verdict(model.name, UNJUDGED, str(waiting))
    except OndatraError as error:
        return Verdict(model.name, FAILED, str(error))


def _why_unjudged(workspace: Workspace, model: Model) -> str:
    if model.is_python:
        return "a Python source, which verify never calls"
    if model.kind not in ("table", "view"):
        return f"{model.kind} keeps history, which no rebuild gives"
    views = [workspace.graph.models.get(key) for key in workspace.store.get(model.key).inputs]
    always = model.always or next(
        (view.always for view in views if view and view.kind == "view" and view.always), ""
    )
    return always and f"it {always}"


def _compare(workspace: Workspace, target: Target) -> Verdict:
    session, name, state = workspace.session, target.model.name, workspace.store.get(target.key)
    with Inputs(workspace, target, State()) as reading:
        fresh = reading.attempt(lambda: session.scratch(reading.query())[0])
        columns = session.columns(target.table)
        if columns != session.columns(fresh):
            shown = ", ".join(f"{column.name} {column.type}" for column in session.columns(fresh))
            return Verdict(name, DIFFERENT, f"a rebuild has other columns: {shown}")
        sums_floats = bool(target.info.roles)
        change = rows_that_differ(session, target.table, fresh, columns, exact=not sums_floats)
        if not change:
            return Verdict(name, EQUAL)
        reason = why_write(target, state, State(recipe=recipe_of(workspace, target)))
        cause = f"another client {state.damage} it" if state.damage else str(reason or "")
        if not cause:
            again = _rebuilt_backwards(workspace, reading.query())
            if rows_that_differ(session, fresh, again, columns, exact=not sums_floats):
                return Verdict(
                    name,
                    UNJUDGED,
                    "two rebuilds disagree: its rows depend on ties or on the order of its inputs",
                )
    with Inputs(workspace, target, state) as since:
        behind = any(workspace.follow(key).version != version for key, version in state.inputs.items())
        if not cause and (behind or any(source.change() for source in since.sources.values())):
            cause = "its inputs changed since it last ran"
    return _difference(workspace, name, change, cause)


def _rebuilt_backwards(workspace: Workspace, query: str) -> str:
    """Over tables in reverse order, since two rebuilds that read in the same order may agree by luck."""
    session, catalog = workspace.session, workspace.catalog
    tree = syntax.parse(session, query).tree
    ctes = {
        entry["key"].lower() for node in trees.nodes(tree) for entry in node.get("cte_map", {}).get("map", ())
    }
    try:
        for ref in [node for node in trees.nodes(tree) if node.get("type") == "BASE_TABLE"]:
            entry = catalog.entries.get(catalog.resolve(ref["qualified_name"]["path"]) or "")
            if entry and not (ref["table_name"].lower() in ctes and not ref["schema_name"]):
                copy, _ = session.scratch(f"FROM {entry.table}")
                copy, _ = session.scratch(f"FROM {copy} ORDER BY rowid DESC")
                ref |= trees.table_ref(copy.rpartition(".")[2], ref["alias"] or ref["table_name"]) | {
                    "schema_name": "",
                    "catalog_name": "",
                }
        backwards, _ = session.scratch(syntax.to_sql(session, tree))
        if session.columns(backwards) == session.columns(query):
            return backwards
    except QueryError:
        pass  # such as a PIVOT, which does not survive being printed
    return session.scratch(query)[0]


def _difference(workspace: Workspace, name: str, change: Change, cause: str) -> Verdict:
    def shown(sign: int) -> list[list[str | None]]:
        query = (
            f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({change.rows(sign)} ORDER BY ALL LIMIT {ROWS_SHOWN})"
        )
        return [list(row) for row in workspace.session.rows(query)]

    reason = f"{change.inserted:,} missing, {change.deleted:,} extra" + (f"; {cause}" if cause else "")
    names = [column.name for column in change.columns]
    return Verdict(name, DIFFERENT, reason, change.inserted, change.deleted, names, shown(1), shown(-1))
