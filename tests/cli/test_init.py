import re

from tests.runs.ticks import printed


def test_the_starter_runs_and_has_no_project_id(project):
    root = project.root.parent / "new" / "shop"
    assert project.cli("init", root).returncode == 0
    assert not (root / ".ondatra").exists()
    assert {".env", "/warehouse.duckdb*"} <= set((root / ".gitignore").read_text().split())
    assert project.cli("run", cwd=root).returncode == 0
    answer = printed(project.cli("sql", "SELECT sum(revenue) AS total FROM mart.revenue", "--json", cwd=root))
    assert answer == [{"total": 278.5}]


def test_the_starters_commented_settings_work(project):
    project.cli("init")
    settings = project.root / "ondatra.toml"
    settings.write_text(re.sub(r"(?m)^# (?=\[|\w+ =)", "", settings.read_text()))
    assert project.cli("run").returncode == 0
    assert (project.root / printed(project.cli("run", "--job", "daily-report", "--json"))["output"]).exists()


def test_no_file_is_overwritten(project):
    mine = project.write("models/raw/orders.sql", "SELECT 1 AS mine")
    assert printed(project.cli("init", "--json"))["kept"] == ["models/raw/orders.sql"]
    assert mine.read_text() == "SELECT 1 AS mine"
    assert printed(project.cli("init", "--json"))["created"] == []


def test_a_file_in_place_of_the_folder_is_an_error(project):
    done = project.cli("init", project.write("taken", "text"))
    assert (done.returncode, done.stderr.startswith("error: Cannot write")) == (1, True)
