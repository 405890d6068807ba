"""The product as a user gets it: installed outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import REPOSITORY, SCRIPTS

SHIPPED = {"ondatra_sched": "ondatra_sched", "templates": "ondatra_sched/templates"}


def call(*argv, cwd=None):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def private_home():
    """pip needs the user's own configuration and cache. Nothing here installs a schedule."""


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for folder in (*SHIPPED, "models", "data"):
        shutil.copytree(REPOSITORY / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


def use_as_a_new_user(tmp_path, requirement):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / SCRIPTS.name
    call(scripts / "pip", "install", "-q", requirement)
    program, project = scripts / "ondatrasql", tmp_path / "shop"
    call(program, "init", project, cwd=tmp_path)
    assert {
        model["action"] for model in json.loads(call(program, "run", "--json", cwd=project))["models"]
    } == {"rebuild"}
    for backend in ("systemd", "launchd", "schtasks", "crontab"):
        shown = call(
            program, "schedule", "*/5 * * * *", "--dry-run", "--json", "--backend", backend, cwd=project
        )
        assert json.loads(shown)["files"]
    return program


def test_the_wheel_holds_the_whole_tree_and_works(tmp_path, source):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", source)
    (wheel,) = (tmp_path / "dist").iterdir()
    expected = {
        f"{inside}/{path.relative_to(source / folder).as_posix()}"
        for folder, inside in SHIPPED.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    program = use_as_a_new_user(tmp_path, wheel)
    assert "mart.revenue" in call(program, "run", cwd=source)  # the repository's own project


def test_it_installs_from_a_git_url(tmp_path, source):
    call("git", "init", "-q", cwd=source)
    call("git", "add", ".", cwd=source)
    call("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "all", cwd=source)
    use_as_a_new_user(tmp_path, f"git+{source.as_uri()}")
