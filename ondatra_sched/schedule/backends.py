"""The four schedulers: which to look in, and which to install in."""

import os
import sys
import time
from importlib import import_module
from shutil import which

from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import WRONG_USAGE, OndatraError, nearest_hint
from ondatra_sched.schedule.backend import Backend
from ondatra_sched.schedule.unit import Entry
from ondatra_sched.schedule.zones import system_zone

NAMES = ("systemd", "launchd", "schtasks", "crontab")
NATIVE = {"darwin": "launchd", "win32": "schtasks"}.get(sys.platform, "systemd")


class Backends:
    """Each is made once for a command, so the OS is asked nothing twice."""

    def __init__(self, zone: Zone | None = None) -> None:
        self.zone = zone or system_zone()
        self.now = time.time()
        self.doubts: list[OndatraError] = []  # of schedulers that could not be read
        self._made: dict[str, Backend] = {}

    def __getitem__(self, name: str) -> Backend:
        if name not in NAMES:
            hint = nearest_hint(name, list(NAMES), "backends")
            raise OndatraError(f"There is no backend named {name!r}.", hint, WRONG_USAGE)
        if name not in self._made:
            driver = import_module(f"ondatra_sched.schedule.{name}.driver")
            self._made[name] = getattr(driver, name.capitalize())(self.zone, self.now)
        return self._made[name]

    def read(self, project_id: str = "") -> list[Entry]:
        """From whichever holds them. One that cannot be read does not hide the others."""
        entries = []
        self.doubts = []
        for name in filter(_may_hold_units, NAMES):
            try:
                entries += self[name].read(project_id)
            except OndatraError as error:
                if name != "crontab" or _was_crontab_chosen():  # many users are denied cron
                    self.doubts.append(error)
            except OSError as error:
                self.doubts.append(
                    OndatraError(f"Cannot read {error.filename}: {error.strerror}.", "Check it.")
                )
        return entries

    def choose(self) -> Backend:
        """The OS's own, or else a running cron."""
        try:
            self[NATIVE].prepare()
        except OndatraError as error:
            if NATIVE != "systemd":
                raise
            if which("crontab") and not self["crontab"].problems():
                return self["crontab"]
            if os.path.isdir("/run/systemd/system"):
                raise
            raise OndatraError(
                "There is no scheduler on this machine: no systemd user manager, and no running cron.",
                "Install cron and start it (`service cron start`). Or, as is usual for a container, "
                "have the host's scheduler run `ondatrasql run` in it.",
            ) from error
        return self[NATIVE]


def _may_hold_units(name: str) -> bool:
    if name == "crontab" and sys.platform == "darwin":  # merely asking raises a permission dialog
        return _was_crontab_chosen()
    return name == NATIVE or bool(which({"systemd": "systemctl", "launchd": "launchctl"}.get(name, name)))


def _was_crontab_chosen() -> bool:
    from ondatra_sched.schedule.crontab.driver import backup_path

    return os.path.exists(backup_path())
