"""What a table's builds and changes have taken, and which of the two to choose next."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ondatra_sched.pipeline.state.store import State
from ondatra_sched.warehouse.session import Session

if TYPE_CHECKING:
    from ondatra_sched.pipeline.incremental.program import Program

FORMAT = 1  # what was remembered in another format is forgotten
BYTES_PER_ROW = 50  # in a file; a guess is enough

# A stage costs each change several statements. A build below both of these is quicker than that.
SECONDS_FOR_STAGES = 0.03
ROWS_FOR_STAGES = 50_000
_QUICKEST_CHANGE = 0.008  # seconds; no change beats a build that takes less
_LEAST_BUDGET = 0.06  # seconds; below this, timings are mostly noise
# A rebuild costs more than its build: a larger commit, and finding what changed for the dependants.
_REBUILD_PER_BUILD = 1.25
_LONGEST_PAUSE = 256
_PAUSE_AFTER_RACE = 64
_MOST_CREDIT = 3  # losses that earlier wins can make up for
# A build with stages may take this many times as long as the query alone.
_MOST_COST_OF_STAGES = 8
# Roughly what compiling a query, and binding the statements of a change, take.
_SECONDS_PER_CHARACTER = 0.00001
_SECONDS_PER_COLUMN = 0.0003


def is_forced() -> bool:
    """Tell whether changes are applied whatever they cost, and our own faults are fatal, as in tests."""
    return os.environ.get("ONDATRA_INCREMENTAL") == "always"


def stopwatch(session: Session) -> Callable[[], float]:
    """Return a function that tells the seconds since now, less waits for a busy machine or other workers."""
    wall, processor = time.perf_counter() - session.seconds_waited(), time.process_time()
    return lambda: min(time.perf_counter() - session.seconds_waited() - wall, time.process_time() - processor)


class Attempt:
    """Times the work on a change that is wasted if the table is rebuilt after all."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._seconds = stopwatch(session)

    def seconds(self) -> float:
        return self._seconds()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        spent = self._seconds()
        self._seconds = lambda: spent
        yield
        since = stopwatch(self._session)
        self._seconds = lambda: spent + since()


@dataclass
class Costs:
    """All that is remembered of one table, in `State.incremental`."""

    build_seconds: float = 0
    build_rows: int = 0  # in its inputs then
    change_seconds: float = 0  # a moving average of the small changes since
    query_takes_over: float = 0  # seconds, in which the query as written did not end
    losses: int = 0  # small changes in a row that took longer than a rebuild; below 0, those that took less
    pause: int = 0  # rebuilds to go before a change is tried again
    refusal: str = ""  # why no change can be applied to the table as it was built
    is_hopeless: bool = False  # nor would stages help
    program: "Program | None" = None
    stages: dict[str, list[int]] = field(default_factory=dict)  # the fingerprint of each, by its key

    @staticmethod
    def of(state: State) -> "Costs":
        known = dict(state.incremental)
        return Costs(**known) if known.pop("format", None) == FORMAT else Costs()

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT} | {name: value for name, value in vars(self).items() if value}

    @property
    def prefers_rebuild(self) -> bool:
        return (self.pause > 0 or 0 < self.build_seconds < _QUICKEST_CHANGE) and not is_forced()

    @property
    def time_to_beat(self) -> float:
        """The seconds in which the query as written would be quicker than a change; 0 if that is unlikely."""
        seconds = self.change_seconds / _REBUILD_PER_BUILD
        least = max(self.build_seconds / _MOST_COST_OF_STAGES, 2 * self.query_takes_over, _QUICKEST_CHANGE)
        return seconds if seconds > least and self.stages and not is_forced() else 0

    def repays_stages(self, rows: int) -> bool:
        is_slow = rows >= ROWS_FOR_STAGES or (self.build_seconds >= SECONDS_FOR_STAGES and not is_forced())
        return is_slow and not (self.prefers_rebuild or self.is_hopeless)

    def budget(self, rows: int) -> float:
        """Return the seconds after which a change is given up, for inputs of this size."""
        return max(self._rebuild_seconds(rows), _LEAST_BUDGET)

    def is_too_long(self, text: str, columns: int, rows: int) -> bool:
        """Tell whether a first change would use up its budget before it reads a row."""
        seconds = len(text) * _SECONDS_PER_CHARACTER + columns * _SECONDS_PER_COLUMN
        return seconds > self.budget(rows) and not is_forced()

    def is_loss(self, seconds: float, rows: int, share: float = 1) -> bool:
        return seconds > share * self._rebuild_seconds(rows)

    def note_build(self, seconds: float, rows: int) -> None:
        self.build_seconds, self.build_rows = round(seconds, 5), rows

    def note_change(self, *, is_loss: bool) -> None:
        """Pause for longer with each loss. A pause drops the stages, so one slow moment does not start it."""
        self.losses = self.losses + 1 if is_loss else max(min(self.losses, 0) - 1, -_MOST_CREDIT)
        if self.losses > bool(self.stages):
            self.pause = min(4 << min(self.losses, 8), _LONGEST_PAUSE)

    def note_seconds(self, seconds: float) -> None:
        self.change_seconds = round((3 * (self.change_seconds or seconds) + seconds) / 4, 5)

    @staticmethod
    def without_stages() -> "Costs":
        return Costs(pause=_PAUSE_AFTER_RACE)

    def _rebuild_seconds(self, rows: int) -> float:
        if not self.build_seconds:  # it was built before times were kept
            return 3600
        return self.build_seconds * _REBUILD_PER_BUILD * max(rows / max(self.build_rows, 1), 1)
