"""Schedules with Kubernetes CronJobs. On the idle path."""

from ondatra_sched.project.layout import Layout
from ondatra_sched.schedule.traits import Traits


class TRAITS(Traits):
    is_remote = True
    starts_every_trigger = True  # a slot that comes in mid-run starts when that run ends

    @staticmethod
    def after_tick(layout: Layout, job: str) -> None:
        from ondatra_sched.schedule.kubernetes.summary import write_summary

        write_summary(layout, job)
