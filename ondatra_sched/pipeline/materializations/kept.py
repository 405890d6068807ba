"""The kinds that keep history: append, merge and scd2."""

from copy import deepcopy
from datetime import UTC, datetime

from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.materializations.history import keep_history
from ondatra_sched.pipeline.materializations.write import Write
from ondatra_sched.warehouse.write_result import WriteResult


def write(job: Write) -> WriteResult:
    model, before, state, rows = job.target.model, job.before, job.state, job.feed.rows()
    is_new = not before.kind
    if is_new:
        job.catalog.drop(model.key)
    state.memory = deepcopy(state.memory)
    is_steady = not (is_new or before.damage or job.is_edited)
    batch = Batch(
        name=model.name,
        table=model.table,
        kind=model.kind,
        unique_key=model.directives.unique_key,
        source=rows.relation,
        source_columns=rows.columns,
        source_rows=rows.size,
        change=rows.change if is_steady else None,
        held=None if is_new else before.held,
        held_kind=None if is_new else before.kind,
        held_key=None if is_new else before.unique_key,
        edited=job.is_edited,
        volatile=model.volatile,
        fetched=rows.is_fetched,
        now=datetime.now(UTC),
        memory=state.memory,
    )
    return keep_history(job.session, batch)
