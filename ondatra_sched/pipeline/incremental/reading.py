"""What a target reads in a workspace: its query with the views written out, its inputs and their changes."""

import json
from collections.abc import Mapping

from ondatra_sched.pipeline.analysis.splicing import with_relations, without_filename
from ondatra_sched.pipeline.incremental.costs import BYTES_PER_ROW
from ondatra_sched.pipeline.incremental.inputs import Input, Inputs
from ondatra_sched.pipeline.incremental.program import Program, sources_of
from ondatra_sched.pipeline.inputs import padded_copies
from ondatra_sched.pipeline.plan import Plan
from ondatra_sched.pipeline.targets import Target, copy_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import Source
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.changes import Change, TooLarge, Unsupported, cost_share, net, too_large
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA
from ondatra_sched.warehouse.session import QueryError

# A change of a greater share than this says little about what the usual change costs.
_SMALL_SHARE = 0.1


class UnknownInput(Unsupported):
    def __init__(self) -> None:
        super().__init__("it reads a table or files that it did not follow before")


class Reading:
    def __init__(self, workspace: Workspace, target: Target, scans: Mapping[Scan, Source]) -> None:
        """`scans` are read where they lie. In a program, they have the key that their copy would have."""
        self._workspace = workspace
        self._in_place = {copy_target(scan, target.model).key: scan for scan in scans}
        self._scans = scans
        self._followed: set[str] = set()
        self._changed: set[str] = set()
        self.target = target
        self.inputs = Inputs(workspace.session, self._open)

    def compile(self, *, may_store: bool) -> Program:
        """Unless `may_store`, a stage that only makes a change cheaper is left out."""
        try:
            return self._compile(may_store=may_store)
        except Unsupported:
            if may_store or self.inputs.session.is_spoiled:
                raise
        return self._compile(may_store=True)

    def _compile(self, *, may_store: bool) -> Program:
        from ondatra_sched.pipeline.incremental.compiler import Compiler, Options
        from ondatra_sched.pipeline.incremental.open_pivot import REASON, compile_open_pivot
        from ondatra_sched.pipeline.incremental.plan.builder import Builder
        from ondatra_sched.pipeline.incremental.plan.scope import Scopes

        workspace, target = self._workspace, self.target
        if target.always:
            raise Unsupported(target.always)
        if target.model.collated or "default_collation" in str(workspace.config.settings).lower():
            raise Unsupported("a collation")
        models, entries = workspace.graph.models, workspace.catalog.entries
        scopes, parts = Scopes(Inputs(workspace.session, self.inputs.__getitem__)), []
        open_columns: list[int] = []

        def tree_of(query: Target) -> Tree:
            info = query.info
            if info.opaque or info.sees_position:
                raise Unsupported(info.opaque or "rowid, or a row's place in its file")
            scopes.roles.update(info.roles)
            parts.append(info)
            text = with_relations(query.text, info, lambda scan: copy_target(scan, query.model).table)
            parsed = syntax.parse(
                workspace.session, without_filename(workspace.session, text, padded_copies(workspace, query))
            )
            open_columns.append(parsed.open_columns)
            return parsed.tree

        def look_up(path: list[str]) -> str | Tree | None:
            key = ".".join(path) if path[0] == ENGINE_SCHEMA else workspace.catalog.resolve(path, models)
            if key in models:
                return tree_of(query_target(models[key])) if models[key].kind == "view" else key
            return None if key in entries and entries[key].is_view else key

        builder = Builder(scopes, look_up)
        try:
            top = builder.build(tree_of(target))
        except QueryError:
            if any(open_columns):  # a name may be one of the columns that its tree lacks
                raise Unsupported(REASON) from None
            raise
        options = Options(may_store, target.keeps_order, any(info.sees_order for info in parts))
        if any(open_columns):
            program = compile_open_pivot(scopes, top, options, sum(open_columns))
        else:
            program = Compiler(scopes, top, options).program()
        if builder.sorts_inside and program["relies_on_order"]:
            raise Unsupported("it relies on the ORDER BY of its input")
        return program

    def may_keep(self, program: Program) -> bool:
        """A macro that is written out in the query may hold a secret, which the warehouse must not."""
        return not self._workspace.environment.secrets.are_in(json.dumps(program, ensure_ascii=False))

    def note_changes(self, plan: Plan) -> bool:
        """Give each input its change. Return whether they are all small."""
        self._followed = {*plan.before.inputs, *self._in_place}
        for key in plan.inputs.tables:
            if key in plan.changed:
                self.inputs[key].note(self._change_of_table(key, plan.before.inputs.get(key, "")))
        for key, scan in self._in_place.items():
            if scan in plan.changed:
                if not (appended := self._scans[scan].appended()):
                    raise Unsupported(
                        "rows left files that it reads in place; load them in a model of their own"
                    )
                found = self.inputs[key]
                found.note(net(self.inputs.session, found.columns, [f"FROM {appended}"], []))
        self._changed = set(self.inputs)  # no other has been opened yet
        shares = [
            cost_share(one.change.inserted, one.change.deleted, one.rows)
            for one in self.inputs.values()
            if one.change
        ]
        if max(shares, default=0) > 1:
            raise too_large()
        return max(shares, default=0) <= _SMALL_SHARE

    def require_known_changes(self, program: Program) -> None:
        """Refuse a change that the program does not see, or that may have altered an order that counts."""
        read = {key for step in (*program["stages"], program["result"]) for key in sources_of(step["query"])}
        if self._changed - read:
            raise Unsupported("it reads a table or file by way of a macro, and that changed")
        if any(not key.startswith("stage ") for key in read - self._followed):
            raise UnknownInput
        models = self._workspace.graph.models
        for key in self._changed if program["relies_on_order"] else ():
            is_at_end = bool((change := self.inputs[key].change) and change.is_at_end)
            if (key in self._in_place and self.target.keeps_order) or (
                key in models and models[key].keeps_order and not is_at_end
            ):
                raise Unsupported(
                    "it relies on the order of its input, and rows were not just added at the end"
                )

    def _open(self, key: str) -> Input:
        workspace = self._workspace
        if scan := self._in_place.get(key):
            if (source := self._scans[scan]).adds_filename():
                raise Unsupported("the filename of files that it reads in place")
            columns = workspace.session.columns(f"FROM {source.relation()}")
            return Input(source.relation(), columns, source.size // BYTES_PER_ROW, has_past=False)
        if (
            not (entry := workspace.catalog.entries.get(key))
            or not (state := workspace.store.get(key)).columns
        ):
            raise UnknownInput
        return Input(entry.table, state.held.columns, state.rows)

    def _change_of_table(self, key: str, version: str) -> Change:
        if change := self._workspace.change_log.since(key, version):
            return change
        if self._workspace.change_log.was_replaced(key):
            raise TooLarge("that change is too large, or is one of columns")
        raise Unsupported("that change is not known row by row")
