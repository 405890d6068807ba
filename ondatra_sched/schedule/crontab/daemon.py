"""Finds out whether a cron daemon runs and will see an edit, which a `crontab` program does not prove."""

import os
import re
import sys
import time

from ondatra_sched.schedule.programs import call

_SPOOLS = ("/var/spool/cron/crontabs", "/var/spool/cron", "/var/at/tabs", "/var/cron/tabs")
_PID_FILES = ("/run/crond.pid", "/run/cron.pid")
_FILE_CLOCK_LAG_SECONDS = 0.02


def wait_until_an_edit_would_show() -> None:
    """Wait for the next second, since cron may never load a second edit made within one."""
    for spool in filter(os.path.exists, _SPOOLS):
        left = int(os.path.getmtime(spool)) + 1 + _FILE_CLOCK_LAG_SECONDS - time.time()
        if 0 < left < 2:  # more means that the clock was set back
            time.sleep(left)


def is_cron_running() -> bool:
    if sys.platform == "linux":
        if not os.access("/proc/1/status", os.R_OK):  # /proc is mounted with hidepid
            return _has_live_pid_file()
        return any(_is_cron(pid) for pid in os.listdir("/proc") if pid.isdigit())
    return sys.platform == "darwin" or call(["pgrep", "-x", "cron"]).code == 0  # macOS starts it on demand


def _has_live_pid_file() -> bool:
    for path in filter(os.path.exists, _PID_FILES):
        try:
            with open(path, "rb") as file:
                os.kill(int(file.read()), 0)  # signal 0 only asks
        except (ProcessLookupError, ValueError):
            continue
        except PermissionError:  # it is there, and it is root's
            pass
        return True
    return False


def _is_cron(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/status", encoding="latin-1") as file:
            status = file.read()
    except OSError:
        return False
    is_dead_or_in_a_container = re.search(r"^State:\tZ|^NSpid:\t\d+\t", status, re.MULTILINE)
    return status.startswith(("Name:\tcron\n", "Name:\tcrond\n")) and not is_dead_or_in_a_container
