"""Questions about past slots, for the few ticks that must ask."""

from itertools import islice

from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.zones import system_zone


def count_slots(cron: str, after: float, until: float) -> int:
    """0, 1, or 2 for any more."""
    return sum(slot <= until for slot in islice(upcoming(parse_cron(cron), after, system_zone()), 2))


def was_slot_dropped(backend: str, project_id: str, job: str, began: float, now: float) -> bool:
    for entry in Backends()[backend].read(project_id):
        if entry.unit.job == job and entry.unit.cron and entry.active:
            slots = count_slots(entry.unit.cron, max(began, entry.unit.since), now)
            # systemd merges the first into the run in progress, and fires for a second by itself.
            return slots == 1 if backend == "systemd" else slots > 0
    return False
