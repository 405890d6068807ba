"""What needs no scheduler: dry runs and refusals."""

import json
import subprocess
import sys

import pytest

from ondatra_sched.schedule.argv import firing_argv
from ondatra_sched.schedule.firing import parse_firing
from ondatra_sched.schedule.traits import NAMES

# Windows would find its own schtasks with no PATH, so there the one of conftest.py stays in the way.
NO_PROGRAMS = {} if sys.platform == "win32" else {"PATH": "/nonexistent"}


@pytest.mark.parametrize("backend", NAMES)
def test_a_dry_run_renders_any_backend_in_tz_and_writes_nothing(shop, private_home, backend):
    shop.write("ondatra.toml", '[kubernetes]\nimage = "shop:1"\nclaim = "shop"\n')
    env = NO_PROGRAMS | {"TZ": "Asia/Kolkata"}
    found = json.loads(
        shop.cli("schedule", "--backend", backend, "30 8 * * *", "--dry-run", "--json", env=env).stdout
    )
    assert (found["backend"], found["description"]) == (backend, "at 08:30 every day")
    assert [run[10:] for run in found["next_runs"]] == ["T08:30:00+05:30"] * 5
    assert str(shop.root) in found["files"][0]["content"]
    assert sorted(path.name for path in shop.root.iterdir()) == ["models", "ondatra.toml"]
    assert list(private_home.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["*/5", "models", "models", "models", "models"], "Put it in quotes"),
        (["list", "models", "list", "models", "list", "models"], "Put it in quotes"),
        (["0 0 30 2 *"], "never comes"),
        (["1-59 1-23 2-31 2-12 1-6", "--backend", "launchd"], "the limit is 1,000"),
        (["@daily", "--backend", "systemdd"], "Did you mean systemd?"),
        (["@daily", "--backend", "kubernetes"], "has no [kubernetes] table"),
        (["remov"], "Did you mean remove?"),
        (["daily"], "Did you mean @daily?"),
        (["CRON_TZ=UTC 0 0 * * *"], "in the system's zone"),
        (["@daily", "--bakend", "crontab"], "No such option: --bakend"),
        (["--zone", "utc", "@daily"], "No such option: --zone"),
        (["--dry-run"], "need a cron expression"),
        (["@daily", "--job", "report"], "is set in ondatra.toml"),
        (["remove", "--job", ""], "empty name"),
        (["remove", "*"], "not a project id"),
    ],
)
def test_wrong_usage_writes_nothing(shop, private_home, arguments, said):
    done = shop.cli("schedule", *arguments, env=NO_PROGRAMS)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert not (shop.root / ".ondatra").exists()
    assert list(private_home.iterdir()) == []


@pytest.mark.parametrize(
    "content", ["*\n", "<<<<<<< HEAD\n3f2a91b4\n=======\n00c0ffee\n>>>>>>> theirs\n", ""]
)
def test_a_damaged_id_is_named_and_not_replaced(shop, content):
    path = shop.write(".ondatra/project-id", content)
    done = shop.cli("schedule", "@daily", env=NO_PROGRAMS)
    assert done.returncode == 1
    assert ".ondatra/project-id holds" in done.stderr
    assert path.read_text() == content


def test_an_id_with_crlf_is_fine(shop):
    shop.write(".ondatra/project-id", "3f2a91b4\r\n")
    assert "3f2a91b4." in shop.cli("schedule", "@daily", "--dry-run", env=NO_PROGRAMS).stdout


def test_a_sibling_that_took_over_the_inode_is_not_the_project(shop, tmp_path):
    argv = firing_argv("crontab", "3f2a91b4", shop.root.stat().st_ino, str(tmp_path / "deleted"), "pipeline")
    done = shop.cli(*argv, env=NO_PROGRAMS)
    assert done.returncode == 1
    assert "schedule remove 3f2a91b4" in done.stderr
    assert not (shop.root / "warehouse.duckdb").exists()


@pytest.mark.parametrize(("content", "runs"), [("00c0ffee\n", False), ("<<<<<<< HEAD\n", True)])
def test_another_project_in_the_same_folder_is_not_run_but_one_with_a_damaged_id_is(shop, content, runs):
    shop.write(".ondatra/project-id", content)
    argv = firing_argv("crontab", "3f2a91b4", shop.root.stat().st_ino, str(shop.root), "pipeline")
    done = shop.cli(*argv, env=NO_PROGRAMS)
    assert (done.returncode == 0, (shop.root / "warehouse.duckdb").exists()) == (runs, runs)


def test_only_the_installed_argv_is_a_firing():
    argv = firing_argv("systemd", "3f2a91b4", 7, "/srv/shop", "report")
    assert parse_firing(argv).job == "report"
    for other in (["run"], [*argv, "--full"], [word.replace("v1:", "v2:") for word in argv]):
        assert parse_firing(other) is None


def test_a_firing_imports_nothing_heavy():
    allowed = "sys, ctypes" if sys.platform == "win32" else "sys"  # for a file's time of change
    code = (
        f"import {allowed}; before = set(sys.modules); import ondatra_sched.schedule.firing;"
        "print(*(set(sys.modules) - before))"
    )
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "ondatra_sched.schedule.firing" in imported
    assert [name for name in imported if not name.startswith("ondatra_sched")] == []


def test_list_takes_a_project_like_every_command(shop):
    assert shop.cli("schedule", "list", "--project", shop.root, "--json").stdout == "[]\n"
