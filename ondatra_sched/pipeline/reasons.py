"""Why a table is written or skipped. A reason is a value, and becomes prose only here."""

from enum import Enum
from typing import NamedTuple


class Cause(Enum):
    """Each value is its wording, with a place for the reason's subject."""

    FIRST_BUILD = "first build"
    FORCED = "asked for with {}"
    RESTORED = "restored: another client {} it"
    DAMAGED = "another client {} it"
    KIND = "its kind changed"
    KIND_OR_KEY = "its kind or key changed"
    SQL = "its SQL changed"
    CODE = "its code changed"
    DEFINITION = "{} changed"
    DATE = "the date changed"
    CLOCK = "the hour, day or month that it uses changed"
    COLLATION = "a collation of its inputs changed"
    SETTINGS = "a setting in config/ changed"
    ZONE = "the time zone changed"
    ENGINE = "ondatra-sched or DuckDB was upgraded"
    COLUMNS = "the columns of its inputs changed"
    ORDER = "the order of its rows now matters, or no longer does"
    VOLATILE = "{}, so it runs every time"
    OTHER_INPUTS = "it reads other tables now"
    INPUTS = "{}"
    # The rest are reasons to skip.
    UNCHANGED = "unchanged"
    SOURCE_UNCHANGED = "source unchanged"
    NOT_DUE = "fetched within the last {}"
    PASSES_THROUGH = "a view; {}"
    SAME_RESULT = "{}; its query gave the same rows"


class Reason(NamedTuple):
    cause: Cause
    subject: str = ""
    fallback: Exception | None = None  # why a change of its inputs is not applied as a change

    def __str__(self) -> str:
        return self.headline + (f"; not incremental: {self.fallback}" if self.fallback else "")

    @property
    def headline(self) -> str:
        return self.cause.value.format(self.subject)


def listed(changes: list[str]) -> str:
    changes = list(dict.fromkeys(changes))
    return ", ".join(changes[:3]) + (f" and {len(changes) - 3} more" if len(changes) > 3 else "")
