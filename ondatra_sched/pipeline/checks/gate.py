"""Runs a model's checks, as the last step before its transaction commits."""

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.targets import Target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.source import NEVER
from ondatra_sched.warehouse.changes import Change


class Gate:
    """Make it outside the transaction. A table in the engine's schema has no checks."""

    def __init__(self, workspace: Workspace, target: Target) -> None:
        self._workspace = workspace
        self._model = target.model
        self.due_at = NEVER
        if target.is_view and not workspace.is_dry:
            workspace.prepare_macros(target.info)
        self._terms = self._terms_of_checks() if target.is_published and target.model.checks else ""

    def is_due(self, state: State) -> bool:
        return state.checked != self._checked(state)

    def check(self, state: State, before: State, change: Change | None) -> None:
        """Raise if a constraint fails, and note the rest in `state`."""
        if self.is_due(state):
            change = None if self.is_due(before) else change
            state.warnings = self._warnings(state, change) if self._terms else []
            state.checked = self._checked(state)

    def _checked(self, state: State) -> str:
        return self._terms and digest(self._terms, state.content)

    def _warnings(self, state: State, change: Change | None) -> list[str]:
        from ondatra_sched.pipeline.checks.evaluation import run_checks

        session, model = self._workspace.session, self._model
        rows = session.value(f"SELECT count(*) FROM {model.table}") if model.kind == "view" else state.rows
        # A condition that reads its own table can break for rows that did not change.
        if any(info.tables or info.roles for info in model.check_infos):
            change = None
        columns, warned = state.held.columns, bool(state.warnings)
        return run_checks(
            session, model.table, columns, rows, model.kind, model.checks, change, model.path, warned
        )

    def _terms_of_checks(self) -> str:
        """Sum up all that the checks' verdict depends on besides the table."""
        workspace, model = self._workspace, self._model
        others = [workspace.store.get(key) for key in model.check_tables]
        terms: list[object] = [(p.check.text, p.check.blocks, p.check.alerts) for p in model.checks]
        terms += [state.content for state in others]
        for info in model.check_infos:
            if not workspace.is_dry:
                workspace.prepare_macros(info)
            terms += [info.uses, workspace.analyser.time_of(info)]
            if info.always or info.reads or not all(state.version for state in others):
                self.due_at = 0
                terms.append(workspace.started)
        return digest(terms)
