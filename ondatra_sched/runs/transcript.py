"""Turns what a run reports into lines, for its log and its sink. On the idle path."""

from _thread import RLock

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.secrets import secrets_of
from ondatra_sched.runs import report
from ondatra_sched.runs.console import counted, printable
from ondatra_sched.runs.logs.writer import append_to_log
from ondatra_sched.runs.outcome import OK, SCHEDULE, Outcome, Start
from ondatra_sched.runs.report import ModelResult, Observer
from ondatra_sched.runs.sink import Sink

if TYPE_CHECKING:
    from threading import Timer

_SLOW_FETCH_SECONDS = 3.0
_WIDEST_NAME = 40
_MOST_UNFOLDED = 20  # models


class Transcript(Observer):
    """The log hears of skips only once there is work too, so that an idle run is one line in it."""

    def __init__(self, layout: Layout, job: str, sink: Sink, *, by_os: bool, logged: bool = True) -> None:
        self.results: list[ModelResult] = []
        self.release: tuple[str | None, str | None] = (None, None)  # and its commit
        self._layout = layout
        self._redact = secrets_of(layout).redact
        self._job = job
        self._sink = sink
        self._by_os = by_os
        self._logged = logged
        self._heading = ""
        self._held: list[str] | None = None
        self._skips: list[ModelResult] = []  # written together, since a write for each is slow
        self._folded: list[ModelResult] = []
        self._lock = RLock()  # sources print from several threads
        self._planned = self._width = 0
        self._slow_fetch: Timer | None = None

    def open(self, start: Start) -> None:
        again = f", attempt {start.attempt}" if start.attempt > 1 else ""
        self._heading = f"{'scheduled' if start.trigger == SCHEDULE else start.trigger} run{again}"
        self._held = []
        self.results = []

    def planned(self, names: "list[str]") -> None:
        self._planned = len(names)
        self._width = min(max(map(len, names), default=0), _WIDEST_NAME)

    def started(self, name: str, reason: str) -> None:
        self._show_skips()
        self._release_held()  # or a run that hangs in its first model would leave no trace
        place = f"[{len(self.results) + 1}/{self._planned}] " if self._planned else ""
        self._sink.busy(printable(f"{place}{name}  {self._redact(reason)}".partition("\n")[0]))

    def fetching(self, count: int) -> None:
        """A quick look at the sources leaves an idle run one line in the log. A slow one may be a hang."""
        from threading import Timer

        self._show_skips()
        self._sink.busy(f"fetching {counted(count, 'source')}" if count else "")
        if count:
            self._slow_fetch = Timer(_SLOW_FETCH_SECONDS, self._release_held)
            self._slow_fetch.daemon = True
            self._slow_fetch.start()
        elif self._slow_fetch:
            self._slow_fetch.cancel()

    def finished(self, result: ModelResult) -> None:
        self.results.append(result)
        if result.action == report.SKIP:
            with self._lock:
                self._skips.append(result)
        else:
            self._show_work(self._describe(result))

    def idle(self, results: "list[ModelResult]", notes: "list[str]") -> None:
        """Report an idle run all at once. Its notes were logged by the run that first made them."""
        if results and not self._by_os:
            self.planned([result.name for result in results])
            if unfolded := self._fold(results):
                self._sink.line(self._describe(*unfolded))
            self._show_folded()
            for note in notes:
                self._sink.note(printable(note))

    def line(self, text: str) -> None:
        self._show_work(self._redact(text))

    def note(self, text: str) -> None:
        self._show_skips()
        text = printable(self._redact(text))
        self._log(text)
        self._sink.note(text)

    def log(self, text: str) -> None:
        self._log(printable(self._redact(text)))

    def uses_release(self, release: "str | None", commit: "str | None") -> None:
        self.release = (release, commit)

    def close(self, start: Start, outcome: Outcome) -> None:
        self._show_skips()
        self._show_folded()
        self._sink.busy("")
        took = duration(outcome.at - start.at)
        if outcome.is_idle():
            warned = sum(len(model.warnings) for model in outcome.models)
            summary = f"{self._heading}: nothing changed in {counted(len(outcome.models), 'model')}"
            summary += f", {counted(warned, 'warning')}" * bool(warned) + f" ({took})"
            self._log(summary)
            self._sink.line(summary if self._by_os else f"done in {took}")
        elif outcome.status == OK:
            self._show_work(f"done in {took}")
        else:
            self._close_failed(outcome, took)
        self._held = None

    def _close_failed(self, outcome: Outcome, took: str) -> None:
        actions = [model.action for model in outcome.models]
        if outcome.status == report.FAILED and report.FAILED in actions:
            blocked = f", {actions.count(report.BLOCKED)} blocked" * (report.BLOCKED in actions)
            return self._show_work(
                f"failed in {took}: {counted(actions.count(report.FAILED), 'model')} failed{blocked}"
            )
        self._release_held()
        error = printable(f"error: {outcome.error}")
        self._log(f"{error}\n{outcome.status} after {took}")
        return self._sink.error(error)

    def _describe(self, *results: ModelResult) -> str:
        lines = []
        for result in results:
            rows, reason = (
                row_counts(result.inserted, result.deleted, result.size),
                self._redact(result.reason),
            )
            line = f"{result.name:<{self._width}}  {result.action:<11}  {rows:<9}  {reason}"
            warnings = (f"warning: {self._redact(text)}" for text in result.warnings)
            lines.append("\n".join((line, *warnings)).replace("\n", "\n    "))
        return printable("\n".join(lines))

    def _show_work(self, text: str) -> None:
        self._show_skips()
        self._release_held()
        self._log(printable(text))
        self._sink.line(printable(text))

    def _show_skips(self) -> None:
        with self._lock:
            skips, self._skips = self._skips, []
            if not skips:
                return
            text = self._describe(*skips)
            if self._held is None:
                self._log(text)
            else:
                self._held.append(text)
            if (self._held is None or not self._by_os) and (unfolded := self._fold(skips)):
                self._sink.line(text if unfolded is skips else self._describe(*unfolded))

    def _fold(self, skips: "list[ModelResult]") -> "list[ModelResult]":
        """Return the skips to show now. In a large project, those with no warning wait for the end."""
        if not self._sink.folds_skips or self._planned <= _MOST_UNFOLDED:
            return skips
        self._folded += (skip for skip in skips if not skip.warnings)
        return [skip for skip in skips if skip.warnings]

    def _show_folded(self) -> None:
        """Show one line for each reason, so that a rare one, such as a file still being written, is seen."""
        by_reason: dict[str, list[ModelResult]] = {}
        for skip in self._folded:
            by_reason.setdefault(skip.reason, []).append(skip)
        self._folded = []
        for reason, skips in by_reason.items():
            name = counted(len(skips), "model") if skips[1:] else skips[0].name
            self._sink.line(self._describe(ModelResult(name, report.SKIP, reason)))

    def _release_held(self) -> None:
        with self._lock:
            if self._held is not None:
                text = "\n".join((self._heading, *self._held))
                self._held = None
                self._log(text)
                if self._by_os:
                    self._sink.line(text)

    def _log(self, text: str) -> None:
        if self._logged:
            append_to_log(self._layout, self._job, text)


def row_counts(inserted: int, deleted: int, size: "int | None" = None) -> str:
    if size is not None:
        return f"{size} row{'s' * (size != 1)}"
    return " ".join(f"{sign}{rows}" for sign, rows in (("+", inserted), ("-", deleted)) if rows)


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}m {seconds}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60}m"
