import json

import pytest

from ondatra_sched.pipeline.analysis.analyser import Analyser
from ondatra_sched.pipeline.verify import verify
from ondatra_sched.runs.report import Observer


@pytest.fixture
def shop(project):
    project.write("in.csv", "k,v\n" + "".join(f"{i % 5},{i / 10}\n" for i in range(200)))
    project.model("raw", "FROM 'in.csv'")
    project.model("sums", "SELECT k, sum(v) AS v FROM raw GROUP BY k")
    project.model("latest", "FROM raw QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC) = 1")
    project.run()
    return project


def verdicts(project):
    return {v.name[5:]: v for v in verify(project.layout, project.database, (), Observer())}


def trust(project):
    """Makes the engine believe that it wrote what is in the warehouse, as a fault of its own would."""
    project.run("raw")
    project.query("""UPDATE _ondatra.state SET state = replace(state, '"damage":"changed",', '')""")


def test_equal_tables_pass_and_nothing_changes(shop):
    before = (shop.root / "warehouse.duckdb").read_bytes()
    done = shop.cli("verify", "--json")
    assert done.returncode == 0
    assert {model["verdict"] for model in json.loads(done.stdout)["models"]} == {"equal"}
    assert (shop.root / "warehouse.duckdb").read_bytes() == before


def test_the_rows_that_differ_are_shown_and_dependants_are_not_blamed(shop):
    shop.query("UPDATE raw SET v = 77.5 WHERE v = 0.1")
    done = shop.cli("verify")
    assert done.returncode == 1
    assert "missing  k=1, v=0.1" in done.stdout
    assert "extra    k=1, v=77.5" in done.stdout
    assert "depends on main.raw" in done.stdout


@pytest.mark.parametrize(("factor", "verdict"), [("1 + 1e-14", "equal"), ("1 + 1e-6", "different")])
def test_float_sums_may_differ_in_their_last_digits(shop, factor, verdict):
    shop.query(f"UPDATE sums SET v = v * ({factor})")
    assert verdicts(shop)["sums"].verdict == verdict


def test_a_wrong_pick_is_found_where_there_is_no_tie(shop):
    shop.query("UPDATE latest SET v = 0.0 WHERE k = 0")
    trust(shop)
    assert verdicts(shop)["latest"].reason == "1 missing, 1 extra"


def test_a_pick_among_ties_cannot_be_judged(shop):
    shop.model("tied", "FROM raw QUALIFY row_number() OVER (PARTITION BY k ORDER BY k) = 1")
    shop.run()
    shop.query("UPDATE tied SET v = 10.0 WHERE k = 0")
    trust(shop)
    assert verdicts(shop)["tied"].verdict == "unjudged"


def test_a_table_that_is_behind_its_file_differs(shop):
    shop.append("in.csv", "9,9.5\n")
    assert "inputs changed" in verdicts(shop)["raw"].reason


def test_models_that_cannot_be_judged_are_named_and_python_is_not_called(shop):
    shop.model("clock", "SELECT now() AS at_")
    shop.model("kept", "-- @kind: append\nFROM raw")
    shop.write("models/api.py", "def fetch(state):\n    open('called', 'a').write('x')\n    yield {'a': 1}\n")
    shop.run()
    found = verdicts(shop)
    assert {name for name, v in found.items() if v.verdict == "unjudged"} == {"clock", "kept", "api"}
    assert (shop.root / "called").read_text() == "x"


def test_graph_shows_kind_last_action_and_upkeep(shop):
    shop.model("top", "FROM sums, latest LIMIT 1")
    shop.cli("run", "--full")
    tree = shop.cli("graph").stdout
    assert "main.raw  [table, last: rebuild, can be incremental]" in tree
    assert "└── main.top  [table, last: rebuild, always rebuilt: LIMIT]" in tree
    assert "main.top  (see above)" in tree
    mermaid = shop.cli("graph", "--format", "mermaid").stdout
    assert mermaid.startswith("flowchart LR\n")
    assert mermaid.count("-->") == 4


def test_a_pivot_is_judged(shop):
    shop.model("wide", "PIVOT raw ON k USING count(*)")
    shop.run()
    assert verdicts(shop)["wide"].verdict == "equal"


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_fault_in_how_a_run_writes_out_a_view_is_found(project, monkeypatch, kind):
    project.write("config/a.sql", "CREATE VIEW swapped(y, x) AS FROM 'a.csv'")
    project.write("a.csv", "x,y\n1,2\n")
    project.model("a", f"-- @kind: {kind}\nSELECT x FROM swapped")
    monkeypatch.setattr(Analyser, "_written_out", lambda *_: "(FROM 'a.csv')")
    project.run()
    assert verdicts(project)["a"].reason == "1 missing, 1 extra"


def test_files_in_macros_are_read_as_a_run_reads_them(project):
    project.write("config/a.sql", "CREATE MACRO load_(path) AS TABLE SELECT *, filename FROM read_csv(path)")
    project.write("a.csv", "id;amount\n1;1,50\n")
    project.write("b.csv", "id;amount\n2;2,75\n")
    project.model("one", "FROM load_('a.csv')")
    project.model("both", "FROM load_('a.csv') UNION ALL FROM load_('b.csv')")
    project.run()
    assert [float(row[1]) for row in project.rows('"both"')] == [1.5, 2.75]
    assert {verdict.verdict for verdict in verdicts(project).values()} == {"equal"}
