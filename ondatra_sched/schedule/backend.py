"""Defines what each scheduler's driver must offer."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from ondatra_sched.cron.expression import Cron, as_list
from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import WRONG_USAGE, OndatraError
from ondatra_sched.schedule.programs import Reply
from ondatra_sched.schedule.traits import traits_of
from ondatra_sched.schedule.unit import Entry, File, Unit, write_record

MODULE_ARGUMENTS = ("-P", "-m", "ondatra_sched")

# Control characters, bytes that are not UTF-8, and what XML cannot hold.
_UNWRITABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Backend(ABC):
    name: ClassVar[str]

    def __init__(self, zone: Zone, now: float) -> None:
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
        unit = unit._replace(zone=self.zone.name, year=self.year, clock=self.clock_digest(self.year))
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

    def clock_digest(self, year: int) -> int:
        """Return a digest of the clock changes that the files hold, or 0 if they hold none."""
        return 0

    def clock_problem(self, unit: Unit) -> str:
        """Return why the unit's times no longer suit the machine's zone, or "" if they do."""
        return ""

    def explain_absence(self, error: OndatraError) -> OndatraError:
        """Return the error for a default scheduler whose `prepare` failed, with no other to use."""
        return error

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


def cannot_hold(cron: Cron, scheduler: str, reason: str, fix: str) -> OndatraError:
    return OndatraError(f'{scheduler} cannot hold "{cron.text}": {reason}.', fix, WRONG_USAGE)


def cannot_join_days(cron: Cron, scheduler: str) -> OndatraError:
    either = [
        *cron.text.split()[:2],
        as_list(cron.day.values),
        cron.text.split()[3],
        as_list(cron.weekday.values),
    ]
    return cannot_hold(
        cron,
        scheduler,
        "a day field begins with *, so cron needs both the date and the weekday to match",
        f'Make one of the two a bare *. To run when either matches, write "{" ".join(either)}".',
    )


def unwritable(path: str, character: str, scheduler: str) -> OndatraError:
    return OndatraError(
        f"The path {path!a} holds {character}, for which {scheduler} has no escape.",
        "Rename that folder.",
        WRONG_USAGE,
    )
