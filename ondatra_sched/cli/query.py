"""Runs an ad hoc query on the warehouse, read-only, with the history beside it as tables."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TypeVar

from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE, load_settings
from ondatra_sched.project.working_directory import working_directory
from ondatra_sched.runs.history import reader as history
from ondatra_sched.runs.lock import warehouse_lock
from ondatra_sched.runs.queue import wait_for
from ondatra_sched.warehouse.aside import step_aside
from ondatra_sched.warehouse.config import apply_config
from ondatra_sched.warehouse.opening import open_warehouse
from ondatra_sched.warehouse.result_format import attach_tables, last_query
from ondatra_sched.warehouse.session import QueryError, Session

Answer = TypeVar("Answer")
Rows = Iterable[Mapping[str, object]]

_HISTORY = "ondatra"
_NO_WAREHOUSE = ""


def ask(
    layout: Layout,
    sql: str,
    answer: Callable[[Session, str], Answer],
    note: Callable[[str], None],
    of_plan: bool = False,
) -> Answer:
    """Return what `answer` makes of the session, and of the last statement as a query."""
    if re.search("[\ud800-\udfff]", sql):
        raise OndatraError("The query is not UTF-8 text.", "Check the terminal's encoding.", WRONG_USAGE)
    if of_plan and not os.path.exists(layout.plan_file):
        raise OndatraError("There is no plan to query.", "Make one with `ondatrasql plan`.")
    environment = Environment(layout, strict=False)
    named = {name.lower() for name in re.findall(r'(?i)\bondatra"?\s*\.\s*(?:"?main"?\s*\.\s*)?"?(\w+)', sql)}

    def answer_in(session: Session) -> Answer:
        if named:
            tables = {
                name: (columns, rows(layout) if name in named else ())
                for name, (columns, rows) in _TABLES.items()
            }
            attach_tables(session, _HISTORY, tables)
        try:
            apply_config(session, layout, environment)
        except OndatraError as error:  # this is when the history is wanted most
            note(f"config/ was not applied in full: {error.message}")
        if of_plan:
            step_aside(session, layout.plan_file, is_new=False)
        return answer(session, last_query(session, sql))

    def answer_on(database: str, zone: str = "") -> Answer:
        """Query the warehouse or, if there is no such file, the history alone."""
        exists = os.path.exists(database)
        try:
            with (
                working_directory(layout.root),
                open_warehouse(database, write=False, note=note, zone=zone)
                if exists
                else Session() as session,
            ):
                return answer_in(session)
        except QueryError as error:
            raise OndatraError(error.message, _hint(error, database)) from None

    try:
        settings = load_settings(layout, PIPELINE)
    except OndatraError:
        if named:  # which file is the warehouse must not be guessed, but the history is where it always is
            with suppress(OndatraError):
                return answer_on(_NO_WAREHOUSE)
        raise
    with warehouse_lock(layout, shared=True) as turn:
        is_busy = turn.was_ever_taken() and not turn.try_acquire()
        takes_the_name = os.path.basename(settings.database).partition(".")[0].lower() == _HISTORY
        if named and (is_busy or takes_the_name):
            with suppress(OndatraError):
                return answer_on(_NO_WAREHOUSE)
        if is_busy:
            wait_for(turn, note)
        return answer_on(settings.database, settings.timezone)


def _hint(error: QueryError, database: str) -> str:
    if "read-only" in error.message:
        return "`sql` only reads. To change the warehouse, write a job in ondatra.toml."
    if error.kind == "CatalogException" and not os.path.exists(database):
        return "There is no warehouse yet: build it with `ondatrasql run`."
    if f'database with name "{_HISTORY}"' in error.message:
        return "The history's tables have that name. Ask about them alone, or rename the warehouse's file."
    return ""


def _jobs(layout: Layout) -> Rows:
    from ondatra_sched.schedule.status import job_states

    return job_states(layout)


def _runs(layout: Layout) -> Rows:
    return [run.as_json() for run in history.list_runs(layout)]


def _model_runs(layout: Layout) -> Rows:
    runs = {run.id: run.as_json()["started_at"] for run in history.list_runs(layout, PIPELINE)}
    return (
        {**model._asdict(), "started_at": runs.get(model.run_id)} for model in history.all_model_runs(layout)
    )


_TABLES: dict[str, tuple[str, Callable[[Layout], Rows]]] = {
    "jobs": (
        "job TEXT, backend TEXT, cron TEXT, status TEXT, last_status TEXT, last_run TIMESTAMPTZ, "
        "next_run TIMESTAMPTZ, run_count BIGINT, error_count BIGINT",
        _jobs,
    ),
    "runs": (
        "id BIGINT, job TEXT, trigger TEXT, status TEXT, started_at TIMESTAMPTZ, finished_at TIMESTAMPTZ, "
        "error TEXT, attempt INTEGER, idle BOOLEAN, release TEXT, commit TEXT",
        _runs,
    ),
    "model_runs": (
        "run_id BIGINT, started_at TIMESTAMPTZ, model TEXT, action TEXT, reason TEXT, inserted BIGINT, "
        "deleted BIGINT, ms BIGINT",
        _model_runs,
    ),
}
