import os
import shutil
import subprocess

import pytest

from ondatra_sched.releases.deployment import note_schedule


@pytest.fixture
def git(project):
    """Runs git in the project, which is a repository on the branch main."""
    if not shutil.which("git") and not os.environ.get("CI"):
        pytest.skip("needs git")

    def run(*arguments, check=True):
        who = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        done = subprocess.run(["git", *who, *arguments], cwd=project.root, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    run("init", "-q", "-b", "main")
    project.write(".gitignore", "warehouse.duckdb*\n.ondatra\ndata\n")
    return run


@pytest.fixture
def commit(git):
    def commit(*paths):
        git("add", *paths or ["-A"])
        git("add", "--renormalize", *paths or ["."])  # since the files are backdated, git may miss an edit
        git("commit", "-qm", "edit")
        return git("rev-parse", "HEAD")

    return commit


@pytest.fixture
def live(project, commit):
    """Two committed models, scheduled and built."""
    project.model("a", "SELECT 1 AS n")
    project.model("b", "SELECT 1 AS n")
    commit()
    note_schedule(project.layout, is_installed=True)
    project.run(by_os=True)
    return project
