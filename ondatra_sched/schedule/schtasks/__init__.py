"""Schedules with Windows Task Scheduler. On the idle path."""

from ondatra_sched.schedule.traits import Traits


class TRAITS(Traits):
    tool = "schtasks"
    default_on = "win32"
    drops_slots_in_mid_run = True
    can_exec = False
