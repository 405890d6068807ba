"""Compares each table with a fresh rebuild of it, changing nothing.

A model is rebuilt from its files and from the stored tables that it reads, which were judged before it.
Its SQL runs as the user wrote it.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.analysis.as_written import CannotRun, as_written
from ondatra_sched.pipeline.inputs import Inputs
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.outputs.delivery import differences
from ondatra_sched.pipeline.planner import Planner, why_write
from ondatra_sched.pipeline.recipe import recipe_of
from ondatra_sched.pipeline.state.store import Access, State
from ondatra_sched.pipeline.targets import Target, copy_target, query_target
from ondatra_sched.pipeline.workspace import Visit, Workspace, open_workspace
from ondatra_sched.project.layout import Layout
from ondatra_sched.runs.report import Observer
from ondatra_sched.sources.registry import class_of
from ondatra_sched.sources.source import NotReady
from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.comparing import rows_that_differ
from ondatra_sched.warehouse.session import QueryError

EQUAL = "equal"
DIFFERENT = "different"
UNJUDGED = "unjudged"
FAILED = "failed"

ROWS_SHOWN = 10
_LIKENESS = "_ondatra_verify"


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


def verify(
    layout: Layout, database: str, select: Sequence[str], observer: Observer, exclude: Sequence[str] = ()
) -> list[Verdict]:
    verdicts: dict[str, Verdict] = {}
    with closing(Visit(layout, database, observer)) as visit, open_workspace(visit, Access.DRY) as workspace:
        compared: dict[str, Change | str | None] = {}  # each copy of a connection's table, with its source
        graph = workspace.graph
        chosen = graph.select(select, exclude)
        workspace.audit()
        wrong: dict[str, str] = {}  # for each table that is not to be trusted, the one to blame
        for key, model in graph.models.items():
            if key not in chosen:
                continue
            if blame := next((wrong[need] for need in model.tables if need in wrong), None):
                verdicts[key] = Verdict(model.name, UNJUDGED, f"it depends on {blame}, which is not right")
            else:
                verdicts[key] = _verdict(workspace, model, compared)
            if blame or verdicts[key].verdict in (DIFFERENT, FAILED):
                wrong[key] = blame or model.name
            elif model.directives.pushes and key in workspace.catalog.entries:
                verdicts[key] = _pushed_verdict(workspace, model) or verdicts[key]
            workspace.session.drop_scratch([c.relation for c in compared.values() if isinstance(c, Change)])
    return list(verdicts.values())


def _verdict(workspace: Workspace, model: Model, compared: dict[str, Change | str | None]) -> Verdict:
    try:
        if model.error:
            raise model.error
        if why := _why_unjudged(workspace, model):
            return Verdict(model.name, UNJUDGED, why)
        if model.key not in workspace.catalog.entries:
            return Verdict(model.name, DIFFERENT, "it is not in the warehouse")
        query = query_target(model)
        query.copies = {s: copy_target(s, model) for s in query.scans if class_of(s).must_be_copied}
        if any(copy.key not in workspace.catalog.entries for copy in query.copies.values()):
            return Verdict(model.name, UNJUDGED, "a table that it reads has not been fetched yet")
        verdicts = [_against_source(workspace, copy, compared) for copy in query.copies.values()]
        worst_first = (DIFFERENT, UNJUDGED, EQUAL)
        return min(
            [_compare(workspace, query), *verdicts], key=lambda found: worst_first.index(found.verdict)
        )
    except (NotReady, CannotRun) as reason:
        return Verdict(model.name, UNJUDGED, str(reason))
    except OndatraError as error:
        return Verdict(model.name, FAILED, str(error))


def _against_source(workspace: Workspace, copy: Target, compared: dict[str, Change | str | None]) -> Verdict:
    """Compare our copy with its source, allowing for what was written there since the last run."""
    (scan,) = copy.scans
    if copy.key not in compared:
        with Inputs(workspace, copy, workspace.store.get(copy.key)) as inputs:
            compared[copy.key] = inputs.scans[scan].differences(copy.table)
    found, name, source = compared[copy.key], copy.model.name, ".".join(scan.patterns)
    if isinstance(found, Change):
        return _difference(workspace, name, found, f"our copy of {source} is wrong")
    return Verdict(name, UNJUDGED, f"{source}: {found}") if found else Verdict(name, EQUAL)


def _pushed_verdict(workspace: Workspace, model: Model) -> Verdict | None:
    """Return a verdict if a table that the model pushes to differs. Its dependants are still judged."""
    try:
        for name, found in differences(workspace, model):
            if isinstance(found, str):
                return Verdict(model.name, DIFFERENT, f"@push {name}: {found}")
            return _difference(workspace, model.name, found, f"in {name}, which it pushes to")
    except OndatraError as error:
        return Verdict(model.name, FAILED, str(error))
    return None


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
    session, model = workspace.session, target.model
    stored = workspace.store.get(target.key)
    # What a run learnt of a file, such as the columns of an empty one, is in the state of its copy.
    copies = [workspace.store.get(copy_target(scan, model).key) for scan in target.scans]
    learnt = {name: memory for state in (*copies, stored) for name, memory in state.sources.items()}
    workspace.store.save(target.key, replace(stored, sources=learnt))  # in memory only
    with Inputs(workspace, target, State()) as inputs:

        def rebuild() -> tuple[str, str]:
            query = _users_query(workspace, target, inputs)
            return query, session.scratch(query)[0]

        query, fresh = inputs.attempt(rebuild)
        columns = session.columns(target.table)
        if columns != session.columns(fresh):
            shown = ", ".join(f"{column.name} {column.type}" for column in session.columns(fresh))
            return Verdict(model.name, DIFFERENT, f"a rebuild has other columns: {shown}")
        is_exact = not (target.info.roles or target.is_view)  # a sum of floats may differ in its last bits
        change = rows_that_differ(session, target.table, fresh, columns, exact=is_exact)
        if not change:
            return Verdict(model.name, EQUAL, "a view" if target.is_view else "")
        now = State(recipe=stored.recipe | recipe_of(workspace, target))
        cause = f"another client {stored.damage} it" if stored.damage else why_write(target, stored, now)
        if not cause and rows_that_differ(
            session, fresh, _rebuilt_backwards(workspace, query), columns, is_exact
        ):
            reason = "two rebuilds disagree: its rows depend on ties or on the order of its inputs"
            return Verdict(model.name, UNJUDGED, reason)
    if not cause and any(_is_behind(workspace, part) for part in Planner(workspace).targets(model)):
        cause = "its inputs changed since it last ran"
    return _difference(workspace, model.name, change, str(cause or ""))


def _users_query(workspace: Workspace, target: Target, inputs: Inputs) -> str:
    read = {scan for scan, place in target.info.reads if place}
    relations = {scan: source.relation() for scan, source in inputs.scans.items() if scan in read}
    relations |= {scan: copy.table for scan, copy in target.copies.items()}
    workspace.prepare_macros(target.info)
    query = as_written(
        workspace.analyser.analyser,
        workspace.config,
        target.text,
        target.schema if target.is_view else "",
        relations,
        lambda scan: scan in inputs.scans and inputs.scans[scan].adds_filename(),
    )
    return _as_view(workspace, target, query) if target.is_view else query


def _as_view(workspace: Workspace, target: Target, query: str) -> str:
    """Make the query a view in a likeness of the warehouse, since a view's names depend on its schema."""
    session, definitions = workspace.session, workspace.config.definitions
    session.run(f"ATTACH IF NOT EXISTS ':memory:' AS {_LIKENESS} (READ_WRITE)")

    def create(schema: str, name: str, text: str) -> None:
        session.run(f"CREATE SCHEMA IF NOT EXISTS {identifier(_LIKENESS, schema)}")
        session.run(f"CREATE OR REPLACE VIEW {identifier(_LIKENESS, schema, name)} AS {text}")

    texts = [query, *target.tables, *(body.query for bodies in definitions.values() for body in bodies)]
    mentioned = " ".join(texts).lower().replace('""', '"')
    for entry in workspace.catalog.entries.values():
        schema, _, name = (syntax.unquoted(token.text) for token in syntax.code_tokens(entry.table)[-3:])
        if name.lower() in mentioned:
            with suppress(QueryError):  # a view that cannot be bound cannot be read either
                create(schema, name, f"FROM {identifier(workspace.catalog.database, schema, name)}")
    create(target.schema, _LIKENESS, query)
    return f"FROM {identifier(_LIKENESS, target.schema, _LIKENESS)}"


def _is_behind(workspace: Workspace, target: Target) -> bool:
    with Inputs(workspace, target, workspace.store.get(target.key)) as inputs:
        sources = [*inputs.tables.values(), *inputs.sources.values()]
        return not inputs.fetches and any(source.change() for source in sources)


def _rebuilt_backwards(workspace: Workspace, query: str) -> str:
    """Run the query over its tables in reverse, since two rebuilds in one order may agree by luck."""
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
