"""Checks and exports: the last steps before a model's transaction commits."""

import os

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.state.store import State
from ondatra_sched.pipeline.upkeep.outcome import Outcome
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.runs.report import SKIP
from ondatra_sched.warehouse.changes import Change


class Publisher:
    """Made outside the transaction."""

    def __init__(self, workspace: Workspace, model: Model) -> None:
        self._workspace = workspace
        self._model = model
        self._exports = [os.path.expanduser(path) for path in model.directives.exports]
        if model.kind == "view" and workspace.write:
            workspace.prepare_macros(model.info)
        self._terms = self._terms_of_checks() if model.checks else ""

    def due(self, state: State) -> str:
        """What is left to do for a table that has not changed."""
        if stale := self._stale_exports(state):
            return f"export {stale[0]} is written"
        return "its checks ran again" if state.checked != self._checked(state) else ""

    def publish(self, state: State, before: State, change: Change | None) -> None:
        workspace, model = self._workspace, self._model
        if state.checked != self._checked(state):
            state.warnings = self._check(state, change if before.checked == self._checked(before) else None)
            state.checked = self._checked(state)
        for path in self._stale_exports(state):
            from ondatra_sched.warehouse.export import export

            export(workspace.session, f"FROM {model.table}", path)
        state.exported = dict.fromkeys(self._exports, _content(state))

    def watch_exports(self) -> None:
        for path in self._exports:
            self._workspace.watch.written(path)

    def _stale_exports(self, state: State) -> list[str]:
        return [p for p in self._exports if state.exported.get(p) != _content(state) or not os.path.exists(p)]

    def _checked(self, state: State) -> str:
        return self._terms and digest(self._terms, _content(state))

    def _check(self, state: State, change: Change | None) -> list[str]:
        workspace, model = self._workspace, self._model
        if not model.checks:
            return []
        from ondatra_sched.pipeline.checks.evaluation import run_checks

        rows = (
            workspace.session.value(f"SELECT count(*) FROM {model.table}")
            if model.kind == "view"
            else state.rows
        )
        # A condition that reads its own table can break for rows that did not change.
        if any(info.tables or info.roles for info in model.check_infos):
            change = None
        columns, warned = state.held.columns, bool(state.warnings)
        found = run_checks(
            workspace.session,
            model.table,
            columns,
            rows,
            model.kind,
            model.checks,
            change,
            model.path,
            warned,
        )
        return [workspace.environment.redact(text) for text in found]

    def _terms_of_checks(self) -> str:
        """All that the checks' verdict depends on besides the table."""
        workspace, model = self._workspace, self._model
        terms: list[object] = [(parsed.check.text, parsed.check.blocks) for parsed in model.checks]
        terms += [_content(workspace.state_of(key)) for key in model.check_tables]
        for info in model.check_infos:
            if workspace.write:
                workspace.prepare_macros(info)
            terms += [info.uses, info.daily and workspace.today()]
            if (
                info.always
                or info.reads
                or not all(workspace.state_of(key).version for key in model.check_tables)
            ):
                workspace.watch.expire()
                terms.append(workspace.started)
        return digest(terms)


def leave_as_it_is(
    workspace: Workspace, key: str, state: State, publisher: Publisher | None, reason: str
) -> Outcome:
    """Skips a table, but not a check that is new or an export that is missing."""
    before = workspace.store.get(key)
    due = publisher.due(state) if publisher else ""
    if publisher and due and workspace.write:
        with workspace.store.saving(key, state):
            publisher.publish(state, before, None)
    elif state != before:
        workspace.store.save(key, state)
    return Outcome(SKIP, f"{reason}; {due}" if due else reason)


def _content(state: State) -> str:
    """A view's own version leaves out its tables, whose changes pass through it."""
    return digest(state.version, sorted(state.inputs.items())) if state.kind == "view" else state.version
