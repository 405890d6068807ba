"""Computes the slots of a schedule, for the few ticks that must ask."""

import time

from ondatra_sched.cron.expression import Cron
from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.cron.zone import Zone
from ondatra_sched.schedule.backends import Backends

_MOST_SLOTS = 500


def slots_ahead(cron: Cron, zone: Zone, served: float, now: float, until: float) -> tuple[int, ...]:
    """Return the first slot after `served`, and those from `now` to the first after `until`."""
    slots = {next(upcoming(cron, served, zone))}
    for slot in upcoming(cron, now, zone):
        slots.add(slot)
        if slot > until or len(slots) == _MOST_SLOTS:
            break
    return tuple(sorted(slots))


class InstalledSlots:
    """Gives the slots of an installed unit, which has none once it is suspended or removed."""

    def __init__(self, backend: str, project_id: str, job: str) -> None:
        self._backend = Backends()[backend]
        firing = (entry.unit for entry in self._backend.read(project_id) if entry.active)
        self._unit = next((unit for unit in firing if unit.job == job and unit.cron), None)

    def any_since(self, instant: float) -> bool:
        if not (unit := self._unit):
            return False
        slots = upcoming(parse_cron(unit.cron), max(instant, unit.since), self._backend.zone_of(unit))
        return next(slots) <= time.time()

    def will_fire_again(self) -> bool:
        """Return whether the scheduler is sure to make up for a slot, once the job's process has gone."""
        last = self._unit and self._backend.last_firing(self._unit)
        return last is not None and self.any_since(last)
