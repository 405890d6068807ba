"""Builds a table by way of stages, where its query can be maintained only with them."""

from dataclasses import replace

from ondatra_sched.pipeline.incremental.inputs import Input
from ondatra_sched.pipeline.incremental.stages import cut_what_is_needed
from ondatra_sched.pipeline.upkeep.reading import Reading
from ondatra_sched.pipeline.upkeep.rebuild import fill_from
from ondatra_sched.pipeline.upkeep.shaping import inputs_of, shape_of
from ondatra_sched.pipeline.upkeep.target import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.pipeline.written import Written
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.quoting import identifiers


def fill_by_stages(workspace: Workspace, target: Target, reading: Reading, query: str, table: str) -> Written:
    """`query` is the target's as it was written, which serves where no stage is of use."""
    session = workspace.session
    try:
        shape = shape_of(workspace, target)
        inputs = inputs_of(workspace, target, reading, shape)
        stages = [] if shape.relies_on_order else cut_what_is_needed(shape, inputs, target.stage_table)
    except NotIncremental:
        stages = []
    if not stages:
        return fill_from(session, query)(table)
    columns, sizes = session.columns(f"FROM ({query})"), {}
    for name, stage, node in stages:
        sizes[name] = session.value(f"CREATE OR REPLACE TABLE {stage} AS FROM ({inputs.sql(node)})")
        inputs.tables[stage] = Input(stage, session.columns(stage), sizes[name])
    names = identifiers(column.name for column in columns)
    written = fill_from(session, f"FROM ({inputs.sql(shape.as_written)}) AS result({names})")(table)
    return replace(written, stages=sizes) if written.columns == columns else fill_from(session, query)(table)
