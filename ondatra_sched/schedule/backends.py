"""Decides which schedulers to look in, and which to install in."""

import sys
import time
from importlib import import_module
from shutil import which

from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.project.layout import Layout
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.traits import NAMES, traits_of
from ondatra_sched.schedule.unit import Entry
from ondatra_sched.schedule.zones import system_zone

_PLATFORM = sys.platform if sys.platform in ("darwin", "win32") else "unix"
NATIVE, *_FALLBACKS = (name for name in NAMES if traits_of(name).default_on == _PLATFORM)


class Backends:
    """Makes each driver once for a command, so that the OS is asked nothing twice."""

    def __init__(self, zone: Zone | None = None, layout: Layout | None = None) -> None:
        self.layout = layout
        self.zone = zone or system_zone()
        self.now = time.time()
        self.read_errors: list[OndatraError] = []  # of schedulers that could not be read
        self._made: dict[str, Backend] = {}

    def __getitem__(self, name: str) -> Backend:
        if name not in NAMES:
            hint = nearest_hint(name, list(NAMES), "backends")
            raise OndatraError(f"There is no backend named {name!r}.", hint, WRONG_USAGE)
        if name not in self._made:
            driver = import_module(f"ondatra_sched.schedule.{name}.driver")
            self._made[name] = getattr(driver, name.capitalize())(self.zone, self.now, self.layout)
        return self._made[name]

    def read(self, project_id: str = "") -> list[Entry]:
        """Return the units of every scheduler. One that cannot be read does not hide the others."""
        entries = []
        self.read_errors = []
        for name in filter(_may_hold_units, NAMES):
            try:
                entries += self[name].read(project_id)
                self.read_errors += self[name].read_errors
            except OndatraError as error:
                self.read_errors.append(error)
            except OSError as error:
                self.read_errors.append(
                    OndatraError(f"Cannot read {error.filename}: {error.strerror}.", "Check it.")
                )
        return entries

    def require_all_read(self) -> None:
        """Raise if a scheduler that is known to hold units could not be asked for them."""
        for backend in self._made.values():
            if backend.read_errors:
                raise backend.read_errors[0]

    def choose(self) -> Backend:
        """Return the OS's own scheduler, or else another that is running."""
        try:
            self[NATIVE].prepare()
        except OndatraError as error:
            for name in _FALLBACKS:
                if which(traits_of(name).tool) and not self[name].problems():
                    return self[name]
            raise self[NATIVE].explain_absence(error) from None
        return self[NATIVE]


def _may_hold_units(name: str) -> bool:
    tool = traits_of(name).tool
    return name == NATIVE or not tool or bool(which(tool))
