import os
import shlex
import shutil

import pytest

from ondatra_sched import OndatraError, Project
from tests.runs.ticks import printed


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("run --json --dry-run", 1, "not valid TOML"),
        ("run --json --project nowhere", 2, "No project"),
        ("graph --json", 1, "not valid TOML"),
        ("sql 'SELECT 1' --format json", 1, "not valid TOML"),
        ("schedule --json '0 0 30 2 *'", 2, "never comes"),
        ("schedule remov --json", 2, "Did you mean remove?"),
        ("history --json --limit many", 2, "--limit"),
    ],
)
def test_with_json_an_error_is_one_value_too(project, command, code, said):
    project.write("ondatra.toml", "nonsense")
    done = project.cli(*shlex.split(command))
    found = printed(done)
    assert (done.returncode, found["status"], "models" in found) == (code, "failed", command[:3] == "run")
    assert said in found["error"]
    assert done.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows does not delete a folder that is in use")
def test_a_deleted_working_directory_is_named(project, monkeypatch):
    monkeypatch.chdir(project.root)
    shutil.rmtree(project.root)
    with pytest.raises(OndatraError, match="working directory has been deleted"):
        Project()


def test_a_folder_that_is_shut_is_not_taken_for_an_empty_one(project, monkeypatch):
    """Root may enter any folder, so the refusal is made up."""
    shut = project.root / ".ondatra"
    (shut / "history.sqlite").mkdir(parents=True)
    monkeypatch.setattr(os, "access", lambda path, _: path != str(shut.resolve()))
    with pytest.raises(OndatraError, match="Cannot read"):
        Project(project.root).history()
    with pytest.raises(OndatraError, match="may not look into"):
        Project(shut)
