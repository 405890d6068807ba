"""Carries out a plan: build, check, commit. No other code writes a model."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from operator import attrgetter

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.analysis.binding import confirm
from ondatra_sched.pipeline.checks.gate import Gate
from ondatra_sched.pipeline.feeds import RacingFeed, apply_change, feeds_for
from ondatra_sched.pipeline.incremental import engine
from ondatra_sched.pipeline.lineage import is_edited
from ondatra_sched.pipeline.materializations.write import Feed, Write, materialization
from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.reasons import Cause
from ondatra_sched.pipeline.seeding import is_seeded
from ondatra_sched.pipeline.state.store import FOREIGN, UNBUILT, Access, State
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.runs.report import INCREMENTAL, REBUILD, SKIP
from ondatra_sched.warehouse.aside import LIVE
from ondatra_sched.warehouse.catalog import Entry
from ondatra_sched.warehouse.changes import NotIncremental, TooCostly, TooLarge
from ondatra_sched.warehouse.write_result import WriteResult

# After a large change of its inputs a table seldom differs little: above these rows, do not look.
_LARGEST_HOPELESS_SEARCH = 1_000_000


@dataclass
class Execution:
    plan: Plan  # as it was carried out
    due_at: float  # when the target has work again, even if nothing that is watched changes
    written: WriteResult | None = None
    was_checked: bool = False  # though it was skipped


class Executor:
    def __init__(self, workspace: Workspace, plan: Plan, has_use_for_change: Callable[[str], bool]) -> None:
        self._workspace = workspace
        self._plan = plan
        self._target = plan.target
        self._has_use_for_change = has_use_for_change
        self._description = plan.target.model.directives.description * plan.target.is_published
        self._gate = Gate(workspace, plan.target)

    def execute(self) -> Execution:
        if self._plan.action == SKIP:
            return self._execution(was_checked=self._skip())
        if self._workspace.is_dry:
            self._foresee()
            return self._execution()
        return self._execution(self._write())

    def _execution(self, written: WriteResult | None = None, was_checked: bool = False) -> Execution:
        due_at = 0 if self._target.always else min(self._plan.inputs.due_at, self._gate.due_at)
        return Execution(self._plan, due_at, written, was_checked)

    def _skip(self) -> bool:
        """Leave the rows as they are, but run any check that is new. Return whether there was one."""
        workspace, plan, key = self._workspace, self._plan, self._target.key
        state = replace(plan.after, sources=self._remembered())
        self._date(state)
        is_due = self._gate.is_due(state)
        if (is_due or state.description != self._description) and not workspace.is_dry:
            with workspace.store.saving(key, state):
                self._comment(state)
                self._gate.check(state, plan.before, None)
        elif state != plan.before:
            workspace.store.save(key, state)
        return is_due

    def _foresee(self) -> None:
        """Bind the query, by making an empty table of it in memory, if its inputs' columns are known."""
        workspace, target, inputs = self._workspace, self._target, self._plan.inputs
        awaited = workspace.unbound | workspace.foreseen.intersection(target.model.export_needs)
        workspace.foreseen.add(target.key)
        if target.is_fed:
            has_same_columns = self._plan.reason.cause is Cause.INPUTS
            return None if has_same_columns else workspace.unbound.add(target.key)
        if (
            not (awaited.isdisjoint(target.model.needs) and workspace.unbound.isdisjoint(inputs.tables))
            or any(source.is_outside for source in inputs.scans.values())
            or self._mentions("pivot")  # whose columns come from the rows
            or self._mentions("rowid")  # which a view of the live table lacks
            or is_seeded(target.info, workspace.config.skipped)
        ):
            return workspace.unbound.add(target.key)
        workspace.step_aside_if_dry()
        workspace.prepare_macros(target.info)
        workspace.catalog.make_schema(target.schema)
        workspace.catalog.drop(target.key)
        workspace.catalog.entries.pop(target.key, None)
        run = workspace.session.run
        inputs.attempt(lambda: run(f"CREATE TABLE {target.table} AS FROM ({inputs.query()}) LIMIT 0"))
        workspace.catalog.entries[target.key] = Entry(target.table, False, "", (target.schema, target.name))
        return None

    def _mentions(self, word: str) -> bool:
        return word in (self._target.info.text or self._target.text).lower()

    def _write(self) -> WriteResult:
        workspace, target = self._workspace, self._target
        if target.is_view and workspace.environment.secrets.are_in(target.info.text):
            raise OndatraError(
                "a view would store, in the warehouse, a value that a macro has from the environment.",
                "Make it a `table` model.",
            )
        workspace.prepare_macros(target.info)
        workspace.catalog.make_schema(target.schema)
        if is_aside := workspace.access is Access.ASIDE:
            workspace.catalog.take_over(target.key, with_rows=target.keeps_history)
            for key in target.tables if self._mentions("rowid") else ():
                workspace.catalog.take_over(key, with_rows=True)
            if not target.is_fed:
                self._plan = self._plan.as_rebuild(None)
        if (plan := self._plan).action == INCREMENTAL and not target.is_fed:
            if engine.is_race_due(plan):
                self._plan = plan.as_rebuild(TooCostly(engine.QUICKER))
                with suppress(NotIncremental), engine.falling_back(workspace):
                    return self._materialize(RacingFeed(workspace, plan))
                self._plan = plan
            try:
                with engine.falling_back(workspace):
                    return self._commit(lambda _: apply_change(workspace, self._plan))
            except NotIncremental as fallback:
                self._plan = plan.as_rebuild(fallback)
        if self._may_read_more():
            inputs = self._plan.inputs
            for database in [workspace.catalog.database, *[LIVE] * is_aside]:
                confirm(workspace.session, inputs.query(), database, inputs.tables)
        *short_cuts, plain = feeds_for(workspace, self._plan)
        for feed in short_cuts if target.info.row_wise or not is_aside else ():
            with suppress(NotIncremental), engine.falling_back(workspace):
                return self._materialize(feed)
        return self._materialize(plain)

    def _may_read_more(self) -> bool:
        """Tell whether a new query could read a table that its text does not show."""
        target, info = self._target, self._target.info
        if target.kind != "table" or target.is_fed or target.scans or self._plan.reason.cause is Cause.INPUTS:
            return False
        has_view = any(table.state.kind == "view" for table in self._plan.inputs.tables.values())
        return bool(has_view or info.uses or target.always or any(len(path) < 2 for path in info.tables))

    def _materialize(self, feed: Feed) -> WriteResult:
        workspace, plan, target, before = self._workspace, self._plan, self._target, self._plan.before
        is_hopeless = isinstance(plan.reason.fallback, TooLarge) and before.rows > _LARGEST_HOPELESS_SEARCH
        is_compared = target.kind == "table" and bool(before.version) and not is_hopeless
        is_compared &= workspace.access is Access.WRITE
        job = Write(workspace.session, workspace.catalog, target, before, plan.after, feed)
        job.is_edited = (
            target.keeps_history and before.kind not in (UNBUILT, FOREIGN) and is_edited(before, plan.after)
        )
        job.wants_change = is_compared and self._has_use_for_change(target.key)
        return self._commit(lambda state: materialization(target.kind)(replace(job, state=state)))

    def _commit(self, write: Callable[[State], WriteResult]) -> WriteResult:
        """Write the rows, check them and save the state, in one transaction."""
        workspace, plan, target = self._workspace, self._plan, self._target
        version = workspace.store.get(target.key).version

        def transaction() -> WriteResult:
            state = replace(plan.after)
            with workspace.store.saving(target.key, state):
                written = write(state)
                plan.inputs.confirm()
                state.sources = self._remembered()
                state.hold(written, self._order())
                self._date(state)
                self._comment(state, is_new=plan.action == REBUILD)
                if workspace.access is not Access.ASIDE:
                    self._gate.check(state, plan.before, written.change)
            return written

        has_changes = plan.action == INCREMENTAL or target.is_fed
        with workspace.session.without_statistics() if has_changes else nullcontext():
            written = plan.inputs.attempt(transaction)
        workspace.catalog.entries[target.key] = Entry(
            target.table, target.is_view, "", (target.schema, target.name)
        )
        workspace.written.add(target.key)
        if workspace.store.get(target.key).version != version:
            workspace.change_log.record(target.key, version, written.change)
        if workspace.access is Access.ASIDE:  # so that rows which fail a check can be looked at
            self._gate.check(workspace.store.get(target.key), plan.before, None)
        return written

    def _comment(self, state: State, is_new: bool = False) -> None:
        """A new table gets the comments of the one that it replaces."""
        described = {"": self._description} if self._description != state.description else {}
        comments = state.comments | described
        self._workspace.catalog.comment(
            self._target.table, self._target.is_view, comments if is_new else described, state.columns
        )
        state.comments, state.description = (
            {name: text for name, text in comments.items() if text},
            self._description,
        )

    def _date(self, state: State) -> None:
        before = self._plan.before
        rows = attrgetter("content") if self._target.is_view else attrgetter("columns", "rows", "digest")
        if rows(state) != rows(before) or not state.changed_at:
            state.changed_at = self._workspace.started

    def _remembered(self) -> dict[str, object]:
        """A table with history keeps its cursor while a query feeds it, in case its script comes back."""
        kept = self._plan.before.sources if self._target.keeps_history else {}
        return kept | self._plan.inputs.remembered()

    def _order(self) -> object:
        """Return what stands for the order of the rows, or for a view's rows, in the target's version."""
        target, inputs = self._target, self._plan.inputs
        if not (target.is_view or target.keeps_order):
            return None
        tables = [table.state for table in inputs.tables.values()]
        versions = [state.version for state in tables if state.kind == "view" or target.keeps_order]
        nonce = self._workspace.started if target.always and target.is_view else None
        own = (self._plan.after.recipe, [source.signature() for source in inputs.sources.values()], nonce)
        return own, [] if target.info.is_sorted and not target.is_view else versions
