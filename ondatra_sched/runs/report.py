"""What a run says of itself. On the idle path, so these are plain classes."""

SKIP = "skip"
INCREMENTAL = "incremental"
REBUILD = "rebuild"
FAILED = "failed"
BLOCKED = "blocked"


class ModelResult:
    """One line of a run. A failure's `reason` is the whole error, and may have several lines."""

    __slots__ = ("action", "deleted", "inserted", "ms", "name", "reason", "warnings")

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

    def as_json(self) -> "dict[str, object]":
        return {
            "name": self.name,
            "action": self.action,
            "reason": self.reason,
            "inserted": self.inserted,
            "deleted": self.deleted,
            "ms": self.ms,
            "warnings": list(self.warnings),
        }


class Observer:
    """Hears of a run as it goes. This one ignores it all."""

    def planned(self, names: "list[str]") -> None:
        """The models that will be reported, in order."""

    def started(self, name: str, reason: str) -> None:
        """Work on a model begins. Not called for a skip."""

    def finished(self, result: ModelResult) -> None:
        """Called once for each planned model."""

    def note(self, text: str) -> None:
        """Something about the run as a whole, such as waiting for a lock."""
