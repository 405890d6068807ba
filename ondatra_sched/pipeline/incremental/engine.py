"""The one entry point of incremental maintenance. It loads the rest only when there is work."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.incremental.costs import (
    BYTES_PER_ROW,
    SECONDS_FOR_STAGES,
    Attempt,
    Costs,
    is_forced,
    stopwatch,
)
from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.state.store import MustWrite
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.source import NotReady
from ondatra_sched.warehouse.changes import NotIncremental, OwnFault, TooCostly, Unsupported
from ondatra_sched.warehouse.session import OutOfTime, QueryError
from ondatra_sched.warehouse.write_result import WriteResult, create_table

QUICKER = "a rebuild is quicker"
_NO_STAGE = "its last build was too quick to repay a stage"


@contextmanager
def _our_own_sql() -> Iterator[None]:
    """The user's query binds, so a statement that does not was written wrongly by us."""
    try:
        yield
    except QueryError as error:
        if error.is_in_text:
            raise RuntimeError(error.message) from error
        raise


def why_not(workspace: Workspace, target: Target) -> NotIncremental | None:
    """Return why the target is always rebuilt, as far as its query and the tables that exist tell."""
    from ondatra_sched.pipeline.incremental.reading import Reading, UnknownInput

    if target.info.row_wise and not target.is_view:
        return None
    try:
        with falling_back(workspace), suppress(QueryError, UnknownInput):
            Reading(workspace, target, {}).compile(may_store=True)
    except NotIncremental as refusal:
        return refusal
    return None


def known_refusal(plan: Plan) -> NotIncremental | None:
    """Return why this change will not be applied, as far as what is remembered tells. It runs nothing."""
    costs = Costs.of(plan.before)
    if any(table.state.kind == "view" and key in plan.changed for key, table in plan.inputs.tables.items()):
        return Unsupported("a view that it reads changed")
    if costs.refusal:
        return (TooCostly if costs.refusal == _NO_STAGE else Unsupported)(costs.refusal, is_lasting=True)
    return TooCostly(QUICKER) if costs.prefers_rebuild else None


def could_use_change(workspace: Workspace, target: Target) -> bool:
    """Tell whether the target would try to apply the next change of an input."""
    costs = Costs.of(workspace.store.get(target.key))
    return not (target.always or costs.refusal or costs.prefers_rebuild)


def may_have_stages(workspace: Workspace, plan: Plan) -> bool:
    """Tell whether a build is worth compiling the query for, and storing its stages."""
    return not plan.target.always and (is_forced() or _costs_for_build(plan).repays_stages(_input_rows(plan)))


def build(workspace: Workspace, plan: Plan, table: str, *, by_stages: bool = True) -> WriteResult:
    """Create or replace the table from its query, inside a transaction, and remember what that took."""
    costs, session, query = _costs_for_build(plan), workspace.session, plan.inputs.query()
    make = partial(create_table, session, table, query)
    if by_stages:
        from ondatra_sched.pipeline.incremental.maintenance import build_by_stages
        from ondatra_sched.pipeline.incremental.reading import Reading

        try:
            columns = session.columns(f"FROM ({query})")
        except QueryError as error:
            # The query as it was written then fails with the right line.
            raise Unsupported(error.message) from None
        reading = Reading(workspace, plan.target, plan.inputs.scans)
        try:
            with _our_own_sql():
                program = reading.compile(may_store=costs.repays_stages(_input_rows(plan)))
            costs.refusal, costs.program = "", program if reading.may_keep(program) else None
        except Unsupported as refusal:
            costs.refusal, costs.is_hopeless = str(refusal), True
        if costs.program and costs.program["stages"]:
            make = partial(_our_own_sql()(build_by_stages), reading, costs.program, table, columns, costs)
    elif costs.repays_stages(_input_rows(plan)):
        costs.is_hopeless = True  # building by stages has just failed
    elapsed = stopwatch(session)
    written = make()
    costs.note_build(elapsed(), _input_rows(plan))
    return replace(written, incremental=costs.as_json())


def is_race_due(plan: Plan) -> bool:
    """An input that has shrunk may soon be filled again, so a win would say little."""
    costs = Costs.of(plan.before)
    return bool(costs.time_to_beat) and 2 * _input_rows(plan) >= costs.build_rows


def race(workspace: Workspace, plan: Plan, table: str) -> WriteResult:
    """Create the table from its query as written, unless that takes as long as its changes do."""
    session, seconds, costs = workspace.session, Costs.of(plan.before).time_to_beat, Costs.without_stages()
    elapsed = stopwatch(session)
    with suppress(OutOfTime), session.within(seconds, elapsed):
        written = create_table(session, table, plan.inputs.query())
        if elapsed() < seconds:
            costs.note_build(elapsed(), _input_rows(plan))
            return replace(written, incremental=costs.as_json())
    raise TooCostly("a change is quicker")


@_our_own_sql()
def update(workspace: Workspace, plan: Plan) -> WriteResult:
    """Apply the changes of the target's inputs to its table, inside a transaction."""
    costs, rows = Costs.of(plan.before), _input_rows(plan)
    if refusal := known_refusal(plan):
        raise refusal
    if is_race_due(plan):  # and lost, since the change is tried
        costs.query_takes_over = costs.time_to_beat
    from ondatra_sched.pipeline.incremental.maintenance import apply_changes
    from ondatra_sched.pipeline.incremental.reading import Reading

    reading = Reading(workspace, plan.target, plan.inputs.scans)
    is_small = reading.note_changes(plan)
    wasted = stopwatch(workspace.session)
    if not (program := costs.program):
        if costs.is_too_long(plan.target.text, len(plan.before.columns), rows):
            raise TooCostly("its SQL takes longer to prepare than to run")
        try:
            program = reading.compile(may_store=False)
        except Unsupported as found:
            raise Unsupported(str(found), is_lasting=True) from None
        if program["stages"] and costs.is_hopeless:
            raise Unsupported("its stages could not be stored", is_lasting=True)
        if program["stages"]:
            raise TooCostly(_NO_STAGE, is_lasting=True)
        costs.program = program if reading.may_keep(program) else None
    elapsed, tried = stopwatch(workspace.session), Attempt(workspace.session)
    try:
        with nullcontext() if is_forced() else workspace.session.within(costs.budget(rows), tried.seconds):
            written = apply_changes(reading, program, plan.before.held, costs, tried)
    except OutOfTime:
        raise TooCostly("the change took as long as a rebuild", is_loss=is_small) from None
    except NotIncremental as fallback:
        fallback.is_loss = is_small and costs.is_loss(wasted(), rows, share=0.3)
        raise
    if is_small:
        costs.note_change(is_loss=costs.is_loss(elapsed(), rows))
        costs.note_seconds(elapsed())
    return replace(written, incremental=costs.as_json())


@contextmanager
def falling_back(workspace: Workspace) -> Iterator[None]:
    """Turn what goes wrong in a transaction that is only a short cut into NotIncremental."""
    try:
        yield
    except QueryError as error:
        if error.is_from_outside and workspace.is_worker:
            raise  # it is tried again alone, unless the run is being stopped
        # If the query is at fault, the rebuild says so. Else this met a row that a rebuild never computes.
        raise Unsupported(error.message.splitlines()[0]) from None
    except (NotIncremental, OndatraError, OSError, NotReady, MustWrite):
        raise
    except Exception as error:
        fault = OwnFault(f"a fault in ondatrasql ({type(error).__name__}); the log has its traceback")
        if is_forced():
            raise AssertionError(str(fault)) from error
        workspace.observer.log(
            f"The incremental code failed, so the table is rebuilt.\n{traceback.format_exc()}"
        )
        raise fault from error


def _costs_for_build(plan: Plan) -> Costs:
    """Return what is still known once the table is built again."""
    fallback, costs = plan.reason.fallback, Costs.of(plan.before)
    fallback = fallback if isinstance(fallback, NotIncremental) else None
    if not plan.changed:  # its query may be another now, so only its slowness is kept, as a hint
        return Costs(build_seconds=costs.build_seconds if costs.build_seconds >= SECONDS_FOR_STAGES else 0)
    if fallback and fallback.is_loss:
        costs.note_change(is_loss=True)
    elif costs.pause:
        costs.pause -= 1
    is_lasting = bool(fallback and fallback.is_lasting)
    return replace(
        costs,
        program=None,
        stages={},
        change_seconds=0,
        refusal=str(fallback) * is_lasting,
        is_hopeless=costs.is_hopeless and is_lasting,
    )


def _input_rows(plan: Plan) -> int:
    files = sum(source.size for source in plan.inputs.scans.values()) // BYTES_PER_ROW
    return files + sum(table.state.rows for table in plan.inputs.tables.values())
