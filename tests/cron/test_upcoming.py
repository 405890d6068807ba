from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given

from ondatra_sched.cron.parse import parse_cron
from ondatra_sched.cron.upcoming import upcoming
from ondatra_sched.cron.zone import Zone
from tests.cron.expressions import cronsim_between, generated, generated_month_ends, real_expressions, seeded

START = datetime(2027, 1, 1, 12, 0, 30, tzinfo=UTC)
BERLIN = Zone("Europe/Berlin", ZoneInfo("Europe/Berlin"))


def agrees_with_cronsim(text):
    expected = [moment.timestamp() for moment in islice(CronSim(text, START), 12)]
    return list(islice(upcoming(parse_cron(text), START.timestamp(), Zone("UTC", UTC)), 12)) == expected


def test_real_schedules():
    assert [text for text in real_expressions() if not agrees_with_cronsim(text)] == []


@seeded(200)
@given(generated)
def test_generated_schedules(text):
    assert agrees_with_cronsim(text)


@seeded(100)
@given(generated_month_ends)
def test_generated_month_ends(text):
    assert agrees_with_cronsim(text)


def test_a_date_decades_away():
    assert agrees_with_cronsim("0 0 * 2 1#5")
    assert agrees_with_cronsim("0 0 29 2 */7")


def shown(text, after, count):
    slots = upcoming(parse_cron(text), datetime.fromisoformat(after).timestamp(), BERLIN)
    return [f"{BERLIN.moment(slot):%d %H:%M %Z}" for slot in islice(slots, count)]


def test_a_fixed_time_runs_once_on_both_clock_changes():
    assert shown("30 2 * * *", "2027-03-27T12:00Z", 2) == ["28 03:00 CEST", "29 02:30 CEST"]
    assert shown("30 2 * * *", "2027-10-30T12:00Z", 2) == ["31 02:30 CEST", "01 02:30 CET"]
    assert shown("30 2 * * *", "2027-10-31T02:10+01:00", 1) == ["01 02:30 CET"]


def test_a_star_follows_the_clock():
    assert shown("*/5 * * * *", "2027-10-31T02:50+02:00", 2) == ["31 02:55 CEST", "31 02:00 CET"]
    assert shown("*/30 2 * * *", "2027-03-27T12:00Z", 1) == ["29 02:00 CEST"]


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Santiago", "America/New_York", "Europe/Dublin"])
@pytest.mark.parametrize(
    "text", ["30 2 * * *", "0,30 0-3 * * *", "*/20 * * * *", "0 */2 * * *", "*/15 23,1 * * *", "0 0 * * 0"]
)
def test_around_real_clock_changes(name, text):
    zone = Zone(name, ZoneInfo(name))
    changes = list(zone.changes(int(START.timestamp()), int(START.timestamp()) + 365 * 86400))
    assert len(changes) == 2
    for change in changes:
        start = zone.moment(change.at - 86400)
        end = start + timedelta(days=2)
        slots = upcoming(parse_cron(text), start.timestamp(), zone)
        assert list(takewhile(end.timestamp().__gt__, slots)) == cronsim_between(text, start, end)
