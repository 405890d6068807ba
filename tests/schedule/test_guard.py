"""A unit's file and the real guard together, over four years, against cronsim.

The file is expanded by each platform's rules. The clock and the guard's memory are the test's own.
"""

import time
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from ondatra_sched.cron.zone import Zone
from ondatra_sched.schedule import memory, zones
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.guard import EARLY_SECONDS, Guard
from ondatra_sched.schedule.traits import NAMES
from ondatra_sched.schedule.unit import Unit
from tests.cron.expressions import cronsim_between
from tests.schedule import expansion
from tests.schedule.test_exactness import NOON, need

pytestmark = pytest.mark.usefixtures("cluster_settings")

START = datetime(2027, 1, 5, tzinfo=UTC).timestamp()
END = datetime(2030, 12, 30, tzinfo=UTC).timestamp()
DAY = 86400
PARIS, NEW_YORK, SYDNEY = "Europe/Paris", "America/New_York", "Australia/Sydney"

# The cron, its zone and the machine's.
CASES = [
    ("0 18 L * *", NEW_YORK, PARIS),
    ("30 0 * * 5L", SYDNEY, "America/Santiago"),
    ("45 23 L 2,12 *", "Pacific/Pago_Pago", "Pacific/Kiritimati"),  # 25 hours apart
    ("0 9 * * 2#2", "Asia/Kathmandu", NEW_YORK),
    ("30 2 * 3,10 0", PARIS, NEW_YORK),  # skipped and repeated in its own zone
    ("30 1 * 3,10 0L", "UTC", PARIS),  # in the second pass of the machine's repeated hour
    ("30 2 * * 0L", PARIS, PARIS),
    ("0 0 */2 * 1", "", PARIS),
    ("0 6 */2 * 5L", NEW_YORK, "UTC"),
]


@cache
def slots_of(cron, zone):
    start, end = (datetime.fromtimestamp(at, ZoneInfo(zone)) for at in (START, END))
    return cronsim_between(cron, start, end)


def firings_of(backend, content, machine):
    if backend == "systemd":
        need("systemd-analyze")
        return expansion.systemd_instants(expansion.on_calendar(content), START, 400, machine)
    if backend == "crontab":
        return slots_of(expansion.crontab_fields(content), machine)
    zone = ZoneInfo(expansion.kubernetes_zone(content) if backend == "kubernetes" else machine)
    midnights = (
        (datetime(day.year, day.month, day.day, tzinfo=zone), minutes)
        for day, minutes in getattr(expansion, f"by_{backend}")(content).items()
    )
    walls = (day + timedelta(minutes=minute) for day, minutes in midnights for minute in minutes)
    return sorted({instant for wall in walls for instant in instants(backend, wall)})


def instants(backend, wall):
    """Kubernetes fires whenever the clock shows the time. The others fire once, after a gap if need be."""
    is_skipped = wall.astimezone(UTC).astimezone(wall.tzinfo).hour != wall.hour
    if backend == "kubernetes":
        return [] if is_skipped else [wall.timestamp(), wall.replace(fold=1).timestamp()]
    return [(wall.replace(minute=0) if is_skipped and backend == "schtasks" else wall).timestamp()]


class World:
    """A machine on which one unit is installed."""

    def __init__(self, patch, backend, cron, timezone, machine):
        self.backend, self.now, self.machine, self.runs, self.fired = backend, NOON, machine, [], 0
        self.unit = Unit("3f2a91b4", "pipeline", "/srv/shop", 7, ("/bin/true",), cron, False, int(START))
        self.unit = self.unit._replace(timezone=timezone)
        kept = {}
        patch.setattr(time, "time", lambda: self.now)
        patch.setattr(time, "tzname", (machine, machine))
        patch.setattr(memory, "keep", lambda _, name, value: kept.__setitem__(name, value))
        patch.setattr(memory, "recall", lambda _, name: kept.get(name))
        patch.setattr(zones, "system_zone", lambda: Zone(self.machine, ZoneInfo(self.machine)))
        self.install()

    def driver(self):
        backends = Backends(zones.system_zone())
        backends.now = NOON - DAY
        return backends[self.backend]

    def install(self):
        entry = self.driver().render(self.unit)
        self.unit, self.content = entry.unit, entry.files[-1].content
        self.guard = self.driver().timing(self.unit).guard
        self.firings = firings_of(self.backend, self.content, self.machine)

    def follow_zone(self):
        if self.unit.zone != self.machine and self.driver().why_outdated(self.unit):
            self.install()
        return []

    def move(self, machine):
        self.machine = machine
        time.tzname = (machine, machine)
        self.firings = firings_of(self.backend, self.content, machine)

    def fire(self):
        self.fired += 1
        if self.guard:
            cron, since, zone, exact = (*self.guard, "", "")[:4]
            guard = Guard(None, "pipeline", cron, float(since), zone)
            guard.load(self.follow_zone)
            if not guard.take_slot(EARLY_SECONDS) and not (exact and guard.is_in_its_zone):
                return
        self.runs.append(self.now)

    def live_until(self, end):
        while (index := bisect_right(self.firings, max(self.now, START))) < len(self.firings):
            if self.firings[index] >= end:
                break
            self.now = float(self.firings[index])
            self.fire()
        self.now = end

    def sleep_until(self, end):
        """Every scheduler but cron fires once on waking for what it missed."""
        missed = bisect_left(self.firings, end) > bisect_right(self.firings, self.now)
        self.now = end
        if missed and self.backend != "crontab":
            self.fire()


def delays(world, slots):
    assert len(world.runs) == len(slots), "a slot was lost, or ran twice"
    return {slot: run - slot for slot, run in zip(slots, world.runs, strict=True) if run != slot}


@pytest.mark.parametrize("backend", NAMES)
@pytest.mark.parametrize(("cron", "zone", "machine"), CASES)
def test_each_slot_runs_once_and_on_time(monkeypatch, backend, cron, zone, machine):
    world = World(monkeypatch, backend, cron, zone, machine)
    world.live_until(END)
    slots = slots_of(cron, zone or machine)
    late = delays(world, slots)
    assert world.fired <= 40 * len(slots)
    if backend in ("launchd", "schtasks"):  # they cannot name the second pass of a repeated hour
        late = {slot: by for slot, by in late.items() if by != 3600 or not is_second_pass(slot, machine)}
    assert late == {}


def is_second_pass(slot, zone):
    return datetime.fromtimestamp(slot, ZoneInfo(zone)).fold


@pytest.mark.parametrize("backend", NAMES)
def test_slots_missed_asleep_give_one_run_and_other_firings_give_none(monkeypatch, backend):
    world, slots = World(monkeypatch, backend, *CASES[0]), slots_of(*CASES[0][:2])
    world.live_until(slots[2] - 3 * DAY)
    world.sleep_until(slots[2] - 7200)
    world.live_until(slots[3] - 60)
    assert world.runs == slots[:3]
    world.sleep_until(slots[5] + 60)
    world.live_until(END)
    made_up = world.runs.pop(3)
    assert slots[5] < made_up < slots[6]
    assert world.runs == slots[:3] + slots[6:]


@pytest.mark.parametrize("backend", NAMES)
@pytest.mark.parametrize("cron", ["0 18 L * *", "0 6 1 * *"])
def test_a_machine_that_moves_loses_no_slot_and_repeats_none(monkeypatch, backend, cron):
    world, slots = World(monkeypatch, backend, cron, PARIS, PARIS), slots_of(cron, PARIS)
    journeys = {5: (SYDNEY, 600), 14: (NEW_YORK, 600), 23: ("Asia/Kolkata", -9 * DAY), 35: (PARIS, -9 * DAY)}
    for index, (machine, seconds) in journeys.items():
        world.live_until(slots[index] + seconds)
        world.move(machine)
    world.live_until(END)
    late = delays(world, slots)
    first_after_a_move = {slots[index + (seconds > 0)] for index, (_, seconds) in journeys.items()}
    assert late.keys() <= first_after_a_move
    assert all(0 < by < DAY for by in late.values())


def test_a_schedule_with_no_zone_moves_with_the_machine_and_runs_once_that_day(monkeypatch):
    cron = "0 18 L * *"
    world = World(monkeypatch, "crontab", cron, "", PARIS)
    world.live_until(slots_of(cron, PARIS)[2] + 600)
    world.move(NEW_YORK)
    world.live_until(END)
    assert world.runs == slots_of(cron, PARIS)[:3] + slots_of(cron, NEW_YORK)[3:]


def test_a_scheduler_that_is_a_moment_early_or_a_clock_that_was_wrong_loses_nothing(monkeypatch):
    world, slots = World(monkeypatch, "crontab", *CASES[0]), slots_of(*CASES[0][:2])
    for now in (slots[0] - 0.5, slots[0] + 3600, slots[40], slots[1]):
        world.now = float(now)
        world.fire()
    assert world.runs == [slots[0] - 0.5, slots[40], slots[1]]
