"""One model's turn: its targets are planned and executed, its outputs delivered, and the result told."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.executor import Execution, Executor
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.outputs.delivery import deliver
from ondatra_sched.pipeline.planner import Planner
from ondatra_sched.pipeline.renames import follow_rename, former_key
from ondatra_sched.pipeline.state.drift import follow
from ondatra_sched.pipeline.state.store import FOREIGN, UNBUILT, Access
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.runs.report import BLOCKED, FAILED, INCREMENTAL, REBUILD, SKIP, ModelResult
from ondatra_sched.sources.source import Fetch, NotReady, StillWriting
from ondatra_sched.warehouse.session import QueryError

MOST_TICKS_WAITED = 3


@dataclass
class Outcome:
    result: ModelResult
    due_at: float = 0  # until then a tick may skip it, if nothing that is watched changes
    blame: str = ""  # the model whose failure has left this one's table behind


@dataclass
class Progress:
    """How far a run has come, by the keys of models and of targets. Several models may share a copy."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    executed: dict[str, Execution | Exception] = field(default_factory=dict)
    moves: dict[str, list[str]] = field(default_factory=dict)  # what to say of a table that was renamed
    adopted: set[str] = field(default_factory=set)  # the models whose own table `--adopt` took over


class Updater:
    def __init__(self, workspace: Workspace, planner: Planner, progress: Progress) -> None:
        self._workspace = workspace
        self._planner = planner
        self._outcomes = progress.outcomes
        self._executed = progress.executed
        self._moves = progress.moves
        self._adopted = progress.adopted
        self._notes: list[str] = []
        self._has_begun = False

    def take_over(self, model: Model) -> None:
        """Give the model the table that it had under a former name, or that it is to adopt."""
        workspace = self._workspace
        if model.key in workspace.adopted and model.key in workspace.catalog.entries:
            is_foreign = workspace.store.get(model.key).kind in (UNBUILT, FOREIGN)
            if is_foreign or former_key(workspace, model):
                self._adopted.add(model.key)
        try:
            self._moves.setdefault(model.key, []).extend(
                [] if model.error else follow_rename(workspace, model)
            )
            entry, state = workspace.catalog.entries.get(model.key), workspace.store.get(model.key)
            if (
                model.key in workspace.adopted
                and entry
                and not entry.is_view
                and state.kind in (UNBUILT, FOREIGN)
            ):
                follow(workspace.session, workspace.catalog, workspace.store, model.key)
        except QueryError:
            raise  # the states in memory may be ahead of the warehouse, so the run ends
        except OndatraError as error:
            model.error = error

    def fetches(self, model: Model, is_early: bool = False) -> list[Fetch]:
        """Return what the model waits for. If it cannot run, its turn will say why."""
        with suppress(OndatraError, OSError, NotReady):
            if not (model.error or self._blame(model)):
                self._planner.protect(model)
                return self._planner.fetches(model, is_early)
        return []

    def update(self, model: Model) -> Outcome:
        workspace, started = self._workspace, time.perf_counter()
        self._notes, self._has_begun = list(self._moves.get(model.key, ())), False
        try:
            outcome = self._update(model)
        except StillWriting as waiting:
            outcome = self._wait(model, str(waiting))
        except NotReady as waiting:
            outcome = Outcome(ModelResult(model.name, SKIP, str(waiting)))
            if model.directives.fresh and not (state := workspace.store.get(model.key)).changed_at:
                # Rows that never come are late too.
                workspace.store.save(model.key, replace(state, changed_at=workspace.started))
        except (OndatraError, OSError) as error:
            reason = "\n".join([_located(model, error), *self._notes])  # the notes may name the cause
            outcome = Outcome(ModelResult(model.name, FAILED, reason), blame=model.name)
        result = outcome.result
        if self._has_begun or result.action != SKIP:
            workspace.session.drop_scratch(keep=workspace.change_log.relations)
        state = workspace.store.get(model.key)
        if not outcome.blame:
            result.warnings = (*self._notes, *state.warnings)
        if model.directives.fresh or any(check.alerts for check in model.directives.checks):
            from ondatra_sched.pipeline.freshness import signals_of

            result.set_signals(signals_of(workspace.session, model, state), time.time())
            workspace.watch.signals[model.name] = result.signals
        result.ms = round((time.perf_counter() - started) * 1000)
        self._outcomes[model.key] = outcome
        return outcome

    def _update(self, model: Model) -> Outcome:
        workspace = self._workspace
        if model.error:
            raise model.error
        if blame := self._blame(model):
            return Outcome(ModelResult(model.name, BLOCKED, f"{blame} failed"), blame=blame)
        self._require_inputs(model)
        self._planner.protect(model)
        for key in (*model.tables, *model.check_tables):
            workspace.follow(key)
        executions = [self._execute(target) for target in self._planner.targets(model)]
        result = _result(workspace, executions[-1])
        if model.key in self._adopted:  # that is no leave to replace the rows of a table that it pushes to
            workspace.adopted.discard(model.key)
        delivered, errors = ([], []) if workspace.access is Access.ASIDE else deliver(workspace, model)
        if errors:
            result.action = FAILED
            result.reason = "\n".join(_located(model, error) for error in errors)
            return Outcome(result)
        if delivered and result.action == SKIP:
            result.reason += f"; {delivered[0]}"
        return Outcome(result, min(execution.due_at for execution in executions))

    def _execute(self, target: Target) -> Execution:
        if target.key not in self._executed:
            try:
                with self._planner.plan(target) as plan:
                    if plan.action != SKIP and not self._workspace.is_dry:
                        self._begin(target.model, str(plan.reason))
                    execution = Executor(self._workspace, plan, self._planner.has_use_for_change).execute()
                self._executed[target.key] = execution
                self._notes += execution.written.notes if execution.written else []
            except (OndatraError, NotReady) as error:
                self._executed[target.key] = error
        if isinstance(executed := self._executed[target.key], Exception):
            raise executed
        return executed

    def _begin(self, model: Model, reason: str) -> None:
        self._workspace.store.require_writing()
        if not self._has_begun:
            self._has_begun = True
            self._workspace.observer.started(model.name, reason)

    def _blame(self, model: Model) -> str:
        """A model whose table is right but whose export failed blocks only the readers of that file."""
        for key in model.needs:
            outcome = self._outcomes.get(key)
            if outcome and (outcome.blame or (key in model.export_needs and outcome.result.action == FAILED)):
                return outcome.blame or outcome.result.name
        return ""

    def _require_inputs(self, model: Model) -> None:
        workspace = self._workspace
        for key in model.needs:
            if workspace.store.get(key).kind == UNBUILT and key not in workspace.foreseen:
                name = workspace.graph.models[key].name
                if key in self._outcomes:
                    raise NotReady(f"waiting for the first build of {name}")
                raise OndatraError(
                    f"it reads {name}, which has never been built.",
                    "Put + before the name to run its ancestors too.",
                )

    def _wait(self, model: Model, reason: str) -> Outcome:
        store = self._workspace.store
        state = replace(store.get(model.key), ticks_waited=store.get(model.key).ticks_waited + 1)
        store.save(model.key, state)
        if state.ticks_waited < MOST_TICKS_WAITED:
            return Outcome(ModelResult(model.name, SKIP, reason))
        reason = (
            f"{model.path}: {reason}, for {state.ticks_waited} ticks in a row.\n"
            "Have its writer use another name, and rename the file when it is whole."
        )
        return Outcome(ModelResult(model.name, FAILED, reason), blame=model.name)


def _result(workspace: Workspace, execution: Execution) -> ModelResult:
    plan, written = execution.plan, execution.written
    result = ModelResult(plan.target.model.name, plan.action, str(plan.reason))
    if execution.was_checked:
        result.reason += "; its checks ran again"
    if not written or plan.target.is_view:
        return result
    before, state = plan.before, workspace.store.get(plan.target.key)
    if net := written if plan.action == INCREMENTAL else written.change:
        result.inserted, result.deleted = net.inserted, net.deleted
    elif state.held != before.held:
        result.inserted, result.deleted = state.rows, before.rows
        result.size = state.rows if state.rows and before.rows else None
    if plan.action == REBUILD and state.version == before.version:
        result.reason += "; the rows are the same"
    return result


def _located(model: Model, error: OndatraError | OSError) -> str:
    """Return the error's text, with the model's file in it."""
    if isinstance(error, QueryError):
        return f"{model.path}:{error.line or _first_line_of_code(model)}: {error}"
    return str(error) if model.path in getattr(error, "message", "") else f"{model.path}: {error}"


def _first_line_of_code(model: Model) -> int:
    from ondatra_sched.warehouse.syntax import code_tokens, line_at

    found = [] if model.is_python else code_tokens(model.text)
    return line_at(model.text, found[0].start) if found else 1
