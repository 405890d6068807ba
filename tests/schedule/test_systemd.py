"""Against a real user manager."""

import os
import shutil
import time
from datetime import datetime, timedelta

from ondatra_sched.project.layout import path_hash
from tests.schedule.machines import FAR, GATED_SOURCE, ended_runs, wait_until, write_program
from tests.support import PROGRAM, Folder


def unit_files(systemd):
    found = (path for path in systemd.home.rglob("*ondatrasql-*"))
    return {path: path.read_bytes() for path in found}


def with_program(tmp_path, name, script):
    return {
        "PATH": f"{write_program(tmp_path / 'bin', name, f'#!/bin/sh{os.linesep}{script}')}:/usr/bin:/bin"
    }


def test_the_timer_fires_and_removal_in_mid_run_leaves_nothing(systemd, shop):
    shop.write("models/gated.py", GATED_SOURCE)
    shown = systemd.schedule(shop, "* * * * *").stdout
    assert "  Backend:  systemd\n" in shown
    assert "  Cron:     * * * * *  (every minute)\n" in shown
    wait_until((shop.root / "entered").exists)
    assert systemd.json(shop)["running_since"]

    systemd.schedule(shop, "remove")
    shop.write("gate", "")
    assert [(run.trigger, run.status) for run in ended_runs(shop)] == [("schedule", "ok")]
    assert shop.rows("answer") == [(42,)]
    assert unit_files(systemd) == {}
    wait_until(lambda: not systemd.systemctl("list-units", "--all", "--no-legend", "ondatrasql-*"))
    wait_until(lambda: "main.answer" in systemd.call("journalctl", "--identifier", "ondatrasql").stdout)


def test_a_slot_in_mid_run_is_queued_and_folds_with_other_triggers(systemd, tmp_path):
    """A timer fires again by itself, unless it merged the slot into a run that it had not started."""
    by_timer, asked_too, merged = projects = [Folder(tmp_path / name) for name in ("a", "b", "c")]
    for project in projects:
        project.write("models/gated.py", GATED_SOURCE)
    for project in (by_timer, asked_too):
        miss_a_slot(systemd, systemd.install(project, "* * * * *")["unit"])
    systemd.systemctl("start", "--no-block", systemd.install(merged)["unit"].replace(".timer", ".service"))
    wait_until(lambda: all((project.root / "entered").exists() for project in projects))
    systemd.install(merged, "* * * * *")
    systemd.schedule(asked_too, "run")

    slot = (time.time() // 60 + 1) * 60
    wait_until(lambda: time.time() > slot + 2)
    for project in projects:
        project.write("gate", "")
    wait_until(lambda: "has served this trigger too" in asked_too.cli("logs").stdout)
    for project in projects:
        runs = [run for run in ended_runs(project, 2) if run.started_at.timestamp() < slot + 60]
        assert [run.trigger for run in runs] == ["schedule", "queued"]


def miss_a_slot(systemd, unit):
    systemd.systemctl("stop", unit)
    date_stamp_back(systemd, unit)
    systemd.systemctl("start", unit)


def date_stamp_back(systemd, unit):
    stamp = systemd.home / ".local/share/systemd/timers" / f"stamp-{unit}"
    two_days_ago = (datetime.now() - timedelta(days=2)).timestamp()
    os.utime(stamp, (two_days_ago, two_days_ago))


def test_a_slot_missed_while_off_is_made_up_but_not_after_a_change_or_a_resume(systemd, shop):
    hour = (datetime.now().hour + 12) % 24
    unit = systemd.install(shop, f"15 {hour} * * *")["unit"]
    date_stamp_back(systemd, unit)
    systemd.install(shop, f"30 {hour} * * *")
    date_stamp_back(systemd, unit)
    systemd.schedule(shop, "suspend")
    systemd.schedule(shop, "resume")
    assert systemd.systemctl("show", "--value", "-p", "LastTriggerUSec", unit) in ("", "n/a")
    assert systemd.systemctl("is-enabled", unit) == "enabled"
    assert (
        systemd.systemctl("list-timers", "--no-legend").count("ondatrasql-") == 2
    )  # a timer, and its service

    miss_a_slot(systemd, unit)
    assert [run.trigger for run in ended_runs(shop)] == ["schedule"]


def test_a_failed_install_leaves_what_was_there(systemd, shop, tmp_path):
    refuse_once = (
        'if [ "$2" = start ] && mkdir "$0.$TURN"; then echo no >&2; exit 1; fi; exec /bin/systemctl "$@"'
    )
    env = with_program(tmp_path, "systemctl", refuse_once)
    assert "failed with code 1" in systemd.schedule(shop, "@daily", code=1, env=env | {"TURN": "1"}).stderr
    assert unit_files(systemd) == {}
    assert not (shop.root / ".ondatra/project-id").exists()

    systemd.install(shop)
    before = unit_files(systemd)
    systemd.schedule(shop, "@daily", code=1, env=env | {"TURN": "2"})
    assert unit_files(systemd) == before
    assert systemd.json(shop)["status"] == "active"


def test_each_problem_is_named_and_its_fix_works(systemd, shop, tmp_path):
    def problem():
        (found,) = systemd.json(shop, code=1)["problems"]
        return found

    unit = systemd.install(shop)["unit"]
    timer = systemd.home / ".config/systemd/user" / unit
    systemd.systemctl("disable", unit)
    assert problem() == f'The unit was disabled or stopped. Run `ondatrasql schedule "{FAR}"`.'
    assert systemd.install(shop)["healthy"]

    timer.write_text(timer.read_text().replace("00:00:00", "05:00:00"))
    assert "was edited" in problem()
    assert systemd.install(shop)["healthy"]

    (timer.parent / f"{unit}.d").mkdir()
    (timer.parent / f"{unit}.d/override.conf").write_text("[Timer]\nOnCalendar=yearly\n")
    assert f"systemctl --user revert {unit}" in problem()
    systemd.systemctl("revert", unit)

    no_linger = with_program(tmp_path, "loginctl", '[ "$1" = show-user ] && echo Linger=no')
    assert "sudo loginctl enable-linger root" in " ".join(systemd.install(shop, env=no_linger)["notes"])
    assert "Linger is off" in systemd.json(shop, code=1, env=no_linger)["problems"][0]

    localtime = os.path.realpath("/etc/localtime")
    assert (
        systemd.call("mount", "--bind", "/usr/share/zoneinfo/Australia/Adelaide", localtime).returncode == 0
    )
    assert "time zone has changed" in problem()
    assert systemd.install(shop)["healthy"]


def test_the_unit_keeps_a_link_to_the_program(systemd, shop, tmp_path):
    link = tmp_path / "it's 5% $bin" / "ondatrasql"
    link.parent.mkdir()
    link.symlink_to(shutil.copy(PROGRAM, tmp_path / "old"))
    systemd.install(shop, program=link)
    (tmp_path / "old").unlink()
    assert f"The program {link} is gone" in systemd.json(shop, code=1)["problems"][0]

    link.unlink()
    link.symlink_to(PROGRAM)
    systemd.schedule(shop, "run")
    assert ended_runs(shop)[0].status == "ok"


def test_after_su_the_manager_is_still_found(systemd, shop):
    assert systemd.json(shop, FAR, env={"XDG_RUNTIME_DIR": None})["backend"] == "systemd"


def test_a_tick_finds_a_renamed_project_and_not_its_copy(systemd, shop, tmp_path):
    service = systemd.install(shop)["unit"].replace(".timer", ".service")
    copy = Folder(shutil.copytree(shop.root, tmp_path / "a copy"))
    renamed = Folder(shop.root.rename(tmp_path / "store"))
    systemd.systemctl("start", service)
    assert ended_runs(renamed)[0].status == "ok"
    assert [(one["path"], one["healthy"]) for one in systemd.json(None, "list")] == [
        (str(renamed.root), True)
    ]
    assert not os.path.exists(copy.database)


def test_a_typed_run_repairs_a_move_and_a_copy_is_told_what_to_run(systemd, shop, tmp_path):
    systemd.install(shop)
    (tmp_path / "deeper").mkdir()
    moved = Folder(shop.root.rename(tmp_path / "deeper/shop"))
    done = systemd.call(PROGRAM, "run", cwd=moved.root)
    assert "its schedule was repaired" in done.stdout + done.stderr

    copy = Folder(shutil.copytree(moved.root, tmp_path / "other disk"))
    shutil.rmtree(moved.root)
    assert f'run `ondatrasql schedule "{FAR}"`' in systemd.json(copy, code=1)["problems"][0]
    assert systemd.install(copy)["path"] == str(copy.root)


def test_clones_and_namesakes(systemd, shop, tmp_path):
    project_id = systemd.install(shop)["project_id"]
    namesake = Folder(tmp_path / "other/shop")
    assert systemd.install(namesake)["project_id"] != project_id

    clone = Folder(shutil.copytree(shop.root, tmp_path / "clone"))
    before = unit_files(systemd)
    for command in ("@daily", "remove", "suspend", "resume", "sync", "run"):
        assert f"another clone, {shop.root}" in systemd.schedule(clone, command, code=1).stderr
    assert "is still in" in systemd.schedule(None, "remove", project_id, code=1).stderr
    assert unit_files(systemd) == before
    assert systemd.install(clone, FAR, "--force")["path"] == str(clone.root)


def test_a_read_only_project_is_named_by_its_path(systemd, shop):
    assert systemd.call("mount", "--bind", "-o", "ro", shop.root, shop.root).returncode == 0
    assert systemd.install(shop)["project_id"] == path_hash(str(shop.root))
    systemd.schedule(shop, "run")
    wait_until(lambda: systemd.json(shop)["last_status"] == "ok")


def test_changing_backend_leaves_one_schedule(systemd, shop):
    systemd.call("install", "-d", "/var/spool/cron/crontabs")
    shop.write("ondatra.toml", f'[jobs.report]\ncron = "{FAR}"\nsql = "SELECT 1"\n')
    systemd.schedule(shop, "sync")
    systemd.schedule(shop, FAR, "--backend", "crontab")
    assert [one["backend"] for one in systemd.json(None, "list")] == ["crontab"] * 2
    assert unit_files(systemd) == {}
    systemd.install(shop)
    assert [one["backend"] for one in systemd.json(None, "list")] == ["systemd"] * 2
    assert systemd.call("crontab", "-l").stdout == ""


def test_a_broken_crontab_does_not_stop_systemd(systemd, shop, tmp_path):
    env = with_program(tmp_path, "crontab", "echo 'Permission denied' >&2; exit 1")
    assert systemd.install(shop, env=env)["healthy"]
    systemd.schedule(shop, "remove", env=env)
    assert systemd.json(None, "list", env=env) == []


def test_a_start_that_the_manager_ignores_is_repeated(systemd, shop, tmp_path):
    """As it does for as long as the last tick takes to exit."""
    ignore_thrice = """[ "$2" = start ] && echo >>"$0.log" && [ $(wc -l <"$0.log") -le 3 ] && exit
        exec /bin/systemctl "$@"
    """
    systemd.install(shop)
    systemd.schedule(shop, "run", env=with_program(tmp_path, "systemctl", ignore_thrice))
    assert ended_runs(shop)[0].status == "ok"
