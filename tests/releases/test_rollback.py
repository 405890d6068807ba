import pytest

from ondatra_sched import OndatraError, Project
from ondatra_sched.pipeline import savepoints
from ondatra_sched.releases.deployment import pending_files

CLEAN = "SELECT id, city FROM 'data/people.csv'"
BROKEN = "SELECT id, upper(city) AS city FROM 'data/people.csv'"


@pytest.fixture
def shop(project):
    project.write("data/people.csv", "id,city\n1,Oslo\n2,Rome\n")
    project.model("raw.people", CLEAN)
    project.model("kept.people", "-- @kind: scd2\n-- @unique_key: id\nFROM raw.people")
    project.model("kept.other", "-- @kind: append\nSELECT 1 AS n")
    project.model("mart.versions", "SELECT count(*) AS n FROM kept.people")
    project.run()
    return project


def saved_tables(project):
    return len(project.query("FROM duckdb_tables() WHERE table_name LIKE 'saved %'"))


def test_history_goes_back_and_catches_up_and_nothing_is_lost(shop):
    before = shop.rows("kept.people")
    shop.model("raw.people", BROKEN)
    shop.run()
    assert (shop.rows("mart.versions"), saved_tables(shop)) == ([(4,)], 1)
    bad = shop.rows("kept.people")
    shop.append("data/people.csv", "3,Bern\n")
    report = Project(shop.root, quiet=True).rollback()
    assert (report["status"], shop.rows("mart.versions"), saved_tables(shop)) == ("ok", [(3,)], 0)
    assert shop.rows("kept.people")[:2] == before
    assert shop.rows("kept.people__rolled_back_2") == bad
    assert (shop.root / "models/raw/people.sql").read_text() == BROKEN
    assert Project(shop.root).verify()["status"] == "ok"


def test_the_edit_stays_out_until_it_changes_or_is_run(shop):
    shop.model("raw.people", BROKEN)
    shop.run(by_os=True)
    shop.run(rollback=True)
    shop.model("mart.new", "SELECT 1 AS n")
    assert shop.actions(by_os=True)["mart.new"] == "rebuild"
    assert (shop.rows("raw.people")[0], pending_files(shop.layout)) == (
        (1, "Oslo"),
        ["models/raw/people.sql"],
    )
    shop.model("raw.people", BROKEN.replace("upper", "lower"))
    shop.run(by_os=True)
    assert shop.rows("raw.people")[0] == (1, "oslo")
    shop.run(rollback=True)
    shop.run()
    assert shop.rows("raw.people")[0] == (1, "oslo")


def test_a_commit_that_was_rolled_back_stays_out_through_a_draft(live, git, commit):
    live.model("a", "SELECT 2 AS n")
    commit()
    live.run(by_os=True)
    live.run(rollback=True)
    live.model("a", "SELECT 3 AS n")
    live.run(by_os=True)
    git("read-tree", "HEAD")
    git("checkout-index", "-af")
    live.run(by_os=True)
    assert live.rows("a") == [(1,)]
    live.model("a", "SELECT 4 AS n")
    commit()
    live.run(by_os=True)
    assert live.rows("a") == [(4,)]


def test_a_cursor_goes_back_so_that_rows_are_fetched_again(project):
    source = (
        "# @kind: append\ndef fetch(state):\n last = int(open('last').read())\n"
        " yield from ({{'n': n * {0}}} for n in range(state.get('n', 0), last))\n state['n'] = last"
    )
    for factor, last in ((1, "2"), (100, "4")):
        project.write("last", last)
        project.write("models/events.py", source.format(factor))
        project.run()
    project.run(rollback=True)
    assert project.rows("events") == [(0,), (1,), (2,), (3,)]
    assert project.rows("events__rolled_back_2") == [(200,), (300,)]


def test_two_releases_go_back_one_at_a_time(shop):
    before = shop.rows("kept.people")
    for query in (BROKEN, BROKEN.replace("upper", "lower")):
        shop.model("raw.people", query)
        shop.run()
    shop.run(rollback=True)
    assert shop.rows("mart.versions") == [(4,)]
    shop.run(rollback=True)
    assert shop.rows("kept.people") == before
    with pytest.raises(OndatraError, match="no earlier release"):
        shop.run(rollback=True)
    shop.run(by_os=True)
    assert shop.rows("kept.people") == before


def test_a_change_of_kind_and_a_rename_go_back(shop):
    before = shop.rows("kept.people")
    shop.model("raw.people", "-- @kind: append\n" + CLEAN)
    (shop.root / "models/kept/people.sql").unlink()
    shop.model("kept.folk", "-- @kind: scd2\n-- @unique_key: id\n-- @was: people\nFROM raw.people")
    shop.model("mart.versions", "SELECT count(*) AS n FROM kept.folk")
    assert "failed" not in shop.actions().values()
    assert "failed" not in shop.actions(rollback=True).values()
    assert shop.rows("kept.people") == before


def test_a_kill_after_the_decision_is_finished_by_the_next_tick(shop, monkeypatch):
    before = shop.rows("kept.people")
    shop.model("raw.people", BROKEN)
    shop.run()
    bad = shop.rows("kept.people")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def killed(*_):
            raise KeyboardInterrupt

        patch.setattr("ondatra_sched.pipeline.state.store.Store.remove", killed)
        shop.run(rollback=True)
    assert shop.rows("kept.people") == bad
    shop.run(by_os=True)
    assert shop.rows("kept.people") == before


def test_a_release_that_broke_the_config_can_be_rolled_back(shop):
    shop.write("config/a.sql", "nonsense")
    with pytest.raises(OndatraError):
        shop.run()
    assert set(shop.actions(rollback=True).values()) == {"skip"}


def test_an_edit_that_reaches_no_history_saves_none(shop):
    shop.model("mart.versions", "SELECT count(*) + 1 AS n FROM kept.people")
    shop.model("raw.people", f"-- only a comment\n{CLEAN}")
    shop.run()
    assert saved_tables(shop) == 0


def test_old_savepoints_go_and_a_rollback_then_refuses(shop, monkeypatch):
    shop.model("raw.people", BROKEN)
    shop.run()
    monkeypatch.setattr(savepoints, "KEPT_DAYS", 0)
    shop.run()
    assert saved_tables(shop) == 0
    with pytest.raises(OndatraError, match=r"kept\.people cannot go back"):
        shop.run(rollback=True)
    shop.run(rollback=True, force=True)
    assert (shop.rows("raw.people")[0], shop.rows("mart.versions")) == ((1, "Oslo"), [(6,)])


@pytest.mark.parametrize(
    "look", [("switch", "-q", "--detach", "HEAD~"), ("restore", "--source", "HEAD~", "models")]
)
def test_a_look_at_the_older_code_does_not_let_the_edit_back_in(live, git, commit, look):
    live.model("a", "SELECT 22 AS n")
    commit()
    live.run(by_os=True)
    live.run(rollback=True)
    git(*look)
    live.run(by_os=True)
    git("switch", "-qf", "main")
    live.run(by_os=True)
    assert live.rows("a") == [(1,)]
    for n in (1, 22):  # taken back by a commit, and then made again on purpose
        live.model("a", f"SELECT {n} AS n")
        commit()
        live.run(by_os=True)
    assert live.rows("a") == [(22,)]


def test_a_run_of_another_model_leaves_the_edit_out(shop):
    shop.model("raw.people", BROKEN)
    shop.run(by_os=True)
    shop.run(rollback=True)
    shop.run("kept.other")
    shop.run(by_os=True)
    assert shop.rows("raw.people")[0] == (1, "Oslo")


def test_a_modules_edit_goes_back_though_its_own_release_never_ran(project):
    project.write("models/a.py", "# @kind: append\nimport rates\ndef fetch(state):\n yield {'n': rates.RATE}")
    project.write("rates.py", "RATE = 1")
    project.run()
    project.write("rates.py", "RATE = 100")
    project.write("config/a.sql", "nonsense")
    with pytest.raises(OndatraError):
        project.run()
    project.write("config/a.sql", "")
    project.run()
    with pytest.raises(OndatraError):
        project.run(rollback=True)
    project.run(rollback=True)
    assert set(project.rows("a")) == {(1,)}
