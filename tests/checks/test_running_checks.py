import pytest

from ondatra_sched.pipeline.checks.evaluation import run_checks
from ondatra_sched.pipeline.models.check_syntax import parse_check
from ondatra_sched.pipeline.models.directives import Check
from ondatra_sched.warehouse.changes import net
from ondatra_sched.warehouse.session import Session

GOOD = "id,status,customer,amount\n1,open,7,5\n2,paid,,\n"


@pytest.fixture
def shop(project):
    project.write("orders.csv", GOOD)
    project.model("raw.orders", "FROM 'orders.csv'")
    project.model("raw.customers", "SELECT 7 AS id")
    project.model("total", "SELECT count(*) AS n FROM orders")
    return project


def check(project, *directives):
    project.model("orders", "".join(f"-- @{directive}\n" for directive in directives) + "FROM raw.orders")
    return project.run()["main.orders"]


@pytest.mark.parametrize(
    ("constraint", "row", "shown"),
    [
        ("unique(ID)", "1,paid,7,6", "id = 1, (rows) = 2"),
        ("not_null(id, status)", "3,,7,6", "id = 3, status = NULL"),
        ("accepted_values(status, 'open', 'paid')", "3,lost,7,6", "status = lost, id = 3"),
        ("accepted_values(amount, 5, 5.6)", "3,open,7,6", "amount = 6"),
        ("references(customer, raw.customers.id)", "3,open,8,6", "customer = 8"),
        ("row_count <= 2", "3,open,7,6", "it has 3 rows"),
        ("amount > 0", "3,open,7,-6", "amount = -6"),
        ("orders.amount > 0", "3,open,7,-6", "amount = -6"),
        ("NOT EXISTS (FROM raw.customers c WHERE c.id = orders.id)", "7,open,7,6", "id = 7"),
    ],
)
def test_a_failure_keeps_the_last_good_table_and_blocks_dependants(shop, constraint, row, shown):
    assert check(shop, f"constraint: {constraint}").action == "rebuild"
    shop.append("orders.csv", row + "\n")
    for _ in range(2):
        results = shop.run()
        assert (results["main.orders"].action, results["main.total"].action) == ("failed", "blocked")
        assert "models/orders.sql:1" in results["main.orders"].reason
        assert shown in results["main.orders"].reason
    assert len(shop.rows("orders")) == 2


def test_a_new_check_runs_on_unchanged_data(shop):
    check(shop)
    assert check(shop, "constraint: not_null(amount)").action == "failed"


def test_a_warning_counts_the_whole_table_until_it_is_mended(shop):
    assert "1 row" in check(shop, "warning: not_null(amount)").warnings[0]
    shop.append("orders.csv", "3,open,7,1\n")
    assert "1 row" in shop.run()["main.orders"].warnings[0]
    assert shop.rows("total") == [(3,)]
    shop.write("orders.csv", GOOD.replace(",,", ",7,1"))
    assert not shop.run()["main.orders"].warnings


def test_a_parent_that_vanishes_breaks_a_reference(shop):
    check(shop, "constraint: references(customer, raw.customers.id)")
    shop.model("raw.customers", "SELECT 8 AS id")
    assert shop.actions()["main.orders"] == "failed"


def test_a_delete_can_break_a_reference_within_the_table(shop):
    shop.append("orders.csv", "7,open,7,1\n")
    assert check(shop, "constraint: references(customer, orders.id)").action == "rebuild"
    shop.write("orders.csv", GOOD)
    assert "customer = 7" in shop.run()["main.orders"].reason


def test_scd2_is_unique_among_its_current_rows(shop):
    check(shop, "kind: scd2", "unique_key: id", "constraint: unique(status)")
    shop.write("orders.csv", GOOD.replace("7,5", "7,6"))
    assert shop.actions()["main.orders"] == "incremental"
    shop.append("orders.csv", "3,open,7,1\n")
    assert "status = open" in shop.run()["main.orders"].reason


@pytest.mark.parametrize(
    ("constraint", "said"),
    [("not_null(amont)", "Did you mean amount?"), ("amont > 0", "amont"), ("status > 1", "cannot be run")],
)
def test_a_check_that_cannot_run_names_its_line(shop, constraint, said):
    reason = check(shop, "kind: view", f"constraint: {constraint}").reason
    assert "models/orders.sql:2" in reason
    assert said in reason


def test_with_a_change_only_its_rows_are_looked_at():
    with Session() as session:
        session.run("CREATE TABLE t AS SELECT range - 8 AS n FROM range(10)")
        columns = session.columns("FROM t")
        change = net(session, columns, ["SELECT 1"], [])
        checks = [parse_check(Check("n >= 0", 1, False), "m.sql")]
        assert run_checks(session, "t", columns, 10, "table", checks, change, "m.sql", False) == []
        (warning,) = run_checks(session, "t", columns, 10, "table", checks, change, "m.sql", True)
    assert "8 rows" in warning
    assert warning.endswith("and 3 more")


def test_a_check_that_does_not_parse_is_shown_with_the_forms_there_are(project):
    project.model("t", "SELECT 1 AS id\n-- @constraint: id unique")
    reason = project.run()["main.t"].reason
    assert all(part in reason for part in ("models/t.sql:2", "the check id unique", "not_null"))
