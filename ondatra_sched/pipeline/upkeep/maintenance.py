"""Applies the changes of a target's inputs to its table, where the query's shape allows."""

from collections.abc import Sequence
from dataclasses import replace

from ondatra_sched.pipeline.books.state import State
from ondatra_sched.pipeline.incremental.inputs import Input, Inputs
from ondatra_sched.pipeline.incremental.replace import replace_by_key
from ondatra_sched.pipeline.incremental.shapes import Node, keyed_blocks
from ondatra_sched.pipeline.incremental.signed import apply_signed_rows
from ondatra_sched.pipeline.incremental.stages import Cutter
from ondatra_sched.pipeline.sources.scan import Scan
from ondatra_sched.pipeline.upkeep.reading import Reading
from ondatra_sched.pipeline.upkeep.shaping import inputs_of, scans_in_place, shape_of
from ondatra_sched.pipeline.upkeep.target import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.pipeline.written import Written
from ondatra_sched.warehouse.changes import Change, NotIncremental, TooLarge, is_too_large, net, too_large
from ondatra_sched.warehouse.session import Column

# Reading a row is about this much cheaper than writing one.
_READS_PER_WRITE = 10


def maintain_target(
    workspace: Workspace,
    target: Target,
    before: State,
    reading: Reading,
    changed: list[str],
    changed_scans: list[Scan],
) -> Written:
    """Inside a transaction. `changed` are the keys of the tables that changed."""
    shape, in_place = shape_of(workspace, target), scans_in_place(target, reading)
    if shape.read_twice and not before.stages:
        name = next(iter(shape.read_twice.values()))
        raise NotIncremental(f"the CTE {name}, which may pick among tied rows, is read twice")
    inputs = inputs_of(workspace, target, reading, shape)
    if set(changed) - inputs.tables.keys() or set(changed_scans) - set(map(in_place.get, inputs.tables)):
        raise NotIncremental(
            "a view that it reads changed, or a table or file that it reads by way of a macro"
        )
    for key, table in inputs.tables.items():
        if key not in in_place and key not in before.inputs:
            raise NotIncremental("it reads a table or files that it did not follow before")
        if key in changed:
            _note_change(table, _change_of_table(workspace, key, before.inputs[key]))
        elif in_place.get(key) in changed_scans:
            _note_change(table, _change_of_files(workspace, reading, in_place[key], table.columns))
    if shape.relies_on_order:
        _require_order(workspace, target, {key: inputs.tables[key].change for key in changed}, changed_scans)
    stages = {}
    if before.stages:
        cutter = Cutter(shape, inputs, target.stage_table)
        for name, rows in before.stages.items():
            stage = cutter.cut(name)
            columns = workspace.session.columns(stage.table)
            change = _maintain(inputs, stage.node, stage.table, columns, rows)
            stages[name] = rows + change.fingerprint.rows
            inputs.tables[stage.table] = Input(stage.table, columns, stages[name], is_stage=True)
            _note_change(inputs.tables[stage.table], change)
    change = _maintain(inputs, shape.root, target.table, before.held.columns, before.rows)
    change = replace(change, is_at_end=target.keeps_order and not keyed_blocks(shape.root))
    return replace(before.held.after(change), stages=stages)


def _maintain(inputs: Inputs, node: Node, table: str, columns: Sequence[Column], rows: int) -> Change:
    if not inputs.has_changed(node):
        return net(inputs.session, columns, [], [])
    if keyed_blocks(node):
        return replace_by_key(inputs, node, table, columns, rows)
    return apply_signed_rows(inputs, node, table, columns, rows + inputs.rows(node) // _READS_PER_WRITE)


def _note_change(table: Input, change: Change) -> None:
    table.change = change if change.size else None


def _require_order(
    workspace: Workspace, target: Target, changes: dict[str, Change | None], scans: list[Scan]
) -> None:
    """Where order counts, rows may only have been added at the end."""
    models = workspace.graph.models
    ordered = [change for key, change in changes.items() if key in models and models[key].keeps_order]
    if (target.keeps_order and scans) or not all(change and change.is_at_end for change in ordered):
        raise NotIncremental("it relies on the order of its input, and rows were not just added at the end")


def _change_of_table(workspace: Workspace, key: str, version: str) -> Change:
    if not (change := workspace.ledger.since(key, version)):
        if workspace.ledger.was_replaced(key):
            raise TooLarge("that change is too large, or is one of columns")
        raise NotIncremental("that change is not known row by row")
    if is_too_large(change.inserted, change.deleted, workspace.store.get(key).rows):
        raise too_large()
    return change


def _change_of_files(workspace: Workspace, reading: Reading, scan: Scan, columns: Sequence[Column]) -> Change:
    if not (appended := reading.files(scan).appended()):
        raise NotIncremental("rows left files that it reads in place; load them in a model of their own")
    return net(workspace.session, columns, [f"FROM {appended}"], [])
