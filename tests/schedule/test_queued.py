"""What comes in mid-run, where the scheduler cannot be trusted to hold it back."""

import time

import pytest

from ondatra_sched.jobs.check import check_job
from ondatra_sched.runs.lock import warehouse_lock
from ondatra_sched.schedule import memory
from ondatra_sched.schedule.firing import parse_firing
from ondatra_sched.schedule.install import install
from ondatra_sched.schedule.installed import Installed
from tests.runs.ticks import open_gate, start, tick_timing_out, timer_argv
from tests.schedule.machines import FAR, GATED_SOURCE, ended_runs, wait_until
from tests.support import Folder


def ask_for_a_run(shop):
    memory.keep(shop.layout, memory.REQUEST + "pipeline", time.time())


@pytest.mark.parametrize("backend", ["launchd", "schtasks"])
def test_a_slot_in_mid_run_is_served_once(request, backend, shop, tmp_path, monkeypatch):
    def set_clock(seconds):
        monkeypatch.setattr(time, "time", lambda: minute + seconds)

    def fire():
        firing = parse_firing(unit.argv(backend)[len(unit.program) :])
        firing.find_project()
        firing.take_trigger()
        firing.begin()
        return firing

    request.getfixturevalue(backend)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    minute = time.time() // 60 * 60
    set_clock(0)
    install(shop.layout, "* * * * *", check_job, backend)
    unit = Installed(shop.layout).jobs["pipeline"].unit
    firing = fire()
    set_clock(59)
    assert not firing.is_owed_a_run()
    set_clock(150)
    assert firing.is_owed_a_run()
    firing.begin()
    assert not firing.is_owed_a_run()
    assert fire().is_served == (backend == "launchd")  # which may or may not fire again
    assert not fire().is_served


def test_a_queued_run_first_applies_a_save(schtasks, shop):
    shop.write("models/gated.py", GATED_SOURCE)
    schtasks.install(shop)
    schtasks.schedule(shop, "run")
    wait_until((shop.root / "entered").exists)
    shop.write("ondatra.toml", f'[jobs.report]\ncron = "{FAR}"\nsql = "SELECT 1"\n')
    schtasks.schedule(shop, "run")
    shop.write("gate", "")
    assert ended_runs(shop, 2)[1].trigger == "queued"
    assert schtasks.json(shop, "--job", "report")["healthy"]


def test_a_follow_up_folds_into_a_process_that_waits(shop):
    """As when launchd has lost sight of the first, through a reinstall."""
    shop.write("models/gated.py", GATED_SOURCE)
    argv = timer_argv(shop, backend="launchd")
    first = start(shop, *argv)
    wait_until((shop.root / "entered").exists)
    others = [start(shop, *argv) for _ in range(2)]
    wait_until(lambda: any(other.poll() == 0 for other in others))  # so the other one waits
    ask_for_a_run(shop)
    shop.write("gate", "")
    assert "queued already" in first.communicate()[1]
    assert open_gate(shop, *others) == [0, 0]
    assert [run.trigger for run in ended_runs(shop)] == ["schedule", "queued"]


@pytest.mark.parametrize(("retries", "second"), [(1, ("schedule", 2)), (0, ("queued", 1))])
@pytest.mark.usefixtures("schtasks")
def test_on_windows_a_new_process_takes_over_from_one_ended_by_force(shop, retries, second):
    shop.write("stick", "")
    shop.write("ondatra.toml", f'timeout = "0.1s"\nretries = {retries}')
    with tick_timing_out(shop, backend="schtasks") as first:
        wait_until((shop.root / "entered").exists)
        shop.write("ondatra.toml", f"retries = {retries}")  # the second has all the time it needs
        ask_for_a_run(shop)
        shop.write("overdue", "")
        first.communicate()
    timed_out, after = ended_runs(shop, 2)
    assert (first.returncode, timed_out.status, after.status) == (1, "timeout", "ok")
    assert (after.trigger, after.attempt) == second


@pytest.mark.parametrize("backend", ["systemd", "schtasks"])
def test_a_tick_that_waits_follows_a_rename(shop, tmp_path, backend):
    shop.write(".ondatra/project-id", "3f2a91b4")
    with warehouse_lock(shop.layout) as turn:
        turn.acquire()
        tick = start(shop, *timer_argv(shop, backend=backend))
        assert "waiting" in tick.stderr.readline()
        renamed = Folder(shop.root.rename(tmp_path / "store"))
    tick.communicate()
    assert [(run.status, run.idle) for run in ended_runs(renamed)] == [("ok", False)]
