"""Questions about past slots, for the few ticks that must ask."""

from itertools import islice

from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.zones import system_zone


def count_slots(cron: str, after: float, until: float) -> int:
    """0, 1, or 2 for any more."""
    return sum(slot <= until for slot in islice(upcoming(parse_cron(cron), after, system_zone()), 2))


def count_installed_slots(backend: str, project_id: str, job: str, after: float, until: float) -> int:
    """The same for a unit, which has none once it is suspended or removed."""
    for entry in Backends()[backend].read(project_id):
        if entry.unit.job == job and entry.unit.cron and entry.active:
            return count_slots(entry.unit.cron, max(after, entry.unit.since), until)
    return 0
