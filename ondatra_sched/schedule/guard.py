"""Tells the slots of a schedule from the other times at which its unit fires. On the idle path.

It asks whether a slot has passed since the last one was served, and not whether now is a slot, so a
firing that comes late, as after sleep, still counts.
"""

import time

from ondatra_sched import TYPE_CHECKING
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.stamps import stamp
from ondatra_sched.schedule import memory

if TYPE_CHECKING:
    from collections.abc import Callable

EARLY_SECONDS = 20  # a scheduler's clock may be a little ahead of ours
_KEPT_SECONDS = 7 * 86400  # after this, the slots are computed again, by any new rules of the zone
_WRONG_CLOCK_SECONDS = 26 * 3600  # no move to another zone sets a clock back further


class Guard:
    def __init__(self, layout: Layout, job: str, cron: str, since: float, zone: str) -> None:
        self._layout = layout
        self._job = job
        self._cron = cron
        self._since = since
        self._zone = zone
        self._key = repr((cron, since, zone, stamp(memory.LOCALTIME), time.timezone, time.tzname))
        self._slots: tuple[int, ...] = ()
        self.is_in_its_zone = False  # the cron has the same slots on the machine's clock

    def load(self, check_units: "Callable[[], list[str]]") -> "list[str]":
        """Find the slots to come. Before computing them, call `check_units`, and return its notes."""
        now = time.time()
        kept = memory.recall(self._layout, memory.SLOTS + self._job)
        match kept:
            case (self._key, float(made), _, bool(is_same), tuple(slots)) if (
                slots and made <= now < made + _KEPT_SECONDS and slots[-1] > now + EARLY_SECONDS
            ):
                self._slots, self.is_in_its_zone = slots, is_same
                return []
        try:
            key, notes = self._key, check_units()
        except OndatraError as error:  # with no key, the next firing tries again
            key, notes = "", [f"the schedule was not checked against the machine's time zone: {error}"]
        from ondatra_sched.cron.parse import parse_cron
        from ondatra_sched.cron.superset import is_same_on
        from ondatra_sched.schedule.slots import slots_ahead
        from ondatra_sched.schedule.zones import named_zone, system_zone

        cron, zone = parse_cron(self._cron), named_zone(self._zone) if self._zone else system_zone()
        served = self._served()
        match kept:
            case (_, float(made), int(offset), _, _) if cron.is_fixed_time and not self._zone:
                # The schedule moves with the machine, so what was served is a time of day.
                if (moved := offset - zone.offset(made)) and served > self._since:
                    served += moved
                    self._keep(memory.FIRED, served)
        self.is_in_its_zone = is_same_on(cron, zone, system_zone(), zone.moment(now).year)
        self._slots = slots_ahead(cron, zone, served, now, now + _KEPT_SECONDS)
        self._keep(memory.SLOTS, (key, now, zone.offset(now), self.is_in_its_zone, self._slots))
        return notes

    def take_slot(self, early: float = 0) -> bool:
        """Mark every slot up to `early` seconds from now as served. Return whether any was not yet."""
        now, served = time.time(), self._served()
        passed = [slot for slot in self._slots if served < slot <= now + early]
        if passed:
            self._keep(memory.FIRED, float(max(now, *passed)))
        return bool(passed)

    def _served(self) -> float:
        fired = memory.recall(self._layout, memory.FIRED + self._job)
        now = time.time()
        # An instant far ahead was taken from a wrong clock, and must not hold back every slot until then.
        limit = now + _WRONG_CLOCK_SECONDS
        known = (at for at in (fired, self._since) if isinstance(at, float) and at < limit)
        return max(known, default=now - 60)

    def _keep(self, name: str, value: "float | tuple[str, float, int, bool, tuple[int, ...]]") -> None:
        try:  # noqa: SIM105 (contextlib is too slow to import here)
            memory.keep(self._layout, name + self._job, value)
        except OSError:
            pass  # the run must go ahead, and will report the disk
