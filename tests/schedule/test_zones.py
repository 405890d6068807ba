"""Zones and guards, from the command line to a tick."""

import os
import plistlib
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ondatra_sched.jobs.check import check_job
from ondatra_sched.runs.history.reader import list_runs
from ondatra_sched.schedule import memory, zones
from ondatra_sched.schedule.firing import parse_firing
from ondatra_sched.schedule.install import install
from ondatra_sched.schedule.status import status
from ondatra_sched.schedule.unit import NAME_PATTERN, read_record, write_record
from tests.schedule.machines import FAR, FAR_MONTH, ended_runs

MONTH_END = f"0 18 L {FAR_MONTH} *"


def argv_of(launchd, label):
    plist = launchd.home / "Library/LaunchAgents" / f"{label}.plist"
    return plistlib.loads(plist.read_bytes())["ProgramArguments"]


def test_a_month_end_in_a_zone_on_each_backend(machine, shop):
    found = machine.install(shop, MONTH_END, "--timezone", "pacific/chatham")
    assert (found["timezone"], found["healthy"]) == ("Pacific/Chatham", True)
    assert found["guard"] == (machine.backend != "systemd")
    next_run = datetime.fromisoformat(found["next_run"])
    assert next_run.isoformat() == next_run.astimezone(ZoneInfo("Pacific/Chatham")).isoformat()
    assert (next_run.month, next_run.day > 27, next_run.hour) == (FAR_MONTH, True, 18)
    shown = machine.schedule(shop).stdout
    assert ("Pacific/Chatham" in shown, "Guard:" in shown) == (True, found["guard"])
    machine.schedule(shop, "run")
    assert ended_runs(shop)[0].trigger == "manual"
    if machine.backend == "systemd":
        elapse = machine.systemctl("show", "--timestamp=utc", "-P", "NextElapseUSecRealtime", found["unit"])
        assert datetime.fromisoformat(elapse[4:-4] + "Z") == next_run


def test_a_zone_comes_from_the_option_the_job_or_the_project(schtasks, shop):
    def save(zone):
        job = f'cron = "{FAR}"\nsql = "SELECT 1"\n'
        shop.write("ondatra.toml", f'timezone = "{zone}"\n[jobs.a]\n{job}[jobs.b]\n{job}timezone = "UTC"\n')

    def zones_now():
        return [one["timezone"] for one in schtasks.json(None, "list")]

    save("Asia/Tokyo")
    schtasks.install(shop)
    assert zones_now() == ["Asia/Tokyo", "Asia/Tokyo", "UTC"]
    save("Europe/Oslo")
    assert schtasks.json(shop, "sync")["rescheduled"] == ["a", "pipeline"]
    assert zones_now() == ["Europe/Oslo", "Europe/Oslo", "UTC"]
    schtasks.install(shop, FAR, "--timezone", "America/Lima")
    schtasks.schedule(shop, "suspend")
    save("Asia/Tokyo")
    schtasks.schedule(shop, "sync")
    assert zones_now() == ["America/Lima", "Asia/Tokyo", "UTC"]


def test_a_dropped_firing_leaves_no_history_and_imports_no_library(launchd, shop):
    argv = argv_of(launchd, launchd.install(shop, MONTH_END)["unit"])
    assert "dropped a firing" in launchd.call(*argv).stderr
    done = launchd.call(*argv, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "dropped a firing" in done.stderr
    assert {"croniter", "zoneinfo", "datetime"}.isdisjoint(done.stderr.split())
    assert list_runs(shop.layout) == []

    argv[argv.index("--since") + 1] = "1"
    assert ["dropped a firing" in launchd.call(*argv).stderr for _ in range(2)] == [False, True]
    assert [(run.trigger, run.status) for run in list_runs(shop.layout)] == [("schedule", "ok")]


def test_a_tick_writes_the_unit_anew_for_a_machine_that_has_moved(launchd, shop, tmp_path, monkeypatch):
    def move(zone):
        link.unlink(missing_ok=True)
        link.symlink_to(f"/usr/share/zoneinfo/{zone}")

    def fire():
        argv = argv_of(launchd, label)
        firing = parse_firing(argv[argv.index("run") :])
        firing.find_project()
        return firing.notes, firing.is_extra()

    link = tmp_path / "localtime"
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for module in (memory, zones):
        monkeypatch.setattr(module, "LOCALTIME", str(link))
    move("Asia/Tokyo")
    found = install(shop.layout, FAR, check_job, "launchd", timezone="Asia/Tokyo")
    label = found["unit"]
    assert (found["guard"], fire()) == (False, ([], False))  # as when it is started by hand

    move("Asia/Dubai")
    assert "it was Asia/Tokyo at install, and is now Asia/Dubai" in status(shop.layout)["problems"][0]
    (note,), is_dropped = fire()
    assert ("written anew" in note, is_dropped) == (True, True)
    after = status(shop.layout)
    assert (after["healthy"], after["guard"], after["next_run"]) == (True, True, found["next_run"])


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "../../etc/passwd"])
def test_a_zone_that_does_not_exist_is_refused(shop, zone):
    done = shop.cli("schedule", "@daily", "--timezone", zone)
    assert (done.returncode, "is no time zone" in done.stderr) == (2, True)
    assert not os.path.exists(shop.root / ".ondatra")


def test_a_record_of_the_first_release_reads_unedited_and_is_written_alike():
    record = (
        '{"project_id":"3f2a91b4","job":"pipeline","root":"/srv/shop","inode":7,"program":["/bin/true"],"'
        'cron":"@daily","suspended":false,"since":0,"zone":"UTC","year":2027,"clock":0,"format":1,"check"'
        ":1207680218}"
    )
    unit, edited = read_record(re.fullmatch(NAME_PATTERN, "3f2a91b4"), record, "the rest")
    assert (unit.cron, unit.timezone, edited) == ("@daily", "", False)
    assert write_record(unit, "the rest") == record
