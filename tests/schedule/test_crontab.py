"""Against Debian's cron."""

import sys

import pytest

from tests.schedule.machines import AWKWARD_NAME, ended_runs, write_program
from tests.support import PROGRAM, Folder

THEIRS = b"MAILTO=me\n\n# caf\xe9  \n5 4 1 1 *\t/bin/true 100\\%  \n"


def set_crontab(crontab, tmp_path, content):
    (tmp_path / "crontab").write_bytes(content)
    assert crontab.call("crontab", tmp_path / "crontab").returncode == 0


def get_crontab(crontab):
    return crontab.call("crontab", "-l").stdout.encode("utf-8", "surrogateescape")


def test_cron_is_chosen_without_a_user_manager_and_fires_the_line(crontab, tmp_path):
    shop = Folder(tmp_path / AWKWARD_NAME)
    link = tmp_path / "two \\\\ and \\% and \\" / "ondatrasql"
    link.parent.mkdir()
    link.symlink_to(PROGRAM)
    shop.model("answer", "SELECT 42 AS n")
    set_crontab(crontab, tmp_path, THEIRS)
    assert crontab.json(shop, "* * * * *", program=link)["backend"] == "crontab"
    assert [(run.trigger, run.status) for run in ended_runs(shop)] == [("schedule", "ok")]
    crontab.schedule(shop, "remove")
    assert get_crontab(crontab) == THEIRS


def test_no_two_edits_share_a_second_which_cron_would_not_notice(crontab, shop):
    script = """
import os, sys
from ondatra_sched import Project
for hour in range(3):
    print(int(os.path.getmtime("/var/spool/cron/crontabs")))
    Project(sys.argv[1]).schedule(f"0 {hour} 1 1 *")
print(int(os.path.getmtime("/var/spool/cron/crontabs")))
"""
    done = crontab.call(sys.executable, "-c", script, shop.root)
    assert len(set(done.stdout.split())) == 4, done.stderr


def test_every_other_byte_is_kept(crontab, shop, tmp_path):
    crontab.install(shop)
    set_crontab(crontab, tmp_path, THEIRS + get_crontab(crontab) + THEIRS)
    for cron in ("*/60 */24 */31 */12 */7", "0 0 */2,4 1 fri-sun"):
        assert crontab.install(shop, cron)["healthy"]
        ours = get_crontab(crontab).removeprefix(THEIRS).removesuffix(THEIRS)
        assert len(ours.splitlines()) == 3
    crontab.schedule(shop, "remove")
    assert get_crontab(crontab) == THEIRS * 2


def test_edits_are_seen_and_a_lost_marker_stops_ours(crontab, shop, tmp_path):
    crontab.install(shop)
    set_crontab(crontab, tmp_path, get_crontab(crontab).replace(b"\n0 0 1 ", b"\n#0 0 1 "))
    found = crontab.json(shop, code=1)
    assert (found["status"], len(found["problems"])) == ("inactive", 2)

    damaged = get_crontab(crontab).replace(b"# END", b"#") + THEIRS
    set_crontab(crontab, tmp_path, damaged)
    for command in ("@daily", "remove"):
        assert "Line 1 of the crontab" in crontab.schedule(shop, command, code=1).stderr
    assert get_crontab(crontab) == damaged


def test_a_zone_that_the_block_would_inherit_is_a_problem(crontab, shop, tmp_path):
    set_crontab(crontab, tmp_path, b"CRON_TZ=Pacific/Chatham\n")
    assert "CRON_TZ=Pacific/Chatham" in crontab.install(shop)["problems"][0]


def test_a_crontab_that_cannot_be_listed_is_not_written(crontab, shop, tmp_path):
    script = (
        '#!/bin/sh\n[ "$1" = -l ] && { echo "Permission denied" >&2; exit 1; }; exec /usr/bin/crontab "$@"'
    )
    env = {"PATH": f"{write_program(tmp_path / 'bin', 'crontab', script)}:/usr/bin:/bin"}
    set_crontab(crontab, tmp_path, THEIRS)
    assert "Permission denied" in crontab.schedule(shop, "@daily", code=1, env=env).stderr
    assert get_crontab(crontab) == THEIRS


@pytest.mark.parametrize("installed_first", [False, True])
def test_a_crontab_program_is_no_scheduler_without_its_daemon(crontab, shop, installed_first):
    if installed_first:
        crontab.install(shop)
    stop = (
        'pid=$(cat /run/crond.pid); kill "$pid"; while grep -q "^State:.[RSD]" /proc/$pid/status; do :; done'
    )
    crontab.call("sh", "-c", stop)
    if installed_first:
        assert "No cron daemon is running" in crontab.schedule(shop, code=1).stdout
    else:
        assert "no scheduler on this machine" in crontab.schedule(shop, "@daily", code=1).stderr
        assert not (shop.root / ".ondatra").exists()


def test_cron_is_found_where_proc_hides_other_users_processes(crontab):
    probe = """
import os
from ondatra_sched.schedule.crontab.daemon import is_cron_running
os.setgroups([]); os.setgid(65534); os.setuid(65534)
print(os.path.exists("/proc/1"), is_cron_running())
"""
    assert crontab.call("mount", "-t", "proc", "-o", "hidepid=2", "proc", "/proc").returncode == 0
    assert crontab.call(sys.executable, "-c", probe).stdout == "False True\n"
    crontab.call("sh", "-c", 'kill "$(cat /run/crond.pid)"; echo 99999 >/run/crond.pid')
    assert crontab.call(sys.executable, "-c", probe).stdout == "False False\n"
