"""Schedules with the user's crontab. On the idle path."""

from ondatra_sched.schedule.traits import Traits


class TRAITS(Traits):
    tool = "crontab"
    default_on = "unix"
    starts_every_trigger = True
