"""Runs a program: builds its tables, or applies the changes of its inputs to them, stages first."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from ondatra_sched.pipeline.incremental.costs import Attempt, Costs, is_forced
from ondatra_sched.pipeline.incremental.inputs import Input, Inputs
from ondatra_sched.pipeline.incremental.program import Program, Step, sources_of, stage_input
from ondatra_sched.pipeline.incremental.reading import Reading
from ondatra_sched.pipeline.incremental.strategies import STRATEGIES
from ondatra_sched.pipeline.incremental.strategies.table import Table
from ondatra_sched.pipeline.targets import stage_key
from ondatra_sched.sql.quoting import identifiers
from ondatra_sched.warehouse.changes import Change, NotIncremental, Unsupported, most_rows, quick_fingerprint
from ondatra_sched.warehouse.fingerprint import Fingerprint
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult, create_table

_FEW_ROWS = 5_000
_ROWS_PER_TURN = 60_000  # reading these takes as long as working out the delta of one operand
_MANY_ROWS = 500_000


def build_by_stages(
    reading: Reading, program: Program, table: str, columns: Sequence[Column], costs: Costs
) -> WriteResult:
    """`columns` are those of the query as it was written."""
    inputs, session = reading.inputs, reading.inputs.session
    for number, step in enumerate(program["stages"]):
        stage, own = reading.target.stage_table(number), [Column(*column) for column in step["columns"]]
        with session.sorting_for_windows() if _keeps_most_rows(inputs, step) else nullcontext():
            session.run(f"CREATE OR REPLACE TABLE {stage} AS {_named(inputs, step, own)}")
        costs.stages[stage_key(reading.target.key, number)] = found = [*quick_fingerprint(session, stage)]
        inputs[stage_input(number)] = Input(stage, own, found[0])
    written = create_table(session, table, f"{_named(inputs, program['result'], columns)} {program['order']}")
    if written.columns != columns:
        raise Unsupported("its stages change the type of a column")
    return replace(written, stages=[rows for rows, _ in costs.stages.values()])


def apply_changes(
    reading: Reading, program: Program, held: WriteResult, costs: Costs, tried: Attempt
) -> WriteResult:
    """`tried` is stopped while a table is computed whole, which is work that a rebuild would do too."""
    reading.require_known_changes(program)
    inputs, target, stages = reading.inputs, reading.target, {}
    size = 0  # of the largest input so far
    for number, step in enumerate(program["stages"]):
        stored = costs.stages[key := stage_key(target.key, number)]
        name, columns = target.stage_table(number), [Column(*column) for column in step["columns"]]
        size = max(size, inputs.rows(step["query"]))
        change = _update(Table(inputs, name, columns, stored[0], size, False), step, tried, has_stages=True)
        stages[key] = [*Fingerprint(*stored).plus(change.fingerprint)]
        inputs[stage_input(number)] = Input(name, columns, stages[key][0])
        inputs[stage_input(number)].note(change)
    step, size = program["result"], max(size, inputs.rows(program["result"]["query"]))
    table = Table(inputs, target.table, held.columns, held.fingerprint.rows, size, True)
    change = _update(table, step, tried, has_stages=bool(stages))
    is_at_end = target.keeps_order and not (stages or change.deleted) and "delta" in step["strategies"]
    costs.stages = stages
    return replace(
        held.after(replace(change, is_at_end=is_at_end)), stages=[rows for rows, _ in stages.values()]
    )


def _update(table: Table, step: Step, tried: Attempt, *, has_stages: bool) -> Change:
    """Take the first strategy that can apply the change, or else compute the table whole."""
    inputs, query = table.inputs, step["query"]
    if not inputs.has_changed(query):
        return table.no_change()
    read = [inputs[key].rows for key in sources_of(query)]
    is_tiny = has_stages and _is_quicker_whole(table, step) and not is_forced()
    refusal: NotIncremental = Unsupported(step["why_whole"])
    try:
        for name in [] if is_tiny else filter(step["strategies"].__contains__, STRATEGIES):
            change: Change | None = STRATEGIES[name].apply(table, step["strategies"][name])
            if change:
                return change
    except NotIncremental as found:
        refusal = found
    # All of a small table is still less work than a rebuild, which would compute the stages too.
    if not has_stages or table.rows > max(most_rows(-1, table.input_rows), _FEW_ROWS):
        raise refusal
    # Statistics make it quicker, and are safe where no input is empty.
    with tried.stopped(), inputs.session.with_statistics_again() if all(read) else nullcontext():
        if not step["columns"] and inputs.session.columns(f"FROM ({inputs.sql(query)})") != table.columns:
            raise Unsupported("its columns changed")
        return table.rewrite(inputs.sql(query), step["is_sorted"])


def _is_quicker_whole(table: Table, step: Step) -> bool:
    """Tell of a small table over little input, which takes less time than the statements of any strategy."""
    query = step["query"]
    turns = (
        1
        if isinstance(query, str)
        else sum(table.inputs.has_changed(one["query"]) for one in query["operands"].values())
    )
    return (
        table.rows <= _FEW_ROWS
        and sum(table.inputs[key].rows for key in sources_of(query)) <= turns * _ROWS_PER_TURN
    )


def _named(inputs: Inputs, step: Step, columns: Sequence[Column]) -> str:
    return f"FROM ({inputs.sql(step['query'])}) AS result({identifiers(name for name, _ in columns)})"


def _keeps_most_rows(inputs: Inputs, step: Step) -> bool:
    """Tell of a window over one large table with few rows to a key, which is quicker to store sorted."""
    groups, rows = step["strategies"].get("recompute groups"), inputs.rows(step["query"])
    if rows < _MANY_ROWS or not groups or not groups["is_window_on_table"]:
        return False
    keys = f"SELECT approx_count_distinct(hash(*COLUMNS(*))) FROM ({inputs.sql(groups['keys'])})"
    return bool(inputs.session.value(keys) > rows // 2)
