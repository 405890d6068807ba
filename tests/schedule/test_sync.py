"""Named jobs and live reload, against a real systemd."""

import time

from ondatra_sched.schedule.firing import sync_is_due
from tests.schedule.machines import ended_runs, wait_until, write_program
from tests.support import PROGRAM


def jobs(**crons):
    return "".join(f'[jobs.{name}]\ncron = "{cron}"\nsql = "SELECT 1"\n' for name, cron in crons.items())


def timers(systemd):
    lines = systemd.systemctl("list-units", "--plain", "--no-legend", "ondatrasql-*-*.timer").splitlines()
    return sorted(line.split(".")[0].split("-", 2)[2] for line in lines)


def test_saving_the_file_is_enough(systemd, shop):
    systemd.install(shop)
    settings = shop.root / "ondatra.toml"
    for number in range(12):
        shop.write("draft", jobs(**{f"job{number}": "@yearly"})).replace(settings)
        time.sleep(0.1)
    wait_until(lambda: timers(systemd) == ["job11"])

    def status_says(words):
        return words in systemd.call(PROGRAM, "schedule", cwd=shop.root).stdout

    settings.write_text("[jobs.half\n")
    wait_until(lambda: status_says("ondatra.toml was not applied"))
    settings.unlink()
    wait_until(lambda: status_says("ondatra.toml is missing"))
    assert timers(systemd) == ["job11"]

    settings.write_text(jobs(other="@yearly"))
    wait_until(lambda: timers(systemd) == ["other"])
    systemd.schedule(shop, "remove")
    settings.write_text("")
    wait_until(lambda: not list(systemd.home.rglob("*ondatrasql-*")))


def test_sync_says_what_it_does_and_marks_outlive_the_entry(systemd, shop):
    def sync(*options):
        found = systemd.json(shop, "sync", *options)
        return {what: names for what, names in found.items() if names and what != "notes"}

    def save(text):
        systemd.systemctl("stop", "ondatrasql-*.path")  # or the watcher might get there first
        shop.write("ondatra.toml", text)

    save(jobs(a="@yearly", b="@yearly", c="@yearly"))
    assert systemd.schedule(shop, "sync", "--dry-run").stdout == "Would add a\nWould add b\nWould add c\n"
    assert not (shop.root / ".ondatra").exists()
    assert sync()["added"] == ["a", "b", "c"]
    systemd.schedule(shop, "suspend", "--job", "a")
    systemd.schedule(shop, "remove", "--job", "b")
    assert "`ondatrasql schedule resume --job b`" in systemd.schedule(shop, "--job", "b", code=1).stdout
    assert "no job named 'z'" in systemd.schedule(shop, "--job", "z", code=1).stdout

    save(jobs(c="0 5 1 1 *"))
    assert sync() == {"rescheduled": ["c"], "removed": ["a"]}
    save(jobs(a="@yearly", b="@yearly", c="0 5 1 1 *"))
    assert sync() == {"added": ["a"], "suspended": ["a"], "kept_removed": ["b"], "unchanged": ["c"]}
    assert timers(systemd) == ["c"]

    systemd.schedule(shop, "resume", "--job", "a")
    systemd.schedule(shop, "resume", "--job", "b")
    systemd.systemctl("stop", "ondatrasql-*-c.timer")
    assert sync() == {"unchanged": ["a", "b"], "repaired": ["c"]}
    assert timers(systemd) == ["a", "b", "c"]


def test_a_bad_job_is_refused_with_its_line_and_nothing_is_installed(systemd, shop):
    shop.write("ondatra.toml", jobs(good="@yearly", bad="0 0 30 2 *"))
    assert "ondatra.toml:5" in systemd.schedule(shop, "sync", code=2).stderr
    shop.write("ondatra.toml", jobs(good="@yearly").replace("SELECT", "SELEKT"))
    assert "ondatra.toml:3" in systemd.schedule(shop, "sync", code=1).stderr
    assert timers(systemd) == []


def test_a_hundred_jobs_take_one_reload(systemd, shop, tmp_path):
    spy = write_program(
        tmp_path / "bin", "systemctl", '#!/bin/sh\necho "$2" >>"$0.log"; exec /bin/systemctl "$@"'
    )
    shop.write("ondatra.toml", jobs(**{f"job{number}": "@yearly" for number in range(100)}))
    systemd.schedule(shop, "sync", env={"PATH": f"{spy}:/usr/bin:/bin"})
    assert len(timers(systemd)) == 100
    assert (spy / "systemctl.log").read_text().split().count("daemon-reload") == 1


def test_a_script_saved_after_the_file_is_picked_up(systemd, shop):
    systemd.install(shop)
    shop.write("ondatra.toml", '[jobs.late]\ncron = "@yearly"\nscript = "late.sql"\n')
    wait_until(lambda: "late.sql of job late is not there" in shop.cli("logs").stdout)
    shop.write("late.sql", "SELECT 1")
    wait_until(lambda: "added job late" in shop.cli("logs").stdout)
    assert (timers(systemd), systemd.json(shop)["problems"]) == (["late"], [])


def test_ticks_try_a_failed_sync_again_and_log_its_error_once(schtasks, shop):
    def tick(count):
        schtasks.schedule(shop, "run")
        ended_runs(shop, count)

    schtasks.install(shop)
    shop.write("ondatra.toml", '[jobs.late]\ncron = "@yearly"\nscript = "late.sql"\n')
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
