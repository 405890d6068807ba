"""Finds the zone that the OS schedules in, the one that `TZ` names, and any other by its name."""

import os
import sys
from datetime import UTC
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import OndatraError
from ondatra_sched.schedule.memory import LOCALTIME

UNNAMED = "local time"


def system_zone() -> Zone:
    if sys.platform == "win32":
        return Zone(UNNAMED, None)
    try:
        with open(LOCALTIME, "rb") as file:
            rules = ZoneInfo.from_file(file)
    except (OSError, ValueError):
        return Zone("UTC", UTC)  # as the C library takes it
    _, is_named, name = os.path.realpath(LOCALTIME).rpartition("/zoneinfo/")
    return Zone(name if is_named else UNNAMED, rules)


def shell_zone() -> Zone:
    name = os.environ.get("TZ", "").removeprefix(":")
    if not name:
        return system_zone()
    try:
        return Zone(name, ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return Zone(UNNAMED, None)  # a rule such as CET-1CEST, which the C library reads


def named_zone(name: str) -> Zone:
    try:
        return Zone(name, ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise OndatraError(f"This machine has no time zone {name!r}.", "Run `pip install tzdata`.") from None
