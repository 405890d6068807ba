"""What a run says of itself. On the idle path, so these are plain classes."""

from ondatra_sched import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

SKIP = "skip"
INCREMENTAL = "incremental"
REBUILD = "rebuild"
FAILED = "failed"
BLOCKED = "blocked"

# A signal alerts, but fails and blocks nothing: its kind, a label, a text, and the time from which it holds.
Signal = tuple[str, str, str, float]
STALE = "stale"
CHECK = "check"


class ModelResult:
    """One line of a run. A failure's `reason` is the whole error, and may have several lines."""

    __slots__ = ("action", "deleted", "inserted", "ms", "name", "reason", "signals", "size", "warnings")

    def __init__(
        self,
        name: str,
        action: str,
        reason: str,
        inserted: int = 0,
        deleted: int = 0,
        ms: int = 0,
        warnings: "tuple[str, ...]" = (),
    ) -> None:
        self.name = name
        self.action = action
        self.reason = reason
        self.inserted = inserted
        self.deleted = deleted
        self.ms = ms
        self.warnings = warnings
        self.size: int | None = (
            None  # the table's rows, where it was replaced and the net change is not known
        )
        self.signals: tuple[Signal, ...] = ()

    def set_signals(self, signals: "Iterable[Signal]", now: float) -> None:
        """Stale data is also shown as a warning. A failing check is one already."""
        self.signals = tuple(signals)
        self.warnings += tuple(
            text for kind, _, text, since in self.signals if kind == STALE and since <= now
        )

    def as_json(self) -> "dict[str, object]":
        return {
            "name": self.name,
            "action": self.action,
            "reason": self.reason,
            "inserted": self.inserted,
            "deleted": self.deleted,
            "size": self.size,
            "ms": self.ms,
            "warnings": list(self.warnings),
        }


def redact_signals(signals: "Iterable[Signal]", redact: "Callable[[str], str]") -> "tuple[Signal, ...]":
    return tuple((kind, redact(label), redact(text), since) for kind, label, text, since in signals)


class Observer:
    """Hears of a run as it goes. This one ignores it all."""

    def planned(self, names: "list[str]") -> None:
        """The models that will be reported, in order."""

    def started(self, name: str, reason: str) -> None:
        """Work on a model begins. Not called for a skip."""

    def fetching(self, count: int) -> None:
        """This many sources are fetched now, which may show that there is no work. Zero once they are in."""

    def finished(self, result: ModelResult) -> None:
        """Called once for each planned model."""

    def note(self, text: str) -> None:
        """Something about the run as a whole, such as waiting for a lock."""

    def log(self, text: str) -> None:
        """Detail for the log alone, such as a library's part of a traceback."""

    def uses_release(self, release: "str | None", commit: "str | None") -> None:
        """The release whose code runs, and the commit that it was made from."""
