"""One run over the DAG: each model's turn, and what the models need to know of each other."""

import time
from dataclasses import replace
from functools import cached_property

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.directives import HISTORY_KINDS
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import DROPPED, FOREIGN, UNBUILT, State
from ondatra_sched.pipeline.upkeep.decide import NOT_INCREMENTAL
from ondatra_sched.pipeline.upkeep.outcome import Outcome
from ondatra_sched.pipeline.upkeep.refresh import Refresh
from ondatra_sched.pipeline.upkeep.target import Target, is_copy, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.runs.report import BLOCKED, FAILED, REBUILD, SKIP, ModelResult, Observer
from ondatra_sched.sources.files.fileset import StillWriting
from ondatra_sched.warehouse.catalog import Entry
from ondatra_sched.warehouse.session import QueryError
from ondatra_sched.warehouse.write_result import WriteResult

MOST_TICKS_WAITED = 3


class Run:
    def __init__(self, workspace: Workspace, observer: Observer, full: bool, reset: set[str]) -> None:
        self.workspace = workspace
        self.results: dict[str, ModelResult] = {}
        self.copies: dict[str, Outcome | Exception] = {}
        self._observer = observer
        self._full = full
        self._reset = reset
        self._failures: dict[str, str] = {}  # for each model that did not get through, the one to blame
        self._begun = ""
        self._copy_notes: list[str] = []

    def update(self, model: Model) -> ModelResult:
        workspace = self.workspace
        started = time.perf_counter()
        before = workspace.store.get(model.key)
        try:
            outcome = self._outcome(model)
        except StillWriting as waiting:
            outcome = self._wait(model, str(waiting))
        except QueryError as error:
            line = error.line or _first_line_of_code(model)
            outcome = Outcome(FAILED, f"{model.path}:{line}: {error.message}")
        except OndatraError as error:
            named = model.path in error.message
            outcome = Outcome(FAILED, str(error) if named else f"{model.path}: {error}")
        except OSError as error:
            outcome = Outcome(FAILED, f"{model.path}: {error}")
        state = workspace.store.get(model.key)
        if outcome.action == FAILED:
            self._failures[model.key] = model.name
            outcome.reason = "\n".join([outcome.reason, *self._copy_notes])  # they may name the cause
        elif outcome.action == REBUILD and state.version == before.version and model.kind != "view":
            outcome.reason += "; the rows are the same"
        if outcome.action != SKIP or self._begun == model.key:
            workspace.session.drop_scratch(keep=workspace.change_log.relations)
            outcome.reason = workspace.environment.redact(outcome.reason)
        notes = [*self._copy_notes, *map(workspace.environment.redact, outcome.notes)]
        self._copy_notes = []
        warnings = (*notes, *state.warnings) if outcome.action not in (FAILED, BLOCKED) else ()
        ms = round((time.perf_counter() - started) * 1000)
        result = ModelResult(
            model.name, outcome.action, outcome.reason, outcome.inserted, outcome.deleted, ms, warnings
        )
        self.results[model.key] = result
        return result

    def begin(self, model: Model, reason: str) -> None:
        if self._begun != model.key:
            self._begun = model.key
            self._observer.started(model.name, self.workspace.environment.redact(reason))

    def committed(self, key: str, table: str, before: State, written: WriteResult) -> None:
        state = self.workspace.store.get(key)
        self.workspace.catalog.entries[key] = Entry(table, state.kind == "view", "")
        if state.version != before.version:
            self.workspace.change_log.record(key, before.version, written.change)

    def refresh_copy(self, target: Target, forced: str) -> None:
        """Once a run, however many models read these files."""
        if target.key not in self.copies:
            try:
                self.copies[target.key] = outcome = Refresh(self, target, forced).bring_up_to_date()
                self._copy_notes += map(self.workspace.environment.redact, outcome.notes)
            except (OndatraError, StillWriting) as error:
                self.copies[target.key] = error
        if isinstance(failure := self.copies[target.key], Exception):
            raise failure

    def why_changed(self, key: str) -> str:
        if is_copy(key):
            copy = self.copies.get(key)
            if isinstance(copy, Outcome) and copy.action != SKIP:
                return copy.reason.partition(NOT_INCREMENTAL)[0]
            return "its files changed"
        model = self.workspace.graph.models.get(key)
        will_run = not self.workspace.write and key in self.results and self.results[key].action != SKIP
        return f"{model.name if model else key} {'may change' if will_run else 'changed'}"

    def why_not_incremental(self, target: Target) -> str:
        from ondatra_sched.pipeline.upkeep.shaping import why_not_incremental

        return why_not_incremental(self.workspace, target)

    def has_use_for_change(self, key: str) -> bool:
        """Finding what a rebuild changed takes time, so only if a dependant could apply it."""
        return not self._full and any(
            model.kind in HISTORY_KINDS or not self.why_not_incremental(query_target(model))
            for model in self._readers.get(key, ())
        )

    @cached_property
    def _readers(self) -> dict[str, list[Model]]:
        readers: dict[str, list[Model]] = {}
        for model in self.workspace.graph.models.values():
            if model.kind != "view" and not model.error:
                for holder in {model.key, query_target(model).key}:
                    for key in self.workspace.store.get(holder).inputs:
                        readers.setdefault(key, []).append(model)
        return readers

    def _outcome(self, model: Model) -> Outcome:
        if model.error:
            raise model.error
        if blame := next((self._failures[key] for key in model.needs if key in self._failures), None):
            self._failures[model.key] = blame
            return Outcome(BLOCKED, f"{blame} failed")
        for key in model.needs:
            if self.workspace.store.get(key).kind == UNBUILT:
                return self._without_input(key)
        reset = model.key in self._reset
        if not reset:
            self._protect(model)
        forced = "asked for with --reset" if reset else "asked for with --full" if self._full else ""
        if model.is_python or model.kind in HISTORY_KINDS:
            from ondatra_sched.pipeline.upkeep.keeping import Keeping

            keeping = Keeping(self, model, forced, reset)
            return keeping.from_python() if model.is_python else keeping.from_query()
        return Refresh(self, query_target(model), forced).bring_up_to_date()

    def _without_input(self, key: str) -> Outcome:
        name = self.workspace.graph.models[key].name
        if key not in self.results:
            raise OndatraError(
                f"it reads {name}, which has never been built.",
                "Put + before the name to run its ancestors too.",
            )
        self.workspace.watch.expire()
        return Outcome(SKIP, f"waiting for the first build of {name}")

    def _protect(self, model: Model) -> None:
        """Refuses to discard rows that cannot be made again."""
        state = self.workspace.store.get(model.key)
        hint = f"To start it afresh, run `ondatrasql run --reset {model.name}`."
        if state.kind in (UNBUILT, FOREIGN) and model.key in self.workspace.catalog.entries:
            raise OndatraError(
                f"{model.name} is already in the warehouse, and ondatrasql did not build it.",
                f"Rename the model. {hint}",
            )
        if state.kind in HISTORY_KINDS and state.damage == DROPPED:
            raise OndatraError(
                f"{model.name} held history, and another client dropped it.",
                f"Restore the table from a backup. {hint}",
            )
        if state.kind in HISTORY_KINDS and model.kind not in HISTORY_KINDS:
            raise OndatraError(
                f"{model.name} holds history ({state.kind}), which a {model.kind} would discard.",
                f"Put `@kind: {state.kind}` back. {hint}",
            )

    def _wait(self, model: Model, reason: str) -> Outcome:
        store = self.workspace.store
        state = replace(store.get(model.key), ticks_waited=store.get(model.key).ticks_waited + 1)
        store.save(model.key, state)
        self.workspace.watch.expire()
        if state.ticks_waited < MOST_TICKS_WAITED:
            return Outcome(SKIP, reason)
        return Outcome(
            FAILED,
            f"{model.path}: {reason}, for {state.ticks_waited} ticks in a row.\n"
            "Have its writer use another name, and rename the file when it is whole.",
        )


def _first_line_of_code(model: Model) -> int:
    from ondatra_sched.warehouse.syntax import code_tokens, line_at

    found = [] if model.is_python else code_tokens(model.text)
    return line_at(model.text, found[0].start) if found else 1
