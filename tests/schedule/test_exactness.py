"""A file with no guard fires when cron would, one with a guard at least then, or the schedule is refused."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given

from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import OndatraError
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.traits import NAMES
from ondatra_sched.schedule.unit import Unit
from tests.cron.expressions import (
    cronsim_between,
    generated,
    generated_month_ends,
    real_expressions,
    seeded,
    shared_file,
)
from tests.schedule import expansion
from tests.schedule.machines import AWKWARD_NAME, unavailable

pytestmark = pytest.mark.usefixtures("cluster_settings")

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp()
CASES = [
    *("0 0 13 * 5", "0 9 1-31 * 1", "10 7 * * 2-7", "0 9-9 * * *", "5/15 * * * *", "*/7 * * * *"),
    *("0 */5 * * *", "0 0 29 2 *", "0 0 31 * *", "0 0 30 2 1", "0 8 * 6 1", "* 9 * * *", "*/5 9-17 * * 1-5"),
]


def need(program):
    if not shutil.which(program):
        unavailable(f"{program} is not installed")


def files(backend, cron, zone="UTC", root="/srv/shop", timezone=""):
    backends = Backends(Zone(zone, ZoneInfo(zone)))
    backends.now = NOON
    unit = Unit("3f2a91b4", "pipeline", root, 7, ("/bin/true",), cron, timezone=timezone)
    return backends[backend].render(unit).files


def fired(backend, cron):
    if backend == "systemd":
        need("systemd-analyze")
    return getattr(expansion, f"by_{backend}")(files(backend, cron)[-1].content)


def is_exact(backend, cron):
    return fired(backend, cron) == expansion.by_cronsim(cron)


def is_guarded_superset(backend, cron):
    found = fired(backend, cron)
    covers = all(minutes <= found.get(day, set()) for day, minutes in expansion.by_cronsim(cron).items())
    return covers and "--only-after" in files(backend, cron)[0].content


@pytest.mark.parametrize("backend", NAMES)
def test_every_real_schedule_is_accepted_and_exact(backend):
    assert [cron for cron in real_expressions() if not is_exact(backend, cron)] == []


@pytest.mark.parametrize("backend", NAMES)
def test_schedules_that_trip_other_tools(backend):
    assert [cron for cron in CASES if not is_exact(backend, cron)] == []


@pytest.mark.parametrize("backend", NAMES)
@seeded(80)
@given(cron=generated)
def test_a_generated_schedule_is_exact_or_refused(backend, cron):
    try:
        assert is_exact(backend, cron) or is_guarded_superset(backend, cron)
    except OndatraError as refusal:
        assert backend in ("launchd", "schtasks")
        assert refusal.exit_code == 2


@pytest.mark.parametrize("cron", CASES)
def test_systemd_agrees_on_whole_lines(cron):
    need("systemd-analyze")
    expected = expansion.first_by_cronsim(cron, 20 if "29 2" in cron else 300)
    lines = expansion.on_calendar(files("systemd", cron)[1].content)
    start = expansion.START.replace(tzinfo=UTC).timestamp()
    assert expansion.systemd_instants(lines, start, len(expected))[: len(expected)] == expected


@pytest.mark.parametrize("cron", ["0 0 */2 * 1", "0 0 */3,5 2 */2"])
def test_date_and_weekday_together(cron):
    assert is_exact("systemd", cron)
    assert is_exact("crontab", cron)
    for backend in ("launchd", "schtasks", "kubernetes"):
        assert is_guarded_superset(backend, cron)


@pytest.mark.parametrize("backend", NAMES)
@pytest.mark.parametrize(
    "cron", ["0 18 L * *", "0 18 15,L 2,6 *", "0 18 * * 5L", "0 9 * 3 2#2,4#4", "0 9 L * 1"]
)
def test_a_month_end_is_exact_where_the_scheduler_has_a_word_for_it(backend, cron):
    if backend in ("systemd", "schtasks"):
        assert is_exact(backend, cron)
        assert "--only-after" not in files(backend, cron)[0].content
    else:
        assert is_guarded_superset(backend, cron)
        assert len(fired(backend, cron)) <= 5 * len(expansion.by_cronsim(cron))


@pytest.mark.parametrize("backend", NAMES)
@seeded(25)
@given(cron=generated_month_ends)
def test_a_generated_month_end_is_exact_or_guarded(backend, cron):
    assert is_exact(backend, cron) or is_guarded_superset(backend, cron)


@pytest.mark.parametrize("backend", ["launchd", "schtasks", "crontab"])
def test_the_machines_own_zone_leaves_the_file_exact(backend):
    for cron in ("30 2 * * *", "*/5 9-17 * * 1-5"):
        content = files(backend, cron, "Europe/Paris", timezone="Europe/Paris")[0].content
        assert getattr(expansion, f"by_{backend}")(content) == expansion.by_cronsim(cron)
    assert "--only-after" not in files(backend, "*/5 * * * *", timezone="Asia/Kathmandu")[0].content


def test_task_scheduler_holds_a_first_sunday():
    assert is_exact("schtasks", "0 4 1-7 * */7")


def test_limits_are_counted_and_named():
    with pytest.raises(OndatraError, match=r"launchd cannot hold .* 529,230 in all, and the limit is 1,000"):
        files("launchd", "1-59 1-23 2-31 2-12 1-6")
    with pytest.raises(OndatraError, match="the limit is 48"):
        files("schtasks", "0,1,3,7,12,20,30,44,59 0,1,3,7,12,20,23 1 * 1")
    assert files("schtasks", "*/7 * * * *")[0].content.count("<CalendarTrigger>") == 9


@pytest.mark.parametrize(
    ("cron", "written"),
    [
        ("*/5 * * * *", "*/5 * * * *"),  # a list would stop in the repeated hour
        ("0 0 */2 * *", "0 0 1,3,5,7,9,11,13,15,17,19,21,23,25,27,29,31 * *"),  # BusyBox counts from 0
        ("5/15 6 * jan fri-sun", "5,20,35,50 6 * 1 0,5-6"),
        ("0 9 1-31 * 1", "0 9 * * *"),
    ],
)
def test_the_crontab_line_is_portable(cron, written):
    assert expansion.crontab_fields(files("crontab", cron)[0].content) == written


ZONES = ["Europe/Berlin", "America/New_York", "America/Santiago", "Europe/Dublin", "Australia/Sydney"]
ACROSS_CHANGES = [
    *("30 2 * * *", "0 0 * * *", "30 23 * * *", "0,30 0-4 * * *", "15 0-23 * * *", "0 2,3 * * 0"),
    *("*/5 * * * *", "@hourly", "0 */2 * * *", "*/20 0-3,23 * * *", "*/30 * * * 0,6"),
]


@pytest.mark.parametrize("name", ZONES)
@pytest.mark.parametrize("cron", ACROSS_CHANGES)
def test_systemd_meets_clock_changes_as_cron_does(name, cron):
    need("systemd-analyze")
    zone = Zone(name, ZoneInfo(name))
    lines = expansion.on_calendar(files("systemd", cron, name)[1].content)
    changes = list(zone.changes(int(NOON), int(NOON) + 3653 * 86400))
    assert len(changes) == 20
    for change in (*changes[:2], *changes[-2:]):
        start, end = (zone.moment(change.at + hours * 3600) for hours in (-7, 7))
        fired = expansion.systemd_instants(lines, start.timestamp(), 200, name)
        expected = cronsim_between(cron.replace("@hourly", "0 * * * *"), start, end)
        assert [zone.moment(at).isoformat() for at in fired if at < end.timestamp()] == [
            zone.moment(at).isoformat() for at in expected
        ]


def test_hourly_in_a_half_hour_zone_keeps_its_minute():
    need("systemd-analyze")
    lines = expansion.on_calendar(files("systemd", "0 * * * *", "Australia/Adelaide")[1].content)
    start = datetime(2027, 4, 3, 20, tzinfo=ZoneInfo("Australia/Adelaide"))
    expected = cronsim_between("0 * * * *", start, start + timedelta(hours=12))
    assert expansion.systemd_instants(lines, start.timestamp(), 20, start.tzinfo.key)[:12] == expected


def test_tasks_are_valid_by_the_schema(tmp_path):
    need("xmllint")
    schema = shared_file("task.xsd")
    for number, cron in enumerate([*real_expressions(), *CASES, "0 4 1-7 * */7", "0 4 1,L * 5L,1#2"]):
        content = files("schtasks", cron, root=f"/srv/<{AWKWARD_NAME}>")[0].content
        (tmp_path / f"{number}.xml").write_text(content, encoding="utf-16")
    checked = subprocess.run(
        ["xmllint", "--noout", "--schema", schema, *tmp_path.iterdir()], capture_output=True
    )
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize(
    ("backend", "root", "named"),
    [
        *((backend, "/srv/two\nlines", "U+000A") for backend in NAMES),
        ("systemd", "/srv/caf\udce9", "U+DCE9"),
        ("schtasks", "/srv/%TEMP%", "'%'"),
        ("schtasks", "/srv/$(Arg0)", "'$(Arg'"),
        ("crontab", "/long" * 200, "limit is 990"),
    ],
)
def test_a_path_with_no_escape_is_refused(backend, root, named):
    with pytest.raises(OndatraError) as refused:
        files(backend, "@daily", root=root)
    assert named in refused.value.message
