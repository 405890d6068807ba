"""Brings one target up to date: skips it, applies a change, or rebuilds it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.analysis.splicing import row_wise_query
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.upkeep.decide import NOT_INCREMENTAL, idle_reason, listed, recipe_of, why_rebuild
from ondatra_sched.pipeline.upkeep.outcome import Outcome
from ondatra_sched.pipeline.upkeep.publish import Publisher, leave_as_it_is
from ondatra_sched.pipeline.upkeep.reading import Reading
from ondatra_sched.pipeline.upkeep.rebuild import fill_from, replace_table
from ondatra_sched.pipeline.upkeep.target import Target, copy_target
from ondatra_sched.runs.report import INCREMENTAL, REBUILD
from ondatra_sched.sources.files.listing import Listing, list_files
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.quoting import literal
from ondatra_sched.warehouse.changes import Change, NotIncremental, TooLarge
from ondatra_sched.warehouse.fingerprint import EMPTY, fingerprint
from ondatra_sched.warehouse.session import QueryError
from ondatra_sched.warehouse.write_result import WriteResult

if TYPE_CHECKING:
    from ondatra_sched.pipeline.upkeep.update import Run

# A copy of larger files would cost a first build more than it saves.
LARGEST_COPY_BYTES = 64 * 1024 * 1024
# After a large change of its inputs a table seldom differs little: above these rows, do not look.
_LARGEST_HOPELESS_SEARCH = 1_000_000
_UNKNOWN_NAME = re.compile("Referenced|Cannot extract field")


class Refresh:
    def __init__(self, run: "Run", target: Target, forced: str) -> None:
        self._run = run
        self._workspace = run.workspace
        self._session = run.workspace.session
        self._target = target
        self._forced = forced
        self._before = run.workspace.store.get(target.key)
        self._copies: dict[Scan, Target] = {}
        self._publisher = Publisher(run.workspace, target.model) if target.is_published else None
        self._scans = list({read.scan: None for read in target.info.reads})

    def bring_up_to_date(self) -> Outcome:
        listings = self._copy_small_files()
        self._inputs = self._input_versions()
        self._recipe = recipe_of(self._workspace, self._target)
        if self._target.is_view:
            self._recipe["columns"] = digest([self._workspace.store.get(key).columns for key in self._inputs])
        if self._target.always:
            self._workspace.watch.expire()
        with Reading(self._workspace, listings, {} if self._forced else self._before.files) as self._reading:
            outcome = self._decide()
        if self._publisher:
            self._publisher.watch_exports()
        return outcome

    def _copy_small_files(self) -> dict[Scan, Listing]:
        """Returns the files that the query reads where they lie."""
        info = self._target.info
        listings = {scan: list_files(scan, self._workspace.watch) for scan in self._scans}
        needs_order = info.sees_order or info.sees_position or self._target.keeps_order
        if needs_order or (info.row_wise and not self._target.is_view):
            return listings
        hidden = {read.scan for read in info.reads if not read.place or read.scan.wants_filename}
        for scan in self._scans:
            is_small = sum(taken[0] for _, taken in listings[scan]) <= LARGEST_COPY_BYTES
            # Every query on a view would parse its text files again.
            if scan not in hidden and (
                is_small or (self._target.is_view and scan.function != "read_parquet")
            ):
                self._copies[scan] = copy_target(scan, self._target.model)
                self._run.refresh_copy(self._copies[scan], self._forced)
                del listings[scan]
        return listings

    def _input_versions(self) -> dict[str, str]:
        versions = {}
        for key in [*self._target.tables, *(copy.key for copy in self._copies.values())]:
            state = self._workspace.state_of(key)
            versions[key] = state.version
            if state.kind == "view":
                versions |= state.inputs
        return versions

    def _decide(self) -> Outcome:
        target, before = self._target, self._before
        cause = why_rebuild(before, self._recipe, self._forced, target.always)
        changed = [key for key, version in self._inputs.items() if before.inputs.get(key) != version]
        files = {} if cause else self._reading.changes()
        reason = cause or listed([*files.values(), *map(self._run.why_changed, changed)])
        if not reason and self._inputs.keys() != before.inputs.keys():
            cause = reason = "it reads other tables now"
        if not reason:
            return self._skip(idle_reason(target.model))
        if target.is_view and not cause and not files and not any(map(self._is_view, changed)):
            return self._skip(f"a view; {reason}")
        if not self._workspace.write:
            return self._foresee(cause, reason)
        self._run.begin(target.model, reason)
        self._workspace.prepare_macros(target.info)
        self._workspace.catalog.make_schema(target.schema)
        if target.is_view:
            return self._write(REBUILD, reason, self._create_view)
        if not cause:
            try:
                with self._session.without_statistics():
                    return self._write(INCREMENTAL, reason, lambda: self._apply_change(changed, list(files)))
            except NotIncremental as refusal:
                reason = f"{reason}{NOT_INCREMENTAL}{refusal}"
                if isinstance(refusal, TooLarge) and before.rows > _LARGEST_HOPELESS_SEARCH:
                    return self._rebuild(reason, may_differ_little=False)
            except QueryError as error:
                # If the query itself is at fault, the rebuild says so with the right line.
                is_unbound = error.kind == "BinderException" and _UNKNOWN_NAME.search(error.message)
                why = "a correlated subquery" if is_unbound else error.message.splitlines()[0]
                reason = f"{reason}{NOT_INCREMENTAL}{why}"
            except (LookupError, RecursionError):
                reason = f"{reason}{NOT_INCREMENTAL}its parse tree has a form that is not known"
        return self._rebuild(reason)

    def _is_view(self, key: str) -> bool:
        return self._workspace.store.get(key).kind == "view"

    def _skip(self, reason: str) -> Outcome:
        state = replace(self._before, inputs=self._inputs, ticks_waited=0)
        if self._reading.was_opened:
            state.files = self._reading.remembered()
        return leave_as_it_is(self._workspace, self._target.key, state, self._publisher, reason)

    def _foresee(self, cause: str, reason: str) -> Outcome:
        """A dry run takes it that the rows change."""
        foreseen = replace(self._before, kind=self._kind(), version=digest(reason, self._workspace.started))
        self._workspace.store.save(self._target.key, foreseen)
        refusal = "" if cause or self._target.is_view else self._run.why_not_incremental(self._target)
        if cause or refusal or self._target.is_view:
            return Outcome(REBUILD, f"{reason}{NOT_INCREMENTAL}{refusal}" if refusal else reason)
        return Outcome(INCREMENTAL, reason)

    def _kind(self) -> str:
        return "view" if self._target.is_view else "table"

    def _write(
        self, action: str, reason: str, work: Callable[[], WriteResult], by_file: bool = False
    ) -> Outcome:
        target, before, workspace = self._target, self._before, self._workspace

        def transaction() -> WriteResult:
            state = replace(before, kind=self._kind(), recipe=self._recipe, inputs=self._inputs)
            state.damage, state.ticks_waited, state.memory, state.cursor = "", 0, {}, {}
            state.by_file = by_file or (action == INCREMENTAL and before.by_file)
            with workspace.store.saving(target.key, state):
                written = work()
                self._reading.confirm()
                state.files = self._reading.remembered()
                self._hold(state, written)
                if self._publisher:
                    self._publisher.publish(state, before, written.change)
            self._run.committed(target.key, target.table, before, written)
            return written

        written = self._reading.attempt(target.info, transaction)
        if action == INCREMENTAL:
            return Outcome(action, reason, written.inserted, written.deleted, written.notes)
        return Outcome(action, reason, written.fingerprint.rows, before.rows, written.notes)

    def _hold(self, state: State, written: WriteResult) -> None:
        target = self._target
        if not (target.is_view or target.keeps_order):
            return state.hold(written)
        views = [version for key, version in self._inputs.items() if self._is_view(key) or target.keeps_order]
        nonce = self._workspace.started if target.always and target.is_view else None
        order = (self._recipe, self._reading.signatures(), nonce)
        state.hold(written, (order, [] if target.info.is_sorted and not target.is_view else views))
        if target.is_view:
            where = (
                f"schema_name = {literal(target.schema)} COLLATE nocase "
                f"AND view_name = {literal(target.name)}"
            )
            ddl = self._session.value(
                f"SELECT sql FROM duckdb_views() WHERE {where} AND database_name = current_database()"
            )
            state.memory = {"ddl": digest(ddl)}
        return None

    def _create_view(self) -> WriteResult:
        target = self._target
        if self._workspace.environment.redact(target.info.text) != target.info.text:
            raise OndatraError(
                "a view would store, in the warehouse, a value that a macro has from the environment.",
                "Make it a `table` model.",
            )
        self._workspace.catalog.drop(target.key)
        self._session.run(f"CREATE VIEW {target.table} AS {self._query()}")
        if self._reading.has_scratch_files:
            raise OndatraError(
                "a view cannot read these files: they have to be mended, or cut at a line, as they are read.",
                "Read them in a `table` model.",
            )
        columns = self._session.columns(target.table)
        if len(self._copies) < len(self._scans):
            fingerprint(self._session, target.table, columns)  # a misread shows only when the files are read
        return WriteResult(columns, EMPTY, 0, 0)

    def _rebuild(self, reason: str, may_differ_little: bool = True) -> Outcome:
        target = self._target
        wants_change = (
            may_differ_little and bool(self._before.version) and self._run.has_use_for_change(target.key)
        )

        def write(fill: Callable[[str], WriteResult], by_file: bool) -> Outcome:
            return self._write(
                REBUILD,
                reason,
                lambda: replace_table(
                    self._workspace, target.schema, target.name, self._before, fill, wants_change
                ),
                by_file,
            )

        if target.info.row_wise:
            from ondatra_sched.sources.files.load import load_all

            files = self._reading.files(self._scans[0])
            query = row_wise_query(self._session, target.text, target.info, lambda: files.adds_filename)
            try:
                return write(lambda table: load_all(self._session, table, files, query), True)
            except QueryError:
                pass  # the query as the user wrote it fails too, and then with the right line
        if self._may_need_stages():
            with suppress(QueryError, LookupError, RecursionError):  # likewise
                return write(self._fill_by_stages, False)
        return write(lambda table: fill_from(self._session, self._query())(table), False)

    def _query(self) -> str:
        return self._reading.query(self._target, self._copies)

    def _fill_by_stages(self, table: str) -> WriteResult:
        from ondatra_sched.pipeline.upkeep.staging import fill_by_stages

        return fill_by_stages(self._workspace, self._target, self._reading, self._query(), table)

    def _may_need_stages(self) -> bool:
        models = self._workspace.graph.models
        views = [models[key] for key in self._inputs if key in models and self._is_view(key)]
        return self._target.info.is_keyed or any(view.info.is_keyed for view in views)

    def _apply_change(self, changed: list[str], scans: list[Scan]) -> WriteResult:
        if self._target.info.row_wise:
            return self._before.held.after(self._load_change())
        from ondatra_sched.pipeline.upkeep.maintenance import maintain_target

        return maintain_target(self._workspace, self._target, self._before, self._reading, changed, scans)

    def _load_change(self) -> Change:
        from ondatra_sched.sources.files.load import load_change

        target, before = self._target, self._before
        if not before.by_file:
            raise NotIncremental("it is not known which rows came from which file")
        files = self._reading.files(self._scans[0])
        if target.keeps_order and not files.grew_at_end:
            raise NotIncremental("a dependant relies on the order of its rows")
        query = row_wise_query(self._session, target.text, target.info, lambda: files.adds_filename)
        change = load_change(self._session, target.table, before.held.columns, before.rows, files, query)
        return replace(change, is_at_end=target.keeps_order)
