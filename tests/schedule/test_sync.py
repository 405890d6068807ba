"""Named jobs and live reload, against a real systemd."""

import os
import time
from pathlib import Path

from ondatra_sched.jobs.check import check_job
from ondatra_sched.schedule import sync
from ondatra_sched.schedule.memory import sync_is_due
from tests.schedule.machines import FAR, FAR_TOO, ended_runs, wait_until, write_program


def jobs(**crons):
    return "".join(f'[jobs.{name}]\ncron = "{cron}"\nsql = "SELECT 1"\n' for name, cron in crons.items())


def timers(systemd):
    lines = systemd.systemctl("list-units", "--plain", "--no-legend", "ondatrasql-*-*.timer").splitlines()
    return sorted(line.split(".")[0].split("-", 2)[2] for line in lines)


def test_saving_the_file_is_enough(systemd, shop):
    systemd.install(shop)
    settings = shop.root / "ondatra.toml"
    for number in range(12):
        shop.write("draft", jobs(**{f"job{number}": FAR})).replace(settings)
        time.sleep(0.1)
    wait_until(lambda: timers(systemd) == ["job11"])

    def is_refused_with(words):
        wait_until(lambda: words in shop.cli("logs").stdout)
        return "ondatra.toml was not applied" in systemd.schedule(shop, code=1).stdout

    settings.write_text("[jobs.half\n")
    assert is_refused_with("were not synced")
    settings.unlink()
    assert is_refused_with("ondatra.toml is missing")
    assert timers(systemd) == ["job11"]

    settings.write_text(jobs(other=FAR))
    wait_until(lambda: timers(systemd) == ["other"])
    systemd.schedule(shop, "remove")
    settings.write_text("")
    wait_until(lambda: not list(systemd.home.rglob("*ondatrasql-*")))


def test_a_save_made_as_the_watcher_exits_is_seen(systemd, shop):
    systemd.install(shop)
    shop.write("ondatra.toml", jobs(first=FAR))
    wait_until(
        lambda: "added job first" in "".join(map(Path.read_text, shop.root.rglob("*.log"))), pause=0.001
    )
    time.sleep(0.005)  # aims at the gap; any other moment must do as well
    shop.write("ondatra.toml", jobs(second=FAR))
    wait_until(lambda: timers(systemd) == ["second"])


def test_a_project_that_moves_while_a_save_settles_is_not_made_anew(launchd, shop, tmp_path, monkeypatch):
    launchd.install(shop)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    shop.write("ondatra.toml", jobs(report=FAR))
    monkeypatch.setattr(sync, "_wait_until_unchanged", lambda *_: shop.root.rename(tmp_path / "store"))
    sync.sync_after_save(shop.layout, check_job, print, keeps_trying=True)
    assert not shop.root.exists()


def test_sync_says_what_it_does_and_marks_outlive_the_entry(systemd, shop):
    def changes(*options):
        found = systemd.json(shop, "sync", *options)
        return {what: names for what, names in found.items() if names and what != "notes"}

    def save(text):
        systemd.systemctl("stop", "ondatrasql-*.path")  # or the watcher might get there first
        shop.write("ondatra.toml", text)

    save(jobs(a=FAR, b=FAR, c=FAR))
    assert systemd.schedule(shop, "sync", "--dry-run").stdout == "Would add a\nWould add b\nWould add c\n"
    assert not (shop.root / ".ondatra").exists()
    assert changes()["added"] == ["a", "b", "c"]
    systemd.schedule(shop, "suspend", "--job", "a")
    systemd.schedule(shop, "remove", "--job", "b")
    assert "`ondatrasql schedule resume --job b`" in systemd.schedule(shop, "--job", "b", code=1).stdout
    assert "no job named 'z'" in systemd.schedule(shop, "--job", "z", code=1).stdout

    save(jobs(c=FAR_TOO))
    assert changes() == {"rescheduled": ["c"], "removed": ["a"]}
    save(jobs(a=FAR, b=FAR, c=FAR_TOO))
    assert changes() == {"added": ["a"], "suspended": ["a"], "kept_removed": ["b"], "unchanged": ["c"]}
    assert timers(systemd) == ["c"]

    systemd.schedule(shop, "resume", "--job", "a")
    systemd.schedule(shop, "resume", "--job", "b")
    systemd.systemctl("stop", "ondatrasql-*-c.timer")
    assert changes() == {"unchanged": ["a", "b"], "repaired": ["c"]}
    assert timers(systemd) == ["a", "b", "c"]


def test_a_bad_job_is_refused_with_its_line_and_nothing_is_installed(systemd, shop):
    shop.write("ondatra.toml", jobs(good=FAR, bad="0 0 30 2 *"))
    assert "ondatra.toml:5" in systemd.schedule(shop, "sync", code=2).stderr
    shop.write("ondatra.toml", jobs(good=FAR).replace("SELECT", "SELEKT"))
    assert "ondatra.toml:3" in systemd.schedule(shop, "sync", code=1).stderr
    assert timers(systemd) == []


def test_a_hundred_jobs_take_one_reload(systemd, shop, tmp_path):
    spy = write_program(
        tmp_path / "bin", "systemctl", '#!/bin/sh\necho "$2" >>"$0.log"; exec /bin/systemctl "$@"'
    )
    shop.write("ondatra.toml", jobs(**{f"job{number}": FAR for number in range(100)}))
    systemd.schedule(shop, "sync", env={"PATH": f"{spy}:/usr/bin:/bin"})
    assert len(timers(systemd)) == 100
    assert (spy / "systemctl.log").read_text().split().count("daemon-reload") == 1


def test_a_script_saved_after_the_file_is_picked_up(systemd, shop):
    systemd.install(shop)
    shop.write("ondatra.toml", f'[jobs.late]\ncron = "{FAR}"\nscript = "late.sql"\n')
    wait_until(lambda: "late.sql of job late is not there" in shop.cli("logs").stdout)
    shop.write("late.sql", "SELECT 1")
    wait_until(lambda: "added job late" in shop.cli("logs").stdout)
    assert (timers(systemd), systemd.json(shop)["problems"]) == (["late"], [])


def test_ticks_try_a_failed_sync_again_and_log_its_error_once(schtasks, shop):
    def tick(count):
        schtasks.schedule(shop, "run")
        ended_runs(shop, count)

    schtasks.install(shop)
    shop.write("ondatra.toml", f'[jobs.late]\ncron = "{FAR}"\nscript = "late.sql"\n')
    tick(1)
    tick(2)
    assert shop.cli("logs").stdout.count("were not synced") == 1
    assert "was not applied" in schtasks.json(shop, code=1)["problems"][0]
    shop.write("late.sql", "SELECT 1")
    tick(3)
    assert schtasks.json(shop, "--job", "late")["healthy"]

    shop.write("ondatra.toml", jobs(late="never"))
    tick(4)
    assert not sync_is_due(shop.layout)  # only a save can mend that


def test_the_jobs_in_the_file_come_with_the_pipeline(machine, shop):
    shop.write("ondatra.toml", jobs(report=FAR, purge=FAR))
    assert "report, purge" in machine.install(shop, FAR, "--dry-run")["notes"][0]
    assert "Also added, from ondatra.toml: report, purge." in machine.install(shop)["notes"]
    machine.schedule(shop, "remove", "--job", "purge")
    machine.schedule(shop, "remove", "--all")
    machine.install(shop)
    assert [(one["job"], one["healthy"]) for one in machine.json(None, "list")] == [
        ("pipeline", True),
        ("report", True),
    ]


def test_a_bad_job_does_not_hold_back_the_pipeline(schtasks, shop):
    shop.write("ondatra.toml", jobs(report="0,1,3,7,12,20,30,44,59 0,1,3,7,12,20,23 1 * 1"))
    found = schtasks.install(shop)
    assert found["status"] == "active"
    assert "ondatra.toml:2: Task Scheduler cannot hold" in found["problems"][0]
    assert not sync_is_due(shop.layout)  # or every tick would try in vain


def test_a_bad_save_shows_before_any_tick(schtasks, shop):
    shop.write("ondatra.toml", jobs(report=FAR))
    schtasks.install(shop)
    for text in ("[jobs.half", jobs(report="never")):
        shop.write("ondatra.toml", text)
        assert "was not applied: ondatra.toml:" in schtasks.json(shop, code=1)["problems"][0]
    (shop.root / "ondatra.toml").unlink()
    assert "is missing" in schtasks.json(None, "list")[0]["problems"][0]
    shop.write("ondatra.toml", jobs(report=FAR))
    assert schtasks.json(shop)["healthy"]


def test_a_new_year_needs_no_repair(schtasks, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    shop.write("ondatra.toml", jobs(report=FAR))
    sync.sync(shop.layout, check_job, "schtasks")
    next_year = time.time() + 366 * 86400
    monkeypatch.setattr(time, "time", lambda: next_year)
    assert sync.sync(shop.layout, check_job)["unchanged"] == ["report"]


def test_a_sync_on_a_branch_without_the_id_does_not_write_it(schtasks, shop):
    project_id = schtasks.install(shop)["project_id"]
    os.unlink(shop.layout.id_file)
    shop.write("ondatra.toml", jobs(report=FAR))
    schtasks.schedule(shop, "run")
    ended_runs(shop)
    assert schtasks.json(shop, "--job", "report")["project_id"] == project_id
    assert not os.path.exists(shop.layout.id_file)
    schtasks.install(shop)
    assert os.path.exists(shop.layout.id_file)
