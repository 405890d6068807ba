"""Describes how schedulers differ, so that no code outside a driver asks for one by name. On the idle path.

Each backend is a package with `TRAITS` in its `__init__` and a subclass of `Backend` in its `driver`.
"""

from ondatra_sched.project.layout import Layout

NAMES = ("systemd", "launchd", "schtasks", "crontab", "kubernetes")  # in order of preference


class Traits:
    """Holds the facts about one scheduler. Each backend overrides those that differ."""

    tool = ""  # the program through which it is driven, without which it is not asked for its units
    default_on = ""  # "darwin", "win32" or "unix"
    is_remote = False  # its ticks run on another machine, from a copy of the project
    has_watcher = False  # it can start a unit when a file is saved
    dates_output = False  # its log puts the time on each line
    kills_on_removal = False  # removing or replacing a unit ends its process
    starts_every_trigger = False  # even while the last process is still there
    drops_slots_in_mid_run = False  # and never fires for them afterwards
    can_exec = True  # its processes can replace themselves

    @staticmethod
    def unit_files(project_id: str, job: str) -> "tuple[str, str]":
        """Return the paths of a unit's definition and of its unrotated log, where a tick needs them."""
        return "", ""

    @staticmethod
    def after_tick(layout: Layout, job: str) -> None:
        """Tell the scheduler how the tick went, if it needs more than the exit code."""


def traits_of(backend: str) -> type[Traits]:
    # importlib would add an import to the idle path.
    found: type[Traits] = __import__(f"ondatra_sched.schedule.{backend}", fromlist=["TRAITS"]).TRAITS
    return found
