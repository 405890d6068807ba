"""All that one target is made from, each as a source."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from ondatra_sched.pipeline.analysis.splicing import row_wise_query, with_relations, without_filename
from ondatra_sched.pipeline.scripts import script_source
from ondatra_sched.pipeline.state.store import SCRIPT, State
from ondatra_sched.pipeline.targets import COPY_PREFIX, Target, copy_target, query_target
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.sources.files.memory import has_added_filename
from ondatra_sched.sources.registry import class_of
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import (
    NEVER,
    Fetch,
    Need,
    Result,
    Rows,
    RowWiseQuery,
    ScanSource,
    Source,
)


class StoredTable(Source):
    """A table of the warehouse: a model's, another client's, or our copy of some files."""

    def __init__(self, workspace: Workspace, key: str, version_read: str | None) -> None:
        self._workspace = workspace
        self._key = key
        self._version_read = version_read
        self.state = workspace.store.get(key)

    def change(self) -> str:
        model = self._workspace.graph.models.get(self._key)
        name = model.name if model else self._key
        if self._key in self._workspace.foreseen:
            return f"{name} may change"
        return "" if self.state.version == self._version_read else f"{name} changed"

    def remembered(self) -> str:
        return self.state.version

    def relation(self) -> str:
        return self._workspace.catalog.entries[self._key].table

    def rows(self) -> Rows:
        change = self._workspace.change_log.since(self._key, self._version_read or "")
        return Rows(self.relation(), self.state.held.columns, self.state.rows, change)


class Inputs:
    """`before` is the target's state. With `wants_all` it is to be written, whatever has changed."""

    def __init__(self, workspace: Workspace, target: Target, before: State, wants_all: bool = False) -> None:
        self._workspace = workspace
        self._session = workspace.session
        self._target = target
        keys = tables_of(workspace, target)
        self.tables = {key: StoredTable(workspace, key, before.inputs.get(key)) for key in keys}

        def need(name: str, *holders: Target) -> Need:
            stored = (workspace.store.get(holder.key).sources.get(name) for holder in (target, *holders))
            return Need(
                before.sources.get(name),
                wants_all,
                before.held if before.version else None,
                next(filter(None, stored), None),
                target.key,
                query=target.model.text,
                only_adds=target.model.kind in ("append", "merge"),
                all_scans=lambda: {r.scan for m in workspace.graph.models.values() for r in m.info.reads},
            )

        def opened(scan: Scan) -> ScanSource:
            # Local files may have been read in place last time and be copied now, or the other way round.
            kind, model = class_of(scan), target.model
            holders = () if kind.is_outside else (copy_target(scan, model), query_target(model))
            return kind(scan, context, need(digest(scan), *holders))

        context, digest = workspace.context, target.model.digest
        self.scans = {scan: opened(scan) for scan in target.scans}
        self.sources: dict[str, Source] = {digest(scan): source for scan, source in self.scans.items()}
        if target.model.is_python:
            wants_all = wants_all or any(table.change() for table in self.tables.values())
            self.sources[SCRIPT] = script_source(workspace, target.model, keys, need(SCRIPT))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for source in self.sources.values():
            source.close()

    @property
    def feeder(self) -> Source:
        """The source of a target that is fed."""
        return next(iter((self.sources or self.tables).values()))

    @property
    def fetches(self) -> list[Fetch]:
        return [source.fetch for source in self.sources.values() if source.fetch]

    @property
    def due_at(self) -> float:
        return min((source.due_at for source in self.sources.values()), default=NEVER)

    def versions(self) -> dict[str, str]:
        return {key: table.remembered() for key, table in self.tables.items()}

    def remembered(self) -> dict[str, Any]:
        return {name: source.remembered() for name, source in self.sources.items()}

    def query(self) -> str:
        """Return the target's query, over the sources as they are to be read and over its copies."""
        target = self._target

        def relation(scan: Scan) -> str:
            return target.copies[scan].table if scan in target.copies else self.scans[scan].relation()

        padded = [
            place.alias
            for scan, place in target.info.reads
            if place and scan in self.scans and self.scans[scan].adds_filename()
        ]
        padded += padded_copies(self._workspace, target)
        return without_filename(self._session, with_relations(target.text, target.info, relation), padded)

    def row_wise(self) -> tuple[Source, RowWiseQuery] | None:
        """Return the one source, and the query over it, if that only filters and projects."""
        target = self._target
        if not target.info.row_wise or target.copies:
            return None
        (source,) = self.scans.values()
        # A copy keeps the column `filename`, and its readers leave it out of `*`.
        hides_filename = (lambda: False) if target.key.startswith(COPY_PREFIX) else source.adds_filename
        return source, row_wise_query(self._session, target.text, target.info, hides_filename)

    def attempt(self, transaction: Callable[[], Result]) -> Result:
        """Run a whole transaction that reads the sources, and again if one of them was read wrongly."""
        target = self._target
        read = {SCRIPT, *(target.model.digest(scan) for scan, place in target.info.reads if place)}
        for name, source in self.sources.items():
            source.prepare(name in read)
            if name in read:
                transaction = partial(source.attempt, transaction)
        return transaction()

    def confirm(self) -> None:
        for source in self.sources.values():
            source.confirm()


def padded_copies(workspace: Workspace, target: Target) -> list[str]:
    """Return the aliases of the target's reads whose copy has a column `filename` that the files lack."""
    model = target.model

    def is_padded(scan: Scan) -> bool:
        return has_added_filename(
            workspace.store.get(copy_target(scan, model).key).sources.get(model.digest(scan))
        )

    return [
        place.alias for scan, place in target.info.reads if place and scan.wants_filename and is_padded(scan)
    ]


def tables_of(workspace: Workspace, target: Target) -> list[str]:
    """Return the keys of the tables that it reads, and of those whose changes pass through its views."""
    keys = [*target.tables, *(copy.key for copy in target.copies.values())]
    views = [state for state in map(workspace.store.get, keys) if state.kind == "view"]
    return list(dict.fromkeys([*keys, *(key for view in views for key in view.inputs)]))
