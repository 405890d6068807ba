"""Schedules with systemd's user timers. On the idle path."""

from ondatra_sched.schedule.traits import Traits


class TRAITS(Traits):
    tool = "systemctl"
    default_on = "unix"
    has_watcher = True
    dates_output = True
