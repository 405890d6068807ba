"""Schedules that would look healthy and fire at the wrong times, or hide a failure."""

import shutil
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from ondatra_sched.cron.zone import Zone
from ondatra_sched.errors import OndatraError
from ondatra_sched.schedule import install
from ondatra_sched.schedule.argv import HANDOVER, firing_argv
from ondatra_sched.schedule.backends import Backends
from ondatra_sched.schedule.firing import parse_firing
from ondatra_sched.schedule.installed import Installed
from ondatra_sched.schedule.kubernetes.cluster import UNIT_LABEL
from ondatra_sched.schedule.unit import Unit
from ondatra_sched.schedule.zones import UNNAMED
from tests.schedule.machines import FAR
from tests.support import Folder

UNIT = Unit("3f2a91b4", "pipeline", "/srv/shop", 7, ("ondatrasql",), "0 18 L * *")


def test_a_zone_that_systemd_lacks_is_refused(systemd, shop, tmp_path):
    (tmp_path / "zones/Old").mkdir(parents=True)
    shutil.copy("/usr/share/zoneinfo/America/New_York", tmp_path / "zones/Old/Eastern")
    env = {"PYTHONTZPATH": str(tmp_path / "zones")}
    systemd.install(shop)
    # The clock skips this time, so the timer has dated lines, with which alone it would load.
    done = systemd.schedule(shop, "30 2 * * *", "--timezone", "Old/Eastern", code=1, env=env)
    assert "systemd does not know the time zone Old/Eastern" in done.stderr
    assert systemd.json(shop)["cron"] == FAR


@pytest.mark.usefixtures("cluster_settings")
def test_a_cronjob_is_in_utc_only_if_the_nameless_zone_of_the_machine_is():
    def manifest(rules, **fields):
        return Backends(Zone(UNNAMED, rules))["kubernetes"].render(UNIT._replace(**fields)).files[0].content

    for name in ("Europe/London", "Asia/Tokyo"):
        with pytest.raises(OndatraError, match="needs the name of a time zone"):
            manifest(ZoneInfo(name))
        assert f'timeZone: "{name}"' in manifest(ZoneInfo(name), timezone=name)
    assert 'timeZone: "UTC"' in manifest(UTC)


def test_a_dropped_firing_that_has_lost_its_pod_hides_no_failure():
    def job(month, day, outcome):
        fired = datetime(2027, month, day, 18, tzinfo=UTC)
        metadata = {"name": f"{UNIT.name}-{int(fired.timestamp()) // 60}", "labels": {UNIT_LABEL: UNIT.name}}
        return {
            "kind": "Job",
            "metadata": metadata | {"creationTimestamp": fired.isoformat()},
            "status": {"conditions": [{"type": outcome, "status": "True"}]},
        }

    def last_status(*jobs):
        backend = Backends(Zone("UTC", UTC))["kubernetes"]
        backend._objects[UNIT.project_id] = list(jobs)
        return backend.runs(UNIT, None).history().last_run.status

    assert last_status(job(2, 28, "Failed"), job(3, 28, "Complete")) == "failed"
    assert last_status(job(2, 28, "Failed"), job(3, 31, "Complete")) == "ok"


def test_a_clone_that_takes_over_does_not_serve_past_slots_again(launchd, shop, tmp_path, monkeypatch):
    def install_at(now, folder):
        with monkeypatch.context() as patch:
            patch.setattr("time.time", lambda: now)
            install.install(folder.layout, "0 18 L * *", lambda *_: None, "launchd", force=True)
        return {job: entry.unit.since for job, entry in Installed(folder.layout).jobs.items()}

    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    shop.write("ondatra.toml", '[jobs.report]\ncron = "0 18 L * *"\nsql = "SELECT 1"\n')
    first, later = 1_800_000_000, 1_810_000_000
    assert install_at(first, shop) == install_at(later, shop) == {"pipeline": first, "report": first}
    clone = Folder(tmp_path / "clone")
    shutil.copytree(shop.root, clone.root, ignore=shutil.ignore_patterns("schedule"), dirs_exist_ok=True)
    assert install_at(later, clone) == {"pipeline": later, "report": later}


def test_a_requested_pod_serves_a_slot_that_was_missed(shop, tmp_path, monkeypatch):
    def is_dropped():
        firing = parse_firing(firing_argv("kubernetes", UNIT.project_id, 0, str(shop.root), UNIT.job, guard))
        firing.find_project()
        firing.take_trigger()
        return firing.is_extra()

    guard = (UNIT.cron, "1", "UTC")
    monkeypatch.setattr("time.time", lambda: 1_800_000_000.0)
    monkeypatch.setenv("ONDATRA_STATE_DIR", str(tmp_path / "claim"))
    monkeypatch.setenv(HANDOVER, "manual 1")  # the firing takes it out again
    assert [is_dropped(), is_dropped()] == [False, True]
