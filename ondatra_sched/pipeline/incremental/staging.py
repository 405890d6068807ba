"""Builds a table by way of stages, where its query has any."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from ondatra_sched.pipeline.incremental.inputs import Input
from ondatra_sched.pipeline.incremental.keys import keyed_chain
from ondatra_sched.pipeline.incremental.ordering import order_by
from ondatra_sched.pipeline.incremental.scope import Scopes
from ondatra_sched.pipeline.incremental.shapes import Node, Source
from ondatra_sched.pipeline.incremental.shaping import inputs_of, shape_of
from ondatra_sched.pipeline.incremental.stages import Stager
from ondatra_sched.pipeline.inputs import Inputs as Reading
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sql import trees
from ondatra_sched.sql.quoting import identifiers
from ondatra_sched.warehouse.changes import NotIncremental
from ondatra_sched.warehouse.write_result import WriteResult, create_table

_MANY_ROWS = 500_000


def fill_by_stages(
    workspace: Workspace, target: Target, reading: Reading, query: str, table: str
) -> WriteResult:
    """`query` is the target's as it was written, which serves where it has no stage."""
    session, as_written = workspace.session, partial(create_table, workspace.session, query=query)
    try:
        shape = shape_of(workspace, target)
        inputs = inputs_of(workspace, target, reading, shape)
        scopes, rows = Scopes(inputs), inputs.rows(shape.root)
        stager = Stager(shape, scopes, target.stage_table, rows)
    except NotIncremental:
        return as_written(table)
    if not stager.stages:
        return as_written(table)
    columns, sizes = session.columns(f"FROM ({query})"), []
    for stage, node in stager.stages:
        with session.sorting_for_windows() if _keeps_most_rows(scopes, node) else nullcontext():
            sizes.append(session.value(f"CREATE OR REPLACE TABLE {stage} AS FROM ({inputs.sql(node)})"))
        inputs.tables[stage] = Input(stage, session.columns(stage), sizes[-1])
    names = identifiers(column.name for column in columns)
    staged = f"FROM ({inputs.sql(stager.root)}) AS result({names}) {order_by(scopes, shape)}"
    written = create_table(session, table, staged)
    return (
        replace(written, stages=sizes, staged_for=rows) if written.columns == columns else as_written(table)
    )


def _keeps_most_rows(scopes: Scopes, node: Node) -> bool:
    """A window over one large table, with few rows to a key, is quicker to store sorted."""
    inputs = scopes.inputs
    if inputs.rows(node) < _MANY_ROWS or not (chain := keyed_chain(scopes, node)):
        return False
    block = chain.block
    if not block.windows or [type(leaf.node) for leaf in block.leaves] != [Source]:
        return False
    tree = trees.select([key.inner for key in chain.keys], block.tree["from_table"])
    keys = inputs.compose(block, lambda leaf: inputs.sql(leaf.node), tree)
    found: int = inputs.session.value(f"SELECT approx_count_distinct(hash(*COLUMNS(*))) FROM ({keys})")
    return found > inputs.rows(node) // 2
