"""Models whose rows do not come straight from a query: the kinds that keep history, and Python sources."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.materializations.batch import Batch
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import DROPPED, UNBUILT, State
from ondatra_sched.pipeline.upkeep.decide import NOT_INCREMENTAL, authored, idle_reason, recipe_of
from ondatra_sched.pipeline.upkeep.outcome import Outcome
from ondatra_sched.pipeline.upkeep.publish import Publisher, leave_as_it_is
from ondatra_sched.pipeline.upkeep.rebuild import fill_from, replace_table
from ondatra_sched.pipeline.upkeep.refresh import Refresh
from ondatra_sched.pipeline.upkeep.target import query_target
from ondatra_sched.runs.report import INCREMENTAL, REBUILD, SKIP
from ondatra_sched.warehouse.changes import Change
from ondatra_sched.warehouse.session import Column
from ondatra_sched.warehouse.write_result import WriteResult

if TYPE_CHECKING:
    from ondatra_sched.pipeline.upkeep.update import Run
    from ondatra_sched.sources.python.fetch import Fetched

# A timer is never quite punctual, and `@every: 1h` on an hourly schedule must not miss every other tick.
_SLACK_SHARE = 0.02
_MOST_SLACK_SECONDS = 5


class Keeping:
    def __init__(self, run: "Run", model: Model, forced: str, reset: bool) -> None:
        self._run = run
        self._workspace = run.workspace
        self._model = model
        self._forced = forced
        self._reset = reset
        self._before = run.workspace.store.get(model.key)
        self._is_new = reset or self._before.kind in (UNBUILT, "view") or self._before.damage == DROPPED
        self._state = State() if self._is_new else replace(self._before, damage="", ticks_waited=0)
        self._state.kind, self._state.unique_key = model.kind, list(model.directives.unique_key)
        self._publisher = Publisher(run.workspace, model)

    def from_query(self) -> Outcome:
        workspace, before, state = self._workspace, self._before, self._state
        target = query_target(self._model)
        query = Refresh(self._run, target, self._forced).bring_up_to_date()
        source = workspace.store.get(target.key)
        state.recipe, state.inputs = authored(recipe_of(workspace, target)), {target.key: source.version}
        state.lineage = self._lineage(source)
        cause = self._cause("its SQL changed")
        why = query.reason.partition(NOT_INCREMENTAL)[0]
        if not cause and state.inputs == before.inputs:
            return self._skip(
                query.reason if query.action == SKIP else f"{why}; its query gave the same rows"
            )
        reason = cause or (why if query.action != SKIP else "catching up with its query")
        if not workspace.write:
            return self._foresee(reason)
        change = None if cause else workspace.change_log.since(target.key, before.inputs.get(target.key, ""))
        kept = self._write(reason, lambda: self._keep(target.table, source.held.columns, source.rows, change))
        return replace(kept, notes=[*query.notes, *kept.notes])

    def from_python(self) -> Outcome:
        workspace, model, state = self._workspace, self._model, self._state
        state.recipe, state.inputs = {"sql": digest(model.text)}, {}
        every = model.directives.every_seconds
        wait = every - min(every * _SLACK_SHARE, _MOST_SLACK_SECONDS)
        cause = self._cause("its code changed") or (self._forced if model.kind == "table" else "")
        if not cause and 0 <= workspace.started - state.fetched_at < wait:
            workspace.watch.expire(state.fetched_at + wait)
            return self._skip(idle_reason(model))
        workspace.watch.expire(workspace.started + wait)
        reason = cause or (
            f"{model.directives.every} has passed" if every else "a Python source runs every tick"
        )
        if not workspace.write:
            return self._foresee(reason)
        self._run.begin(model, reason)
        return self._fetch(reason)

    def _lineage(self, source: State) -> str:
        """An edit further up can change the values of held rows, just as one of its own can."""
        recipes, waiting = {}, list(source.inputs)
        while waiting:
            if (key := waiting.pop()) not in recipes:
                state = self._workspace.store.get(key)
                # A model that reads nothing is itself the data, and editing it is how rows come and go.
                recipes[key] = sorted(authored(state.recipe).items()) if state.inputs or state.files else []
                waiting += state.inputs
        return digest(sorted(recipe for recipe in recipes.values() if any(value for _, value in recipe)))

    def _cause(self, edited: str) -> str:
        before, state = self._before, self._state
        if before.damage and not self._reset:
            return f"another client {before.damage} it"
        if self._is_new:
            return self._forced if self._reset else "first build"
        if (state.kind, state.unique_key) != (before.kind, before.unique_key):
            return "its kind or key changed"
        return edited if state.recipe != authored(before.recipe) else ""

    def _fetch(self, reason: str) -> Outcome:
        from ondatra_sched.sources.python.fetch import fetch_rows
        from ondatra_sched.sources.python.memory import frugally

        workspace, model, state = self._workspace, self._model, self._state
        held = None if self._is_new else state.held.columns
        scratch = workspace.layout.state_file("scratch")
        keyed = model.directives.unique_key or model.directives.checks
        grouped = 1 if keyed else 1 / 16 if model.directives.kind == "table" else 0
        with fetch_rows(
            workspace.session, model.path, state.cursor, workspace.environment, scratch, held
        ) as fetched:
            return frugally(
                workspace.session, fetched.size, grouped, lambda: self._take(fetched, state, reason)
            )

    def _take(self, fetched: "Fetched", start: State, reason: str) -> Outcome:
        from ondatra_sched.pipeline.materializations.keys import columns_named, last_of_each_key

        workspace, model = self._workspace, self._model
        state = self._state = replace(start)  # a first try may have changed it
        if (fetched.wrote_state or state.cursor) and model.kind not in ("append", "merge"):
            raise OndatraError(
                f"{model.path} keeps a cursor in `state`, so a fetch gives only some rows, "
                f"and a model of kind {model.kind} would lose the others.",
                "Add `# @kind: append`, or `# @kind: merge` with a `# @unique_key`.",
            )
        if not fetched.columns:
            workspace.watch.expire()
            return Outcome(SKIP, "fetch() has given no rows yet")
        state.cursor, state.fetched_at = fetched.state, workspace.started
        if model.kind in HISTORY_KINDS:
            return self._write(
                reason, lambda: self._keep(fetched.relation, fetched.columns, fetched.size.rows, None)
            )
        key = columns_named(model.directives.unique_key, fetched.columns, f"{model.name}: @unique_key")
        query = (
            f"FROM {last_of_each_key(workspace.session, fetched.relation, key) if key else fetched.relation}"
        )
        fill, wanted = fill_from(workspace.session, query), self._run.has_use_for_change(model.key)
        return self._write(
            reason,
            lambda: replace_table(workspace, model.schema, model.table_name, self._before, fill, wanted),
        )

    def _keep(self, source: str, columns: Sequence[Column], rows: int, change: Change | None) -> WriteResult:
        from ondatra_sched.pipeline.materializations.history import keep_history

        model, before, state = self._model, self._before, self._state
        if self._is_new:
            self._workspace.catalog.drop(model.key)
        state.memory = deepcopy(state.memory)
        batch = Batch(
            name=model.name,
            table=model.table,
            kind=model.kind,
            unique_key=model.directives.unique_key,
            source=source,
            source_columns=columns,
            source_rows=rows,
            change=change,
            held=None if self._is_new else before.held,
            held_kind=None if self._is_new else before.kind,
            held_key=None if self._is_new else before.unique_key,
            edited=not self._is_new
            and (state.recipe, state.lineage) != (authored(before.recipe), before.lineage),
            volatile=model.volatile,
            fetched=model.is_python,
            now=datetime.now(UTC),
            memory=state.memory,
        )
        return keep_history(self._workspace.session, batch)

    def _write(self, reason: str, work: Callable[[], WriteResult]) -> Outcome:
        workspace, model, before, state = self._workspace, self._model, self._before, self._state
        self._run.begin(model, reason)
        workspace.catalog.make_schema(model.schema)
        with workspace.session.without_statistics(), workspace.store.saving(model.key, state):
            written = work()
            if self._is_new:
                written.change = None
            state.hold(written)
            self._publisher.publish(state, before, written.change)
        self._run.committed(model.key, model.table, before, written)
        self._publisher.watch_exports()
        if self._action() == REBUILD:
            return Outcome(REBUILD, reason, state.rows, before.rows, written.notes)
        return Outcome(INCREMENTAL, reason, written.inserted, written.deleted, written.notes)

    def _action(self) -> str:
        return REBUILD if self._is_new or self._model.kind == "table" else INCREMENTAL

    def _skip(self, reason: str) -> Outcome:
        outcome = leave_as_it_is(self._workspace, self._model.key, self._state, self._publisher, reason)
        self._publisher.watch_exports()
        return outcome

    def _foresee(self, reason: str) -> Outcome:
        self._workspace.store.save(
            self._model.key, replace(self._state, version=digest(self._workspace.started))
        )
        return Outcome(self._action(), reason)
