"""Applies the changes of a target's inputs to its table, where the query's shape allows."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_sched.pipeline.incremental.maintainer import Maintainer
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import keyed_blocks
from ondatra_sched.pipeline.incremental.shaping import inputs_of, scans_in_place, shape_of
from ondatra_sched.pipeline.incremental.stages import Stager
from ondatra_sched.pipeline.inputs import Inputs as Reading
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.scan import Scan
from ondatra_sched.warehouse.changes import Change, NotIncremental, TooLarge, is_too_large, net, too_large
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult


def maintain_target(
    workspace: Workspace,
    target: Target,
    before: State,
    reading: Reading,
    changed: list[str],
    changed_scans: list[Scan],
) -> WriteResult:
    """Inside a transaction. `changed` are the keys of the tables that changed."""
    shape, in_place = shape_of(workspace, target), scans_in_place(target, reading)
    inputs = inputs_of(workspace, target, reading, shape)
    if set(changed) - inputs.tables.keys() or set(changed_scans) - set(map(in_place.get, inputs.tables)):
        raise NotIncremental(
            "a view that it reads changed, or a table or file that it reads by way of a macro"
        )
    for key, table in inputs.tables.items():
        if key not in in_place and key not in before.inputs:
            raise NotIncremental("it reads a table or files that it did not follow before")
        if key in changed:
            table.note(_change_of_table(workspace, key, before.inputs[key]))
        elif in_place.get(key) in changed_scans:
            table.note(_change_of_files(workspace, reading, in_place[key], table.columns))
    if shape.relies_on_order:
        _require_order(workspace, target, {key: inputs.tables[key].change for key in changed}, changed_scans)
    scopes, columns, size = Scopes(inputs), before.held.columns, inputs.rows(shape.root)
    scopes.know(shape.root, columns)
    stager = Stager(shape, scopes, target.stage_table, before.staged_for)
    if len(stager.stages) != len(before.stages):
        raise NotIncremental("a subquery that groups or has a window, and cannot be computed on its own")
    maintainer, sizes = Maintainer(scopes, size), []
    for stage, rows in zip(stager.stages, before.stages, strict=True):
        sizes.append(maintainer.update_stage(stage.node, stage.table, rows))
    change = maintainer.update(stager.root, target.table, columns, before.rows)
    change = replace(change, is_at_end=target.keeps_order and not (sizes or keyed_blocks(stager.root)))
    return replace(before.held.after(change), stages=sizes, staged_for=before.staged_for)


def _require_order(
    workspace: Workspace, target: Target, changes: dict[str, Change | None], scans: list[Scan]
) -> None:
    """Where order counts, rows may only have been added at the end."""
    models = workspace.graph.models
    ordered = [change for key, change in changes.items() if key in models and models[key].keeps_order]
    if (target.keeps_order and scans) or not all(change and change.is_at_end for change in ordered):
        raise NotIncremental("it relies on the order of its input, and rows were not just added at the end")


def _change_of_table(workspace: Workspace, key: str, version: str) -> Change:
    if not (change := workspace.change_log.since(key, version)):
        if workspace.change_log.was_replaced(key):
            raise TooLarge("that change is too large, or is one of columns")
        raise NotIncremental("that change is not known row by row")
    if is_too_large(change.inserted, change.deleted, workspace.store.get(key).rows):
        raise too_large()
    return change


def _change_of_files(workspace: Workspace, reading: Reading, scan: Scan, columns: Sequence[Column]) -> Change:
    if not (appended := reading.scans[scan].appended()):
        raise NotIncremental("rows left files that it reads in place; load them in a model of their own")
    return net(workspace.session, columns, [f"FROM {appended}"], [])
