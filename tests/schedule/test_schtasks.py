"""Against a stand-in for schtasks that speaks German."""

import sys

import pytest

from ondatra_sched.schedule.install import dry_run
from tests.schedule.machines import FAR


def edit_task(schtasks, name, old, new):
    task = schtasks.home / "Tasks" / name
    text = task.read_bytes().decode("utf-16")
    assert old in text
    task.write_text(text.replace(old, new), encoding="utf-16")


def test_it_needs_no_admin_no_window_and_no_mains(schtasks, shop):
    content = schtasks.install(shop, "@daily", "--dry-run")["files"][0]["content"]
    for part in ("InteractiveToken", "LeastPrivilege", "pythonw.exe", "<DisallowStartIfOnBatteries>false"):
        assert part in content


def test_a_disabled_or_edited_task_shows(schtasks, shop):
    name = schtasks.install(shop)["unit"]
    edit_task(schtasks, name, "</AllowStartOnDemand>", "</AllowStartOnDemand><Enabled>false</Enabled>")
    assert schtasks.json(shop, code=1)["status"] == "inactive"
    assert schtasks.install(shop)["healthy"]
    edit_task(schtasks, name, "<Day>1</Day>", "<Day>3</Day>")
    assert "was edited" in schtasks.json(shop, code=1)["problems"][0]


def test_denied_is_not_taken_for_absent_or_for_done(schtasks, shop):
    schtasks.install(shop)
    for verb, arguments in (("create", ["@daily"]), ("delete", ["remove"]), ("query", []), ("run", ["run"])):
        (schtasks.home / f"deny-{verb}").touch()
        assert "Zugriff verweigert" in schtasks.schedule(shop, *arguments, code=1).stderr
    found = schtasks.json(shop)
    assert (found["cron"], found["run_count"]) == (FAR, 0)


def test_a_job_may_be_renamed_in_case_alone(schtasks, shop):
    for name in ("Report", "report"):
        shop.write("ondatra.toml", f'[jobs.{name}]\ncron = "{FAR}"\nsql = "SELECT 1"\n')
        schtasks.schedule(shop, "sync", "--backend", "schtasks")
    assert [one["job"] for one in schtasks.json(None, "list")] == ["report"]


@pytest.mark.parametrize("is_uv", [True, False])
def test_an_environment_of_uv_is_started_by_the_real_pythonw(shop, tmp_path, monkeypatch, is_uv):
    base = tmp_path / "base python"
    base.mkdir()
    (base / "pythonw.exe").touch()
    (tmp_path / "pyvenv.cfg").write_text(f"home = {base}\n" + "uv = 0.9.0\n" * is_uv)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    content = dry_run(shop.layout, "@daily", "schtasks")["files"][0]["content"]
    assert (f'<Command>"{base / "pythonw.exe"}"' in content, "CREATE_NO_WINDOW" in content) == (is_uv, is_uv)
