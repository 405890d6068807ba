"""Defines what each scheduler's driver must offer."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple, Protocol
from zlib import crc32

from ondatra_sched.cron.expression import Cron
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.superset import is_same_everywhere, is_same_on, supersets
from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.schedule.programs import Reply
from ondatra_sched.schedule.run_state import RunState
from ondatra_sched.schedule.traits import traits_of
from ondatra_sched.schedule.unit import Entry, File, Unit, write_record
from ondatra_sched.schedule.zones import named_zone

MODULE_ARGUMENTS = ("-P", "-m", "ondatra_sched")

# Control characters, bytes that are not UTF-8, and what XML cannot hold.
_UNWRITABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Timing(NamedTuple):
    """Says when a unit's files fire."""

    cron: Cron  # the unit's own, or a superset of it
    clock: Zone  # in which the scheduler reads it
    is_exact: bool  # it fires at the slots and at no other time
    guard: tuple[str, ...]  # for the unit's argv


class Log(Protocol):
    def tail(self, count: int) -> list[str]: ...

    def follow(self) -> Iterator[str]: ...


class Backend(ABC):
    name: ClassVar[str]

    def __init__(self, zone: Zone, now: float, layout: Layout | None) -> None:
        self.layout = layout  # of the project that the command is about, if it is about one
        self.read_errors: list[OndatraError] = []  # of the last `read`, for units that it had to leave out
        self.traits = traits_of(self.name)
        self.zone = zone
        self.now = now
        self.year = zone.moment(now).year
        self.is_restoring = False  # then a failing step does not stop the next

    def render(self, unit: Unit) -> Entry:
        """Return the unit's files without writing them, or refuse what the scheduler cannot hold."""
        for path in (unit.root, *unit.program):
            if stray := _UNWRITABLE.search(path):
                raise unwritable(path, f"U+{ord(stray[0]):04X}", self.name)
        unit = unit._replace(zone=(self.traits.is_remote and unit.zone) or self.zone.name, year=self.year)
        unit = unit._replace(clock=self.digest(unit))
        record = write_record(unit, self.checked_text(self.files(unit, "")))
        return Entry(self.name, unit, self.files(unit, record), active=not unit.suspended)

    @abstractmethod
    def files(self, unit: Unit, record: str) -> tuple[File, ...]: ...

    @abstractmethod
    def checked_text(self, files: Sequence[File]) -> str:
        """Return the part of the files that the record's checksum covers, so that an edit shows."""

    @abstractmethod
    def prepare(self) -> None:
        """Raise, before an install, if the scheduler cannot be used here."""

    @abstractmethod
    def read(self, project_id: str = "") -> list[Entry]:
        """Return the units of one project, or of all."""

    @abstractmethod
    def apply(self, put: Sequence[Entry], drop: Sequence[Unit]) -> None:
        """Write and remove units, without starting or stopping any run."""

    @abstractmethod
    def start(self, unit: Unit) -> None:
        """Have the scheduler start a run, and do not wait for it."""

    def label(self, unit: Unit) -> str:
        """Return the name by which the scheduler's own tools know the unit."""
        return unit.name

    def program(self) -> tuple[str, ...]:
        """Return the program with its links unresolved, so that it outlasts an upgrade that repoints them."""
        if os.path.basename(sys.argv[0]) == "ondatrasql" and os.path.isfile(sys.argv[0]):
            return (os.path.abspath(sys.argv[0]),)
        return (sys.executable, *MODULE_ARGUMENTS)

    def missing_program(self, unit: Unit) -> str:
        """Return the path of a program that the unit needs and this machine lacks, or ""."""
        paths = (word for word in unit.program if os.path.isabs(word))
        return next((path for path in paths if not os.access(path, os.X_OK)), "")

    def zone_of(self, unit: Unit) -> Zone:
        return named_zone(unit.timezone) if unit.timezone else self.zone

    def timing(self, unit: Unit) -> Timing:
        """Return the unit's cron if the scheduler can say it, and otherwise a superset with a guard."""
        cron, zone = parse_cron(unit.cron), self.zone_of(unit)
        clock = self.clock_for(cron, zone)
        if self.can_say(cron) and is_same_on(cron, zone, clock, unit.year):
            fired, is_exact = cron, not self.fires_on_extra_days(cron)
        else:
            fired, is_exact = self._first_to_fit(supersets(cron, zone, clock, unit.year)), False
        # An exact file needs the guard too if it would be wrong once the machine is in another zone.
        may_go_wrong = clock is self.zone and zone is not clock and not is_same_everywhere(cron)
        guard = (unit.cron, str(unit.since), *([] if zone is self.zone else [zone.name]))
        if is_exact:
            guard = (*guard, "yes") if may_go_wrong else ()
        return Timing(fired, clock, is_exact, guard)

    def clock_for(self, cron: Cron, zone: Zone) -> Zone:
        """Return the zone in which the scheduler is to read the times of a cron that is meant for `zone`."""
        return self.zone

    def can_say(self, cron: Cron) -> bool:
        """Return whether the scheduler's calendar has a form for the cron's days."""
        return all(rule.is_plain for rule in cron.day_rules)

    def fires_on_extra_days(self, cron: Cron) -> bool:
        """Return whether the scheduler is known to fire too often for a cron that it can say."""
        return False

    def check_limits(self, cron: Cron) -> None:
        """Raise if the scheduler's calendar is too small for a cron that it can say."""
        return

    def digest(self, unit: Unit) -> int:
        """Return a digest of what the files take from outside the unit, or 0 if they take nothing."""
        if not unit.cron or (not unit.timezone and self.can_say(parse_cron(unit.cron))):
            return 0
        return crc32(repr([field[:3] for field in self.timing(unit).cron[1:]]).encode())

    def why_outdated(self, unit: Unit) -> str:
        """Return why the unit's files must be written anew, or "" if they need not be."""
        return "" if unit.clock == self.digest(unit) else self.zone_change(unit)

    def zone_change(self, unit: Unit) -> str:
        now = "has new rules" if unit.zone == self.zone.name else f"is now {self.zone.name}"
        return f"The time zone has changed: it was {unit.zone} at install, and {now}."

    def explain_absence(self, error: OndatraError) -> OndatraError:
        """Return the error for a default scheduler whose `prepare` failed, with no other to use."""
        return error

    def runs(self, unit: Unit, home: Layout | None) -> RunState:
        return RunState(home, unit.job, self.now)

    def log(self, unit: Unit) -> Log | None:
        """Return the scheduler's log, where the runs leave none in the project's folder."""
        return None

    def last_firing(self, unit: Unit) -> float | None:
        """Return the instant after which the scheduler is sure to make up for any slot, if there is one."""
        return None

    def finish_install(self, root: str) -> list[str]:
        """Take the last steps of an install, and return what the user should know."""
        return []

    def overrides(self, unit: Unit) -> list[str]:
        """Return the edits that lie outside the unit's own files, each with its fix."""
        return []

    def problems(self) -> list[str]:
        """Return what keeps every unit from firing, each with its fix."""
        return []

    def require_success(self, reply: Reply, hint: str) -> None:
        if reply.code and not self.is_restoring:
            raise reply.error(hint)

    def _first_to_fit(self, crons: Sequence[Cron]) -> Cron:
        for cron in crons[:-1]:
            with suppress(OndatraError):
                self.check_limits(cron)
                return cron
        return crons[-1]


def cannot_hold(cron: Cron, scheduler: str, reason: str, fix: str) -> OndatraError:
    return OndatraError(f'{scheduler} cannot hold "{cron.text}": {reason}.', fix, WRONG_USAGE)


def unwritable(path: str, character: str, scheduler: str) -> OndatraError:
    return OndatraError(
        f"The path {path!a} holds {character}, for which {scheduler} has no escape.",
        "Rename that folder.",
        WRONG_USAGE,
    )
