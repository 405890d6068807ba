"""A Python model's `fetch` as a source."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.report import Observer
from ondatra_sched.sources.python import process
from ondatra_sched.sources.python.memory import in_bounded_memory
from ondatra_sched.sources.python.reads import copy_inputs
from ondatra_sched.sources.python.rows import Fetched, fetched_rows
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import (
    NEVER,
    Context,
    Fetch,
    Need,
    NotReady,
    Result,
    Rows,
    Source,
    with_slack,
)
from ondatra_sched.warehouse.opening import ENGINE_SCHEMA


class Script(NamedTuple):
    path: str
    kind: str
    every: str
    every_seconds: float
    grouped: float  # the largest share of a table's rows that writing it groups
    has_key: bool = False
    has_reads: bool = False
    tables: Mapping[str, str] = {}  # the relation for each key of its @reads
    versions: Mapping[str, str] = {}  # of those tables, and of the ones behind their views
    patterns: Sequence[str] = ()  # the files of its @reads


class ScriptFetch(Fetch):
    """One call of a script. `memory` is what the table will remember of it."""

    result: process.Fetch | None = None
    is_new = True

    def __init__(
        self, script: Script, call: process.Call, observer: Observer, memory: dict[str, Any], held: Any
    ) -> None:
        """`held` is what the table remembers now, or None if it is to be written whatever comes."""
        self.memory = memory
        self._script, self._call, self._observer, self._held = script, call, observer, held
        self._cancel = Event()

    def run(self) -> bool:
        observer, script = self._observer, self._script
        self.result = result = process.run_source(self._call, observer.note, observer.log, self._cancel)
        self.memory |= {"cursor": result.state, "imports": result.imports, "rows": result.spooled["digest"]}
        if self._held:
            adds_nothing = script.kind in ("append", "merge") and not result.spooled["rows"]
            adds_again = script.kind == "append" and not script.has_key
            same_rows = adds_nothing or (not adds_again and self.memory["rows"] == self._held.get("rows"))
            parts = self.memory.keys() - {"rows", "fetched_at"}
            self.is_new = not same_rows or any(self.memory[part] != self._held.get(part) for part in parts)
        return self.is_new

    def close(self) -> None:
        self._cancel.set()
        if self.result:
            self.result.close()
        if self._call.db:
            process.remove_folder(os.path.dirname(self._call.db["file"]))


class PythonSource(Source):
    fetch: ScriptFetch | None = None
    _fetched: Fetched | None = None

    def __init__(self, script: Script, context: Context, need: Need) -> None:
        self._script, self._context, self._need = script, context, need
        self._memory: dict[str, Any] = need.remembered or {}
        self._cleanup = ExitStack()
        layout = context.settings.layout
        self._code = layout.code
        # A fetch that brings nothing new leaves the warehouse unwritten, so its time is kept beside it.
        self._time_file = Path(layout.state_file("fetched"), digest(script.path))
        every = script.every_seconds or (NEVER if script.has_reads else 0)
        wait = with_slack(every)

        self._reason, files = self._what_changed(self._memory)
        fetched_at = self._last_fetched()
        if every != NEVER and not (self._reason or 0 <= context.now - fetched_at < wait):
            self._reason = f"{script.every} has passed" if script.every else "a Python source runs every tick"
        if (self._reason or need.wants_all or script.path in context.fetches) and not context.is_dry:
            self.fetch = context.shared(script.path, lambda: self._new_fetch(files))
        elif files:
            self._memory = self._memory | {"files": files}  # their stamps may be new
        self.due_at = (context.now if self.fetch else fetched_at) + wait
        if self.fetch and self.fetch.result:
            if self._what_changed(self.fetch.memory)[0]:
                self.due_at = 0  # it changed while the script ran
            if not (self.fetch.is_new or need.wants_all):
                self._reason = ""
                self._note_fetch()

    def _what_changed(self, memory: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """Say which of its code and inputs differ from a memory of them, and return that of its files."""
        script, reasons, files = self._script, [], {}
        for path, known in memory.get("imports", {}).items():
            file = Path(self._code, path)
            if not self._context.watch.stamp(str(file)) or digest(file.read_bytes()) != known:
                reasons.append(f"{path} changed")
        for pattern in script.patterns:
            with closing(self._files(pattern, memory.get("files", {}).get(pattern))) as source:
                if change := source.change():
                    reasons.append(change)
                    source.prepare(False)
                    source.confirm()
                files[pattern] = source.remembered()
        read = memory.get("tables", {})
        changed = [key for key, version in script.versions.items() if read.get(key) != version]
        reasons += [f"{key} changed" for key in changed if not key.startswith(f"{ENGINE_SCHEMA}.")]
        reasons += ["its source changed"] if changed else []
        return next(iter(reasons), ""), files

    def _files(self, pattern: str, remembered: Any) -> Source:
        from ondatra_sched.sources.files.source import FileSource

        source = FileSource(Scan("@reads", (pattern,)), self._context, Need(remembered, earlier=remembered))
        if not (source.size or remembered or os.path.exists(pattern) or "*" in pattern):
            raise OndatraError(
                f"{self._script.path}: @reads names {pattern}, which is no model, table or file.",
                "Name a model as in SQL, and a file by its path from the project's root.",
            )
        return source

    def _last_fetched(self) -> float:
        with suppress(OSError, ValueError):
            written_at, fetched_at = json.loads(self._time_file.read_bytes())
            if written_at == self._memory.get("fetched_at"):
                return float(fetched_at)
        return float(self._memory.get("fetched_at", 0))

    def _note_fetch(self) -> None:
        if self._script.every:
            self._time_file.parent.mkdir(exist_ok=True)
            self._time_file.write_text(json.dumps([self._memory.get("fetched_at"), self._context.now]))

    def _new_fetch(self, files: dict[str, Any]) -> ScriptFetch:
        context, script, layout = self._context, self._script, self._context.settings.layout
        scratch = layout.state_file("scratch")
        if not any(isinstance(fetch, ScriptFetch) for fetch in context.fetches.values()):
            process.clear_scratch(scratch)
        db = (
            copy_inputs(context.session, script.tables, process.new_folder(scratch))
            if script.has_reads
            else None
        )
        cursor, variables = self._memory.get("cursor", {}), context.environment.variables()
        call = process.Call(layout.root, self._code, script.path, cursor, variables, scratch, db)
        memory = {"fetched_at": context.now, "tables": dict(script.versions), "files": files}
        return ScriptFetch(
            script, call, context.observer, memory, None if self._need.wants_all else self._memory
        )

    def change(self) -> str:
        return self._reason

    def remembered(self) -> Any:
        return self.fetch.memory if self.fetch and self._fetched else self._memory

    def prepare(self, is_read: bool) -> None:
        assert self.fetch and self.fetch.result
        if self._fetched:
            return
        context, script, held = self._context, self._script, self._need.held
        columns = held.columns if held else None
        self._fetched = fetched = self._cleanup.enter_context(
            fetched_rows(context.session, self.fetch.result, columns)
        )
        if (fetched.wrote_state or self._memory.get("cursor")) and script.kind not in ("append", "merge"):
            raise OndatraError(
                f"{script.path} keeps a cursor in `state`, so a fetch gives only some rows, "
                f"and a model of kind {script.kind} would lose the others.",
                "Add `# @kind: append`, or `# @kind: merge` with a `# @unique_key`.",
            )
        if not fetched.columns:
            raise NotReady("fetch() has given no rows yet")

    def relation(self) -> str:
        return self.rows().relation

    def rows(self) -> Rows:
        assert self._fetched
        return Rows(self._fetched.relation, self._fetched.columns, self._fetched.size.rows, is_fetched=True)

    def attempt(self, transaction: Callable[[], Result]) -> Result:
        assert self._fetched
        return in_bounded_memory(self._context.session, self._fetched.size, self._script.grouped, transaction)

    def close(self) -> None:
        self._cleanup.close()
