"""Schedules with launchd agents. On the idle path."""

import os

from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.schedule.argv import WATCHER
from ondatra_sched.schedule.traits import Traits


def agent_file(project_id: str, job: str, extension: str) -> str:
    suffix = {PIPELINE: "", WATCHER: "_watch"}.get(job, f".{job}")
    name = f"sh.ondatra.{project_id}{suffix}{extension}"
    return os.path.join(os.path.expanduser("~"), "Library", "LaunchAgents", name)


class TRAITS(Traits):
    tool = "launchctl"
    default_on = "darwin"
    has_watcher = True
    kills_on_removal = True

    @staticmethod
    def unit_files(project_id: str, job: str) -> "tuple[str, str]":
        return agent_file(project_id, job, ".plist"), agent_file(project_id, job, ".log")
