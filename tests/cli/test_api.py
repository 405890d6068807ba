import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from ondatra_sched import OndatraError, Project
from tests.runs.ticks import printed, settle
from tests.schedule.machines import FAR


@pytest.fixture
def api(project):
    project.model("raw.a", "SELECT 1 AS n")
    project.model("b", "FROM raw.a")
    return Project(project.root)


def test_it_returns_what_json_prints(project, api):
    settle(project)
    assert api.run() == printed(project.cli("run", "--json"))
    assert api.history() == printed(project.cli("history", "--json"))
    assert api.history(model="b") == printed(project.cli("history", "--json", "--model", "b")) != []
    assert api.graph() == printed(project.cli("graph", "--json"))
    assert api.verify() == printed(project.cli("verify", "--json"))
    arguments = ("schedule", FAR, "--backend", "launchd", "--dry-run", "--json")
    assert (
        api.schedule(FAR, backend="launchd", dry_run=True)["next_runs"]
        == printed(project.cli(*arguments))["next_runs"]
    )


def test_selection_and_failure(project, api):
    assert [model["name"] for model in api.run("raw.a")["models"]] == ["raw.a"]
    project.model("b", "SELECT nope")
    assert api.run()["status"] == "failed"
    with pytest.raises(OndatraError, match="no model"):
        api.run(["missing"])


def test_threads_take_turns_and_signals_are_left_alone(api):
    before = signal.getsignal(signal.SIGTERM)
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: api.run(), range(3)))
    assert sorted(report["models"][0]["action"] for report in reports) == ["rebuild", "skip", "skip"]
    assert signal.getsignal(signal.SIGTERM) is before


def test_a_folder_with_no_project_is_an_error(tmp_path):
    with pytest.raises(OndatraError, match="No project"):
        Project(tmp_path)
