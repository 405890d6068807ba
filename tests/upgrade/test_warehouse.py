"""A project that the release built goes on, as if the new code had built it from the start."""

import json

from tests.support import Folder

FEED = """# @kind: append
def fetch(state):
    lines = open("feed.txt").read().split()
    for line in lines[state.get("next", 0):]:
        yield {"event": line, "detail": {"length": len(line)}}
    state["next"] = len(lines)
"""
MODELS = {
    "raw.orders": "FROM 'data/orders*.csv'",
    "raw.prices": "-- @kind: view\nFROM prices()",
    "staging.orders": "-- @kind: view\n-- @constraint: amount > 0\nFROM raw.orders",
    "mart.gross": "-- @export: out/gross.csv\nSELECT id, gross(amount) AS gross FROM staging.orders",
    "mart.staged": "SELECT n, count(*) AS shops FROM "
    "(SELECT shop, count(*) AS n FROM staging.orders JOIN raw.prices USING (shop) GROUP BY shop) GROUP BY n",
    "kept.log": "-- @kind: append\nSELECT shop, gross(amount) AS gross, day FROM raw.orders",
    "kept.latest": "-- @kind: merge\n-- @unique_key: id\nFROM raw.orders",
    "kept.prices": "-- @kind: scd2\n-- @unique_key: shop\nFROM raw.prices",
    "kept.odd": "-- @kind: append\nSELECT union_value(id := id)::UNION(id BIGINT, other BIGINT) AS tagged, "
    "[amount::DOUBLE] AS floats, shop COLLATE NOCASE AS shop, INTERVAL (id) DAY AS wait FROM raw.orders",
}
TABLES = [*(name for name in MODELS if name != "kept.prices"), "raw.feed"]
VERSIONS = "(SELECT * EXCLUDE (valid_from, valid_to) FROM kept.prices)"


def create(project):
    project.write(".env", "VAT=0.25\n")
    project.write(
        "config/all.sql",
        "SET VARIABLE vat = ${VAT}; CREATE MACRO gross(net) AS net * (1 + getvariable('vat'));"
        "CREATE MACRO prices() AS TABLE FROM 'data/prices.csv'",
    )
    project.write("models/raw/feed.py", FEED)
    for name, query in MODELS.items():
        project.model(name, query)


def deliver(project, day):
    """Each day an order is corrected, one leaves, two alike come, and a price changes."""
    orders = [(n, "ab"[n % 2], 10 + (day if n == 5 else 0)) for n in range(day, 8 + 4 * day)]
    rows = "".join(f"{n},{shop},{amount}.50,2024-01-13\n" for n, shop, amount in orders)
    project.write("data/orders.csv", "id,shop,amount,day\n" + rows)
    project.write("data/prices.csv", f"shop,price\na,{day + 2}\nb,7\n")
    project.append("feed.txt", f"event{day}\n")


def contents(project):
    return {table: project.rows(table) for table in (*TABLES, VERSIONS)}


def results(output):
    return {model["name"]: model for model in json.loads(output)["models"]}


def test_every_kind_goes_on_with_no_row_lost_or_doubled_and_no_false_version(program, project, tmp_path):
    create(project)
    for day in (0, 1):
        deliver(project, day)
        program(project, "run")
    assert project.query("FROM _ondatra.format") == [(1,)]
    assert project.query("FROM duckdb_tables() WHERE table_name LIKE 'stage %'")
    before, versions = contents(project), project.rows("kept.prices")
    history = json.loads(program(project, "history", "--json"))

    program.upgrade()
    assert "different" not in program(project, "verify", "--json")
    first = results(program(project, "run", "--json"))
    assert (contents(project), project.rows("kept.prices")) == (before, versions)
    assert not [model for model in first.values() if "another client" in model["reason"]]
    assert not [name for name in first if name.startswith("kept.") and first[name]["inserted"]]
    again = results(program(project, "run", "--json"))
    assert {model["action"] for name, model in again.items() if name != "raw.feed"} == {"skip"}
    later = json.loads(program(project, "history", "--json"))
    assert [{name: run[name] for name in history[0]} for run in later[2:]] == history

    twin = Folder(tmp_path / "twin")
    create(twin)
    for day in range(3):
        deliver(twin, day)
        twin.run()
    deliver(project, 2)
    assert results(program(project, "run", "--json"))["mart.staged"]["action"] == "incremental"
    assert contents(project) == contents(twin)
    assert [row[0] for row in project.rows("raw.feed")] == ["event0", "event1", "event2"]
    assert len(project.rows("kept.prices")) == 4
    assert (project.root / "out/gross.csv").read_text().count("\n") == 1 + len(project.rows("mart.gross"))
    program(project, "verify")


def test_the_first_run_after_the_upgrade_may_bring_new_rows(program, project, tmp_path):
    twin = Folder(tmp_path / "twin")
    for folder in (project, twin):
        create(folder)
        deliver(folder, 0)
    program(project, "run")
    twin.run()
    program.upgrade()
    for folder in (project, twin):
        deliver(folder, 1)
        assert "failed" not in folder.actions().values()
    assert contents(project) == contents(twin)
