"""A Python model's `fetch` as a source."""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Event
from typing import Any, NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.runs.report import Observer
from ondatra_sched.sources.python import process
from ondatra_sched.sources.python.memory import in_bounded_memory
from ondatra_sched.sources.python.rows import Fetched, fetched_rows
from ondatra_sched.sources.source import Context, Fetch, Need, NotReady, Result, Rows, Source

# A timer is never quite punctual, and `@every: 1h` on an hourly schedule must not miss every other tick.
_SLACK_SHARE = 0.02
_MOST_SLACK_SECONDS = 5


class Script(NamedTuple):
    path: str
    kind: str
    every: str
    every_seconds: float
    grouped: float  # the largest share of a table's rows that writing it groups


class ScriptFetch(Fetch):
    result: process.Fetch | None = None

    def __init__(self, call: process.Call, observer: Observer) -> None:
        self._call = call
        self._observer = observer
        self._cancel = Event()

    def run(self) -> bool:
        self.result = process.run_source(self._call, self._observer.note, self._observer.log, self._cancel)
        return True

    def close(self) -> None:
        self._cancel.set()
        if self.result:
            self.result.close()


class PythonSource(Source):
    _fetched: Fetched | None = None

    def __init__(self, script: Script, context: Context, need: Need) -> None:
        self._script, self._context, self._need = script, context, need
        self._memory = need.remembered or {}
        self._cleanup = ExitStack()
        every, fetched_at = script.every_seconds, self._memory.get("fetched_at", 0)
        wait = every - min(every * _SLACK_SHARE, _MOST_SLACK_SECONDS)
        self._is_due = need.wants_all or not 0 <= context.now - fetched_at < wait
        self.due_at = (context.now if self._is_due else fetched_at) + wait
        if self._is_due and not context.is_dry:
            self.fetch = context.shared(script.path, self._new_fetch)

    def _new_fetch(self) -> ScriptFetch:
        context, layout = self._context, self._context.settings.layout
        scratch = layout.state_file("scratch")
        if not any(isinstance(fetch, ScriptFetch) for fetch in context.fetches.values()):
            process.clear_scratch(scratch)
        cursor, variables = self._memory.get("cursor", {}), context.environment.variables()
        call = process.Call(layout.root, layout.root, self._script.path, cursor, variables, scratch)
        return ScriptFetch(call, context.observer)

    def change(self) -> str:
        if not self._is_due:
            return ""
        return f"{self._script.every} has passed" if self._script.every else "a Python source runs every tick"

    def remembered(self) -> Any:
        if not self._fetched:
            return self._memory
        return {"cursor": self._fetched.state, "fetched_at": self._context.now}

    def prepare(self, is_read: bool) -> None:
        assert isinstance(self.fetch, ScriptFetch) and self.fetch.result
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
