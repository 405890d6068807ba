"""Turns a model, its stored state and its inputs' versions into plans. It writes nothing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.incremental import engine
from ondatra_sched.pipeline.inputs import Inputs, tables_of
from ondatra_sched.pipeline.lineage import lineage_of
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.reasons import Cause, Reason, listed
from ondatra_sched.pipeline.recipe import authored, difference, recipe_of
from ondatra_sched.pipeline.state.store import DROPPED, FOREIGN, OUTDATED, UNBUILT, State
from ondatra_sched.pipeline.targets import COPY_PREFIX, Target, copy_target, fed_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.runs.report import INCREMENTAL, REBUILD, SKIP
from ondatra_sched.sources.registry import class_of
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import Fetch, Need
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA

# A copy of larger files would cost a first build more than it saves.
LARGEST_COPY_BYTES = 64 * 1024 * 1024


class Planner:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._reasons: dict[str, Reason] = {}  # of the engine's own tables that have had work

    def targets(self, model: Model) -> list[Target]:
        """Return what has to be brought up to date for a model, in order. Its own table comes last."""
        if model.is_python:
            return [fed_target(model)]
        query = query_target(model)
        query.copies = {scan: copy_target(scan, model) for scan in query.scans if self._copies(query, scan)}
        return [*query.copies.values(), query, *([fed_target(model)] if model.kind in HISTORY_KINDS else [])]

    def fetches(self, model: Model, is_early: bool) -> list[Fetch]:
        """Return the fetches that have to run before the model can be planned.

        If it `is_early`, it is only those of other databases, whose rows no model of ours makes.
        """
        waiting = []
        for target in outside_targets(model):
            if is_early and not any(class_of(scan).must_be_copied for scan in target.scans):
                continue
            before, _, cause = self._states(target)
            with Inputs(self._workspace, target, before, bool(cause)) as inputs:
                waiting += [fetch for fetch in inputs.fetches if not fetch.is_done]
        return waiting

    @contextmanager
    def plan(self, target: Target) -> Iterator[Plan]:
        """The plan's sources stay open to the end of the block."""
        before, after, cause = self._states(target)
        with Inputs(self._workspace, target, before, bool(cause)) as inputs:
            for fetch in inputs.fetches:
                if fetch.error:
                    raise fetch.error
            after.inputs = inputs.versions()
            plan = self._decide(
                Plan(target, REBUILD, cause or idle_reason(target.model), inputs, before, after), cause
            )
            if plan.action != SKIP and not target.is_published:
                self._reasons[target.key] = plan.reason
            yield plan

    def has_use_for_change(self, key: str) -> bool:
        """Tell whether a dependant could apply what a rebuild changed. Finding that out takes time."""
        workspace = self._workspace
        is_pushed = key in workspace.graph.models and bool(workspace.graph.models[key].directives.pushes)
        readers = (
            model.kind in HISTORY_KINDS or engine.could_use_change(workspace, query_target(model))
            for model in self._readers.get(key, ())
        )
        return not workspace.is_full and (is_pushed or any(readers))

    def protect(self, model: Model) -> None:
        """Refuse to discard rows that cannot be made again."""
        if model.key in self._workspace.reset:
            return
        state = self._workspace.store.get(model.key)
        afresh = f"To start it afresh, run `ondatrasql run --reset {model.name}`."
        entry = self._workspace.catalog.entries.get(model.key)
        if state.kind in (UNBUILT, FOREIGN) and entry:
            if model.key in self._workspace.adopted:
                return
            raise OndatraError(
                f"{model.name} is already in the warehouse, and ondatrasql did not build it.",
                f"To take it over, run `ondatrasql run --adopt {model.name}`. {afresh}",
            )
        if state.kind not in HISTORY_KINDS:
            return
        restore = "Restore the table from a backup."
        if state.has_cursor:
            restore = (
                "Restore the whole warehouse file, which holds both the rows and the cursor; or, with the "
                f"table, its row of {ENGINE_SCHEMA}.state, whose key is '{model.key}'."
            )
        if state.damage == DROPPED:
            raise OndatraError(
                f"{model.name} held history, and another client dropped it.", f"{restore} {afresh}"
            )
        if state.damage == OUTDATED:
            raise OndatraError(
                f"{model.name} was restored, but its cursor is newer than its rows, "
                "so the rows between would never be fetched.",
                f"{restore} {afresh}",
            )
        if model.kind not in HISTORY_KINDS:
            raise OndatraError(
                f"{model.name} holds history ({state.kind}), which a {model.kind} would discard.",
                f"Put `@kind: {state.kind}` back. {afresh}",
            )

    def _copies(self, query: Target, scan: Scan) -> bool:
        info, source_class = query.info, class_of(scan)
        if source_class.must_be_copied:
            return True
        if (
            info.sees_order
            or info.sees_position
            or query.keeps_order
            or (info.row_wise and not query.is_view)
        ):
            return False
        if any(read.scan == scan and not read.place for read in info.reads):
            return False
        if query.is_view and scan.function != "read_parquet":
            return True  # or every query on the view would parse the text again
        with closing(source_class(scan, self._workspace.context, Need())) as source:
            return source.size <= LARGEST_COPY_BYTES

    def _states(self, target: Target) -> tuple[State, State, Reason | None]:
        """Return the state to go on from, the next one, and any reason to write whatever the inputs say."""
        workspace, model = self._workspace, target.model
        before, is_reset = workspace.store.get(target.key), model.key in self._workspace.reset
        if target.is_fed and (is_reset or before.kind in (UNBUILT, "view") or before.damage == DROPPED):
            damage, before = before.damage, State()
            cause = Reason(Cause.DAMAGED, damage) if damage else Reason(Cause.FIRST_BUILD)
            cause = Reason(Cause.FORCED, "--reset") if is_reset else cause
            return before, self._next_state(target, before), cause
        after = self._next_state(target, before)
        if before.kind == UNBUILT:
            return before, after, Reason(Cause.FIRST_BUILD)
        if before.kind == FOREIGN and not is_reset:
            return before, after, Reason(Cause.FORCED, "--adopt")
        if is_reset or (self._workspace.is_full and not target.keeps_history):
            return (
                replace(before, sources={}),
                after,
                Reason(Cause.FORCED, "--reset" if is_reset else "--full"),
            )
        return before, after, why_write(target, before, after)

    def _next_state(self, target: Target, before: State) -> State:
        workspace = self._workspace
        after = replace(
            before, kind=target.kind, recipe=recipe_of(workspace, target), damage="", ticks_waited=0
        )
        if target.is_fed:
            after.unique_key = list(target.model.directives.unique_key)
            after.lineage = "" if target.model.is_python else lineage_of(workspace.store, target.tables)
        if target.is_view:
            states = map(workspace.store.get, tables_of(workspace, target))
            after.recipe["columns"] = digest([state.columns for state in states])
        return after

    def _decide(self, plan: Plan, cause: Reason | None) -> Plan:
        target, inputs = plan.target, plan.inputs
        in_place = INCREMENTAL if target.keeps_history and plan.before.kind else REBUILD
        if cause:
            return replace(plan, action=in_place)
        changes: dict[object, str] = {scan: source.change() for scan, source in inputs.scans.items()}
        changes |= {key: self._told(key, table.change()) for key, table in inputs.tables.items()}
        if target.model.is_python:
            changes[target.key] = inputs.feeder.change()
        changed = frozenset(name for name, change in changes.items() if change)
        subject = listed([change for change in changes.values() if change])
        if not changed:
            if plan.after.inputs.keys() != plan.before.inputs.keys():
                return replace(plan, action=in_place, reason=Reason(Cause.OTHER_INPUTS))
            query = self._reasons.get(target.tables[0]) if target.is_fed and target.tables else None
            reason = Reason(Cause.SAME_RESULT, query.headline) if query else plan.reason
            return replace(plan, action=SKIP, reason=reason)
        plan = replace(plan, reason=Reason(Cause.INPUTS, subject), changed=changed)
        if target.is_view:
            tables = {key for key, table in inputs.tables.items() if table.state.kind != "view"}
            passes = Reason(Cause.PASSES_THROUGH, subject)
            return replace(plan, action=SKIP, reason=passes) if changed <= tables else plan
        if target.is_fed:
            return replace(plan, action=in_place)
        # A real run finds this out by trying.
        fallback = engine.why_not(self._workspace, target) if self._workspace.is_dry else None
        fallback = fallback or engine.known_refusal(plan)
        return plan.as_rebuild(fallback) if fallback else replace(plan, action=INCREMENTAL)

    def _told(self, key: str, change: str) -> str:
        """The engine's own tables are not named: what changed them is."""
        if not (change and key.startswith(f"{ENGINE_SCHEMA}.")):
            return change
        if key in self._reasons:
            return self._reasons[key].headline
        return "its source changed" if key.startswith(COPY_PREFIX) else "catching up with its query"

    @cached_property
    def _readers(self) -> dict[str, list[Model]]:
        readers: dict[str, list[Model]] = {}
        for model in self._workspace.graph.models.values():
            if model.kind != "view" and not model.error:
                for holder in {model.key, query_target(model).key}:
                    for key in self._workspace.store.get(holder).inputs:
                        readers.setdefault(key, []).append(model)
        return readers


def why_write(target: Target, before: State, after: State) -> Reason | None:
    """Return why a table that has been built must be written, whether or not its inputs changed."""
    if before.damage:
        return Reason(Cause.DAMAGED if target.is_fed else Cause.RESTORED, before.damage)
    if not target.is_fed:
        return difference(before.recipe, after.recipe) or (
            Reason(Cause.VOLATILE, target.always) if target.always else None
        )
    if (after.kind, after.unique_key) != (before.kind, before.unique_key):
        return Reason(Cause.KIND_OR_KEY)
    if authored(after.recipe) != authored(before.recipe):
        return Reason(Cause.CODE if target.model.is_python else Cause.SQL)
    return Reason(Cause.ENGINE) if after.recipe.get("engine") != before.recipe.get("engine") else None


def outside_targets(model: Model) -> list[Target]:
    """Return the model's targets whose sources may have to be fetched."""
    if model.is_python:
        return [fed_target(model)]
    scans = dict.fromkeys(read.scan for read in model.info.reads)
    return [copy_target(scan, model) for scan in scans if class_of(scan).is_outside]


def idle_reason(model: Model) -> Reason:
    if model.is_python and model.directives.every:
        return Reason(Cause.NOT_DUE, model.directives.every)
    return Reason(Cause.SOURCE_UNCHANGED if model.info.reads and not model.tables else Cause.UNCHANGED)
