"""Against a stand-in for launchctl."""

import json
import os
import plistlib
import time

import pytest

from tests.schedule.machines import FAR, FAR_MONTH, ended_runs, wait_until
from tests.support import Folder


def state(launchd, **changes):
    path = launchd.home / "launchctl.json"
    found = (json.loads(path.read_text()) if path.exists() else {}) | changes
    path.write_text(json.dumps(found))
    return found


def plist_path(launchd, label):
    return launchd.home / "Library/LaunchAgents" / f"{label}.plist"


def fire(launchd, label):
    done = launchd.call(*plistlib.loads(plist_path(launchd, label).read_bytes())["ProgramArguments"])
    assert done.returncode == 0, done.stderr


def test_the_domain_follows_the_login(launchd, shop):
    state(launchd, gui=False)
    label = launchd.install(shop)["unit"]
    assert set(state(launchd)["loaded"]) == {f"user/{os.getuid()}/{label}{end}" for end in ("", "_watch")}
    state(launchd, gui=True, disabled=[f"gui/{os.getuid()}/{label}"])
    assert launchd.json(shop)["healthy"]
    launchd.install(shop)
    assert set(state(launchd)["loaded"]) == {f"gui/{os.getuid()}/{label}{end}" for end in ("", "_watch")}


def test_a_failed_bootstrap_puts_the_old_agent_back(launchd, shop):
    label = launchd.install(shop)["unit"]
    before = plist_path(launchd, label).read_bytes()
    state(launchd, fail={"bootstrap": [5, 37, 125]})
    assert "failed with code 125" in launchd.schedule(shop, "@daily", code=1).stderr
    assert plist_path(launchd, label).read_bytes() == before
    state(launchd, fail={"bootout": [1]})
    launchd.schedule(shop, "remove", code=1)
    assert launchd.json(shop)["healthy"]


def test_an_unloaded_or_damaged_agent_shows_and_can_be_removed(launchd, shop):
    label = launchd.install(shop)["unit"]
    state(launchd, loaded={})
    assert launchd.json(shop, code=1)["status"] == "inactive"
    plist_path(launchd, label).write_text("<plist><dict>")
    assert "was edited" in launchd.schedule(shop, code=1).stdout
    launchd.schedule(shop, "remove")
    assert list(plist_path(launchd, label).parent.iterdir()) == []


def test_a_guard_with_no_start_counts_from_when_the_plist_was_written(launchd, shop):
    """The first release wrote such agents."""
    label = launchd.install(shop, f"0 9 * {FAR_MONTH} 1")["unit"]
    argv = plistlib.loads(plist_path(launchd, label).read_bytes())["ProgramArguments"]
    assert argv[-2] == "--since"
    assert "dropped a firing" in launchd.call(*argv[:-2]).stderr
    a_year_ago = time.time() - 366 * 86400
    os.utime(plist_path(launchd, label), (a_year_ago, a_year_ago))
    assert ["dropped a firing" in launchd.call(*argv[:-2]).stderr for _ in range(2)] == [False, True]
    assert [run.status for run in ended_runs(shop)] == ["ok"]


def test_elsewhere_no_firing_is_dropped_and_the_log_is_bounded(launchd, shop):
    label = launchd.install(shop)["unit"]
    log = plist_path(launchd, label).with_name(f"{label}.log")
    log.write_bytes(b"x" * 2_000_000)
    fire(launchd, label)
    assert ended_runs(shop)[0].status == "ok"
    assert not log.exists()


def test_the_watcher_names_the_file_and_a_protected_folder_is_warned_of(launchd):
    shop = Folder(launchd.home / "Documents/shop")
    found = launchd.install(shop)
    assert "Full Disk Access" in found["notes"][1]
    watcher = plistlib.loads(plist_path(launchd, f"{found['unit']}_watch").read_bytes())
    assert watcher["WatchPaths"] == [str(shop.root / "ondatra.toml")]
    shop.write("ondatra.toml", f'[jobs.report]\ncron = "{FAR}"\nsql = "SELECT 1"\n')
    fire(launchd, watcher["Label"])
    assert plist_path(launchd, f"{found['unit']}.report").exists()


def test_work_is_done_by_a_new_program_in_its_own_session_and_an_idle_tick_starts_none(launchd, shop):
    label = launchd.install(shop)["unit"]
    agent = plistlib.loads(plist_path(launchd, label).read_bytes())
    assert agent["ProcessType"] == "Interactive"

    def pythons_started():
        done = launchd.call(*agent["ProgramArguments"], env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert done.returncode == 0, done.stderr
        return done.stderr.count(" ondatra_sched.schedule.firing\n")

    assert pythons_started() > 1
    wait_until(lambda: pythons_started() == 1)
    assert ended_runs(shop)[-1].idle


@pytest.mark.parametrize(("host", "is_warned"), [("nas.lan", True), ("localhost:5432", False)])
def test_the_install_speaks_of_the_local_network(launchd, shop, host, is_warned):
    shop.write("ondatra.toml", f'[connections.app]\nurl = "postgresql://me@{host}/shop"\n')
    assert any("Local Network" in note for note in launchd.install(shop)["notes"]) == is_warned
