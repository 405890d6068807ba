"""Whether a cron daemon runs, which a `crontab` program alone does not prove."""

import os
import re
import sys

from ondatra_sched.schedule.programs import call


def is_cron_running() -> bool:
    if sys.platform == "linux":
        return any(_is_cron(pid) for pid in os.listdir("/proc") if pid.isdigit())
    return sys.platform == "darwin" or call(["pgrep", "-x", "cron"]).code == 0  # macOS starts it on demand


def _is_cron(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/status", encoding="latin-1") as file:
            status = file.read()
    except OSError:
        return False
    is_dead_or_in_a_container = re.search(r"^State:\tZ|^NSpid:\t\d+\t", status, re.MULTILINE)
    return status.startswith(("Name:\tcron\n", "Name:\tcrond\n")) and not is_dead_or_in_a_container
