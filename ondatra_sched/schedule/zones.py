"""Finds the zone that the OS schedules in, and the one that `TZ` names."""

import os
import sys
from datetime import UTC
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ondatra_sched.cron.zone import Zone

_LOCALTIME = "/etc/localtime"


def system_zone() -> Zone:
    if sys.platform == "win32":
        return Zone("local time", None)
    try:
        with open(_LOCALTIME, "rb") as file:
            rules = ZoneInfo.from_file(file)
    except (OSError, ValueError):
        return Zone("UTC", UTC)  # as the C library takes it
    _, is_named, name = os.path.realpath(_LOCALTIME).rpartition("/zoneinfo/")
    return Zone(name if is_named else "local time", rules)


def shell_zone() -> Zone:
    name = os.environ.get("TZ", "").removeprefix(":")
    if not name:
        return system_zone()
    try:
        return Zone(name, ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return Zone("local time", None)  # a rule such as CET-1CEST, which the C library reads
