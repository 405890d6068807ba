"""Two people who manage one CronJob, and a cluster that refuses a change or does not answer."""

import json
import os
import shutil

import pytest

from tests.schedule.machines import FAR, write_program
from tests.schedule.test_kubernetes import plane, shop  # noqa: F401
from tests.support import Folder

# ruff: noqa: F811 (the fixtures above)


@pytest.fixture
def colleague(plane, shop, tmp_path):
    """Give a clone of the installed project, and the variables of a user who has never installed it."""
    plane.install(shop)
    clone = Folder(tmp_path / "clone")
    shutil.copytree(shop.root, clone.root, dirs_exist_ok=True)
    return clone, {"XDG_STATE_HOME": str(tmp_path / "state")}


def failing_kubectl(folder, word):
    """Return variables under which kubectl fails when it is given `word`."""
    script = f'#!/bin/sh\ncase "$*" in *{word}*) exit 1;; esac\nexec "{shutil.which("kubectl")}" "$@"\n'
    return {"PATH": f"{write_program(folder / 'bin', 'kubectl', script)}:{os.environ['PATH']}"}


def test_refusing_a_colleague_keeps_the_schedule(plane, shop, colleague):
    clone, env = colleague
    before = shop.get("cronjobs")
    clone.write("ondatra.toml", (shop.root / "ondatra.toml").read_text() + 'secret = "Not A Name"\n')
    done = plane.schedule(clone, FAR, "--backend", "kubernetes", "--force", code=1, env=env)
    assert "Not A Name" in done.stderr
    assert shop.get("cronjobs") == before


def test_both_colleagues_manage_one_schedule(plane, shop, colleague):
    clone, env = colleague
    (before,) = shop.get("cronjobs")
    record = json.loads(before["metadata"]["annotations"]["ondatra/record"])
    assert plane.install(clone, FAR, "--force", env=env)["healthy"]  # here it can see the other's folder
    for folder, variables in ((shop, {}), (clone, env)):
        found = plane.json(folder, env=variables)
        assert (found["path"], found["problems"]) == (str(folder.root), [])
    (after,) = shop.get("cronjobs")
    kept = json.loads(after["metadata"]["annotations"]["ondatra/record"])
    assert (kept["since"], kept["zone"]) == (record["since"], record["zone"])


def test_refusing_a_sync_deploys_nothing(plane, shop, tmp_path):
    plane.install(shop)
    before = shop.get("cronjobs")
    shop.configure(image="shop:2")
    plane.schedule(shop, "sync", code=1, env=failing_kubectl(tmp_path, "--dry-run"))
    assert shop.get("cronjobs") == before


def test_silence_is_not_taken_for_no_schedule(plane, shop, tmp_path):
    plane.install(shop)
    env = failing_kubectl(tmp_path, "/version")
    for arguments in (["sql", "FROM ondatra.jobs"], ["schedule", FAR, "--dry-run"]):
        done = shop.command(*arguments, env=env)
        assert (done.returncode, "cannot be reached" in done.stderr) == (1, True), done.stdout
    plane.schedule(shop, FAR, "--dry-run", "--backend", "kubernetes", env=env)
