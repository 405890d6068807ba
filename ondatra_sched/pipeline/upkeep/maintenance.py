"""Applies the changes of a target's inputs to its table, where the query's shape allows."""

from dataclasses import replace

from ondatra_sched.pipeline.books.state import State
from ondatra_sched.pipeline.dag.models import Model
from ondatra_sched.pipeline.dag.rewriting import with_relations
from ondatra_sched.pipeline.incremental.inputs import Input, Inputs
from ondatra_sched.pipeline.incremental.recognise import Recogniser
from ondatra_sched.pipeline.incremental.replace import replace_by_key
from ondatra_sched.pipeline.incremental.shapes import Node, keyed_blocks, sources
from ondatra_sched.pipeline.incremental.signed import apply_signed_rows
from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.pipeline.upkeep.reading import Reading
from ondatra_sched.pipeline.upkeep.target import Target, copy_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import Change, NotIncremental, TooLarge, is_too_large, net, too_large
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.syntax import Tree

# Reading a row is about this much cheaper than writing one.
_READS_PER_WRITE = 10
_BYTES_PER_ROW = 50  # a guess is enough to weigh a change


def why_not_incremental(workspace: Workspace, target: Target) -> str:
    """As far as the query alone tells."""
    try:
        _shape(workspace, target, {})
    except NotIncremental as refusal:
        return str(refusal)
    return ""


def maintain_target(
    workspace: Workspace,
    target: Target,
    before: State,
    reading: Reading,
    changed: list[str],
    changed_scans: list[Scan],
) -> Change:
    """Inside a transaction. `changed` are the keys of the tables that changed."""
    roles: dict[str, str] = {}
    node = _shape(workspace, target, roles)
    in_place = {
        copy_target(read.scan, target.model).key: read.scan
        for read in target.facts.reads
        if read.scan in reading
    }
    keys = sources(node)
    if set(changed) - keys or set(changed_scans) - {in_place.get(key) for key in keys}:
        raise NotIncremental(
            "a view that it reads changed, or a table or file that it reads by way of a macro"
        )
    tables = {key: _table(workspace, key, before, key in changed) for key in keys - in_place.keys()}
    tables |= {
        key: _files(workspace, reading, in_place[key], in_place[key] in changed_scans)
        for key in keys & in_place.keys()
    }
    _require_order(workspace, target, {key: tables[key].change for key in changed}, changed_scans)
    inputs, columns = Inputs(workspace.session, tables, roles), before.held.columns
    if not inputs.has_changed(node):
        return net(workspace.session, columns, [], [])
    if keyed_blocks(node):
        return replace_by_key(inputs, node, target.table, columns, before.rows)
    size = before.rows + inputs.rows(node) // _READS_PER_WRITE
    return replace(apply_signed_rows(inputs, node, target.table, columns, size), is_at_end=target.keeps_order)


def _require_order(
    workspace: Workspace, target: Target, changes: dict[str, Change | None], scans: list[Scan]
) -> None:
    """Where order counts, rows may only have been added at the end."""
    models = workspace.graph.models
    views = [
        models[key]
        for key in workspace.store.get(target.key).inputs
        if key in models and models[key].kind == "view"
    ]
    if not (target.keeps_order or any(part.facts.sees_order for part in (target.model, *views))):
        return
    ordered = [change for key, change in changes.items() if key in models and models[key].keeps_order]
    if (target.keeps_order and scans) or not all(change and change.is_at_end for change in ordered):
        raise NotIncremental("it relies on the order of its input, and rows were not just added at the end")


def _shape(workspace: Workspace, target: Target, roles: dict[str, str]) -> Node:
    """Fills in `roles`, for the query and the views in it."""
    models = workspace.graph.models
    if target.always:
        raise NotIncremental(target.always)
    if target.keeps_order and target.facts.is_sorted:
        raise NotIncremental("ORDER BY, on which an export or a dependant relies")
    if target.model.collated or any(
        "default_collation" in setting.lower() for setting in workspace.config.settings
    ):
        raise NotIncremental("a collation")

    parts: list[Model] = []  # the model, and the views written out in it

    def tree_of(query: Target) -> Tree:
        facts = query.facts
        if facts.sees_position or (
            any(read.scan.wants_filename for read in facts.reads) and not facts.row_wise
        ):
            raise NotIncremental("filename or rowid")
        roles.update(facts.roles)
        parts.append(query.model)
        text = with_relations(query.text, facts, lambda scan: copy_target(scan, query.model).table)
        return syntax.parse(workspace.session, text).tree

    def look_up(path: list[str]) -> str | Tree:
        key = ".".join(path) if path[0] == ENGINE_SCHEMA else workspace.catalog.resolve(path, models)
        if key in models:
            return tree_of(query_target(models[key])) if models[key].kind == "view" else key
        if key and not (key in workspace.catalog.entries and workspace.catalog.entries[key].is_view):
            return key
        raise NotIncremental(f"{'.'.join(path)}, which is neither a table nor a model")

    recogniser = Recogniser(look_up, roles)
    node = recogniser.whole(tree_of(target))
    if recogniser.sorts_inside and (target.keeps_order or any(part.facts.sees_order for part in parts)):
        raise NotIncremental("it relies on the ORDER BY of its input")
    return node


def _table(workspace: Workspace, key: str, before: State, has_changed: bool) -> Input:
    if key not in before.inputs or key not in workspace.catalog.entries:
        raise NotIncremental("it reads a table or files that it did not follow before")
    state = workspace.store.get(key)
    change = workspace.ledger.since(key, before.inputs[key]) if has_changed else None
    if has_changed and not change:
        if workspace.ledger.was_replaced(key):
            raise TooLarge("that change is too large, or is one of columns")
        raise NotIncremental("that change is not known row by row")
    if change and is_too_large(change.inserted, change.deleted, state.rows):
        raise too_large()
    return Input(
        workspace.catalog.entries[key].table,
        state.held.columns,
        state.rows,
        change if change and change.size else None,
    )


def _files(workspace: Workspace, reading: Reading, scan: Scan, has_changed: bool) -> Input:
    """Files that are too large to copy."""
    session, files = workspace.session, reading.files(scan)
    columns = session.columns(f"FROM {files.relation()}")
    change = None
    if has_changed:
        if not (appended := files.appended()):
            raise NotIncremental("rows left files that it reads in place; load them in a model of their own")
        change = net(session, columns, [f"FROM {appended}"], [])
    return Input(
        files.relation(),
        columns,
        reading.size(scan) // _BYTES_PER_ROW,
        change if change and change.size else None,
        has_past=False,
    )
