"""When a tick takes up the files as a new release."""

import json
import time

import pytest

from ondatra_sched import OndatraError, Project
from ondatra_sched.releases.deployment import note_schedule, pending_files
from ondatra_sched.runs.snapshot import idle_report
from ondatra_sched.schedule.run_state import RunState
from tests.runs import ticks


def tick(project):
    """Returns the value in each of the two tables."""
    assert "failed" not in project.actions(by_os=True).values()
    return project.rows("a")[0][0], project.rows("b")[0][0]


def edit(project, name, n):
    project.model(name, f"SELECT {n} AS n")


def test_an_edit_waits_for_its_commit_and_the_log_says_so_once(live, commit):
    edit(live, "a", 2)
    assert (tick(live), pending_files(live.layout)) == ((1, 1), ["models/a.sql"])
    assert "models/a.sql" in live.notes[0]
    assert (tick(live), live.notes) == ((1, 1), [])
    commit()
    assert (tick(live), pending_files(live.layout)) == ((2, 1), [])


def test_a_tick_runs_the_release_over_new_data(live, commit):
    live.write("data/n.csv", "n\n5\n")
    live.model("a", "FROM 'data/n.csv'")
    commit()
    tick(live)
    live.model("a", "FROM 'data/n.csv' WHERE false")
    (live.root / "models/b.sql").unlink()
    live.write("config/broken.sql", "this is no SQL")
    live.write("data/n.csv", "n\n6\n")
    assert tick(live) == (6, 1)
    assert Project(live.root).verify()["status"] == "ok"


def test_only_what_is_committed_goes_live(live, commit):
    edit(live, "a", 2)
    commit()
    edit(live, "a", 3)
    edit(live, "b", 3)
    assert tick(live) == (2, 1)


def test_another_branch_is_not_released_until_it_is_merged(live, git, commit):
    git("switch", "-qc", "try")
    edit(live, "a", 2)
    commit()
    assert tick(live) == (1, 1)
    with pytest.raises(OndatraError, match="on try, and it was installed on main") as refusal:
        live.run()
    assert "plan" in refusal.value.hint
    git("switch", "-q", "main")
    git("merge", "-q", "try")
    git("switch", "-qc", "next")  # before any tick has seen main
    edit(live, "b", 2)
    assert tick(live) == (2, 1)
    live.run(force=True)
    assert tick(live) == (2, 2)


def test_a_merge_in_progress_releases_nothing(live, git, commit):
    git("switch", "-qc", "try")
    edit(live, "a", 2)
    commit()
    git("switch", "-q", "main")
    git("merge", "-q", "--no-ff", "--no-commit", "try")
    assert tick(live) == (1, 1)
    with pytest.raises(OndatraError, match="merge"):
        live.run()
    commit()
    assert tick(live) == (2, 1)


def test_installed_on_a_detached_head_any_clean_commit_is_released(live, git, commit):
    git("switch", "-q", "--detach")
    note_schedule(live.layout, is_installed=True)
    git("switch", "-qc", "any")
    edit(live, "a", 2)
    commit()
    edit(live, "b", 2)
    assert tick(live) == (1, 1)
    git("read-tree", "HEAD")
    git("checkout-index", "-af")
    assert tick(live) == (2, 1)


def test_a_tick_never_undoes_a_typed_run(live, commit):
    edit(live, "a", 2)
    live.run()
    assert (tick(live), pending_files(live.layout)) == ((2, 1), [])
    edit(live, "b", 2)
    commit("models/b.sql")
    assert tick(live) == (2, 2)


def test_a_run_of_one_model_releases_no_other(live):
    edit(live, "a", 2)
    edit(live, "b", 2)
    live.run("a")
    assert (tick(live), pending_files(live.layout)) == ((2, 1), ["models/b.sql"])


@pytest.mark.parametrize(("mode", "values"), [("save", [2, 2]), ("run", [1, 1]), ("commit", [1, 2])])
def test_the_setting_chooses_when(live, commit, mode, values):
    live.write("ondatra.toml", f'deploy = "{mode}"')
    edit(live, "a", 2)
    saved = tick(live)[0]
    commit()
    assert [saved, tick(live)[0]] == values


def test_without_git_a_saved_file_is_released(project):
    edit(project, "a", 1)
    edit(project, "b", 1)
    tick(project)
    edit(project, "a", 2)
    assert tick(project) == (2, 1)


def test_without_the_git_program_nothing_is_released_and_the_log_says_why(live, commit, monkeypatch):
    edit(live, "a", 2)
    monkeypatch.setenv("PATH", "")
    assert tick(live) == (1, 1)
    assert "git cannot be run" in live.notes[0]


def test_a_project_below_the_top_of_its_repository(project, git, commit):
    inner = type(project)(project.root / "data team")
    edit(inner, "a", 1)
    edit(inner, "b", 1)
    commit()
    tick(inner)
    edit(inner, "a", 2)
    commit()
    edit(inner, "a", 3)
    assert tick(inner) == (2, 1)


def test_a_tick_is_idle_while_edits_wait_but_a_typed_run_is_not(live, commit):
    edit(live, "a", 2)
    for _ in range(2):
        time.sleep(0.03)
        tick(live)
    assert idle_report(live.layout, live.database, by_os=True)
    assert not idle_report(live.layout, live.database)
    commit()
    assert not idle_report(live.layout, live.database, by_os=True)


def test_imported_modules_are_part_of_the_release_and_files_mean_the_root(live, commit):
    live.write("lib/rates.py", "RATE = 2")
    live.write("data/n.txt", "3")
    source = (
        "import pathlib\nfrom lib import rates\ndef fetch(state):\n"
        " yield {'n': rates.RATE * int((pathlib.Path(__file__).parent.parent / 'data/n.txt').read_text())}"
    )
    (live.root / "models/a.sql").unlink()
    live.write("models/a.py", source)
    commit()
    assert tick(live) == (6, 1)
    live.write("lib/rates.py", "RATE = 100")
    live.write("data/n.txt", "4")
    assert (tick(live), pending_files(live.layout)) == ((8, 1), ["lib/rates.py"])


def test_a_jobs_script_is_released_too_and_the_history_names_the_commit(live, commit):
    live.write("ondatra.toml", '[jobs.mark]\ncron = "@daily"\nscript = "jobs/mark.sql"')
    live.write("jobs/mark.sql", "CREATE OR REPLACE TABLE mark AS SELECT 1")
    head = commit()
    assert ticks.tick(live, "mark").returncode == 0
    live.write("jobs/mark.sql", "CREATE OR REPLACE TABLE mark AS SELECT 2")
    edit(live, "a", 2)
    assert (ticks.tick(live, "mark").returncode, live.rows("mark")) == (0, [(1,)])
    assert (live.cli("run", "--job", "mark").returncode, live.rows("mark")) == (0, [(2,)])
    assert pending_files(live.layout) == ["models/a.sql"]
    runs = json.loads(live.cli("history", "--job", "mark", "--json").stdout)
    assert [(run["release"], run["commit"]) for run in runs] == [("3", f"{head}-dirty"), *[("2", head)] * 2]


def test_a_damaged_store_stops_ticks_until_a_run_is_typed(live):
    edit(live, "a", 2)
    live.write(".ondatra/releases/index.json", "{")
    with pytest.raises(OndatraError, match="damaged"):
        tick(live)
    live.run()
    assert tick(live) == (2, 1)


def test_an_edit_of_the_stored_copy_does_not_run(live):
    (copy,) = live.root.glob(".ondatra/releases/*/models/a.sql")
    copy.write_text("SELECT 9 AS n")
    assert tick(live) == (1, 1)


def test_a_commit_brings_its_new_module_while_another_branch_is_checked_out(live, git, commit):
    git("branch", "old")
    (live.root / "models/a.sql").unlink()
    live.write("models/a.py", "import rates\ndef fetch(state):\n yield {'n': rates.RATE}")
    live.write("rates.py", "from lib.base import RATE")
    live.write("lib/base.py", "RATE = 7")
    commit()
    git("switch", "-q", "old")
    assert tick(live) == (7, 1)


def test_commits_are_released_after_the_history_is_rewritten(live, git, commit):
    edit(live, "a", 2)
    git("add", "--renormalize", ".")
    git("commit", "-q", "--amend", "-m", "again")
    git("reflog", "expire", "--expire=now", "--all")
    git("prune")
    assert tick(live) == (2, 1)


def test_the_log_and_the_status_say_what_to_do_about_a_renamed_branch(live, git):
    git("branch", "-m", "trunk")
    tick(live)
    assert "the branch main is gone: install the schedule again" in live.notes[0]
    status = RunState(live.layout, "pipeline", time.time())
    assert ["the branch main is gone" in problem for problem in status.problems()] == [True]
    note_schedule(live.layout, is_installed=True)
    assert status.problems() == []


def test_a_commit_is_released_once_git_works_again(live, commit, monkeypatch):
    edit(live, "a", 2)
    commit()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        for _ in range(2):
            time.sleep(0.03)
            tick(live)
    assert not idle_report(live.layout, live.database, by_os=True)
    status = RunState(live.layout, "pipeline", time.time())
    assert "git cannot be run" in status.problems()[0]
    assert (tick(live), status.problems()) == ((2, 1), [])


@pytest.mark.parametrize("option", ["select", "reset", "adopt"])
def test_a_run_that_is_refused_for_a_wrong_name_releases_nothing(live, option):
    edit(live, "a", 2)
    with pytest.raises(OndatraError, match="no model typo"):
        live.run("typo") if option == "select" else live.run(**{option: ("typo",)})
    assert tick(live) == (1, 1)
