"""Answers questions about past slots, for the few ticks that must ask."""

import time

from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.zones import system_zone


def has_passed(cron: str, after: float) -> bool:
    """Return whether a slot lies between `after` and now."""
    return next(upcoming(parse_cron(cron), after, system_zone())) <= time.time()


class InstalledSlots:
    """Gives the slots of an installed unit, which has none once it is suspended or removed."""

    def __init__(self, backend: str, project_id: str, job: str) -> None:
        self._backend = Backends()[backend]
        firing = (entry.unit for entry in self._backend.read(project_id) if entry.active)
        self._unit = next((unit for unit in firing if unit.job == job and unit.cron), None)

    def any_since(self, instant: float) -> bool:
        return self._unit is not None and has_passed(self._unit.cron, max(instant, self._unit.since))

    def will_fire_again(self) -> bool:
        """Return whether the scheduler is sure to make up for a slot, once the job's process has gone."""
        last = self._unit and self._backend.last_firing(self._unit)
        return last is not None and self.any_since(last)
