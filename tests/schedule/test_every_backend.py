"""What is alike on all four: real systemd and cron, and stand-ins for launchctl and schtasks."""

import shutil

from ondatra_sched.cron.expression import MONTH_NAMES
from tests.schedule.machines import (
    AWKWARD_NAME,
    FAR,
    FAR_MONTH,
    FAR_TOO,
    GATED_SOURCE,
    ended_runs,
    wait_until,
)
from tests.support import Folder

KEYS = "job project project_id path backend unit cron description status healthy problems last_run next_run"


def test_from_install_to_removal(machine, tmp_path):
    shop = Folder(tmp_path / AWKWARD_NAME)
    shop.model("answer", "SELECT 42 AS n")
    assert machine.json(shop, code=1) is None

    typed = f"0 4  1 {MONTH_NAMES[FAR_MONTH - 1][:3].upper()} *"
    installed = machine.install(shop, typed)
    assert installed.keys() >= {*KEYS.split(), "run_count", "error_count"}
    assert installed["project_id"] == (shop.root / ".ondatra/project-id").read_text().strip()
    assert "Commit it" in installed["notes"][0]
    assert (installed["cron"], installed["path"]) == (typed, str(shop.root))
    assert (installed["status"], installed["problems"], installed["last_run"]) == ("active", [], None)
    assert f"-{FAR_MONTH:02}-01T04:00:00" in installed["next_run"]

    for _ in range(2):
        suspended = machine.json(shop, "suspend")
        assert (suspended["status"], suspended["healthy"], suspended["next_run"]) == ("suspended", True, None)
    machine.schedule(shop, "run")
    assert [(run.trigger, run.status, run.by_os) for run in ended_runs(shop)] == [("manual", "ok", True)]
    assert shop.rows("answer") == [(42,)]

    resumed = machine.json(shop, "resume")
    assert (resumed["status"], resumed["next_run"]) == ("active", installed["next_run"])
    assert [(one["backend"], one["run_count"], one["healthy"]) for one in machine.json(None, "list")] == [
        (machine.backend, 1, True)
    ]

    assert machine.schedule(shop, "remove").stdout == f'Removed schedule for "{AWKWARD_NAME}"\n'
    assert machine.json(None, "list") == []
    assert len(ended_runs(shop)) == 1


def test_triggers_in_mid_run_fold_into_one_and_removal_lets_it_finish(machine, shop):
    shop.write("models/gated.py", GATED_SOURCE)
    machine.install(shop)
    machine.schedule(shop, "run")
    wait_until((shop.root / "entered").exists)
    for _ in range(2):
        assert machine.json(shop, "run")["queued"]
    if machine.backend == "crontab":  # each is a process, which must have started for it to be in mid-run
        wait_until(lambda: "queued already" in shop.cli("logs").stdout)
    shop.write("gate", "")
    assert [run.trigger for run in ended_runs(shop, 2)] == ["manual", "queued"]

    (shop.root / "gate").unlink()
    machine.schedule(shop, "run")
    wait_until(lambda: (shop.root / "entered").read_text() == "xxx")
    machine.install(shop, FAR_TOO)
    machine.schedule(shop, "remove")
    shop.write("gate", "")
    assert [run.status for run in ended_runs(shop, 3)] == ["ok"] * 3


def test_a_move_is_repaired_and_a_deleted_project_is_removed_by_id(machine, shop, tmp_path):
    project_id = machine.install(shop)["project_id"]
    (tmp_path / "archive").mkdir()
    moved = Folder(shop.root.rename(tmp_path / "archive" / "store"))
    assert machine.json(None, "list")[0]["project_gone"]

    repaired = machine.json(moved)
    assert (repaired["path"], repaired["healthy"]) == (str(moved.root), True)
    assert f"moved from {shop.root}" in repaired["notes"][0]

    shutil.rmtree(moved.root)
    assert f"schedule remove {project_id}" in machine.schedule(None, "list").stdout
    assert machine.json(None, "remove", project_id)["removed"] == ["pipeline"]
    assert machine.json(None, "list") == []


def test_a_save_reaches_the_scheduler_by_the_next_tick(machine, shop):
    machine.install(shop)
    shop.write("ondatra.toml", f'[jobs.report]\ncron = "{FAR}"\nsql = "SELECT 1"\n')
    machine.schedule(shop, "run")
    ended_runs(shop)
    assert machine.json(shop, "--job", "report")["cron"] == FAR
    machine.schedule(shop, "run", "--job", "report")
    assert ended_runs(shop, job="report")[0].status == "ok"
    assert machine.json(shop, "remove")["remaining"] == ["report"]
    assert machine.json(shop, "remove", "--all")["removed"] == ["report"]
