"""`@fresh` and `@alert`."""

import subprocess
import sys
import time

import pytest

from ondatra_sched.runs.alerts.health import signal_problems
from tests.runs.test_alerts import problems, told, with_command
from tests.runs.ticks import tick, timer_argv

HOUR = 3600
# The program, with its clock set ahead. It also prints whether it had to load DuckDB.
_LATER = """
import sys, time
time.time = lambda now=time.time, ahead=float(sys.argv.pop(1)): now() + ahead
from ondatra_sched.__main__ import main
print(main(), "duckdb" in sys.modules)
"""


def later(project, seconds, *arguments):
    argv = [sys.executable, "-c", _LATER, str(seconds), *(arguments or timer_argv(project))]
    return subprocess.run(argv, cwd=project.root, capture_output=True, text=True).stdout


def test_an_idle_tick_notices_stale_rows_once_and_new_rows_end_it(project):
    with_command(project)
    project.write("in.csv", "n\n1\n")
    project.model("a", "-- @fresh: 2h\nFROM 'in.csv'")
    project.model("b", "FROM a")
    project.idle()
    assert (later(project, HOUR).split()[-2:], told(project), problems(project)) == (["0", "False"], [], [])
    for _ in range(2):
        assert later(project, 3 * HOUR).split()[-2:] == ["0", "False"]
    assert [(d["event"], d["status"], d["stale_models"]) for d in told(project)] == [
        ("failed", "ok", ["main.a"])
    ]
    assert "warning: models/a.sql:1: fresh 2h failed: its rows have not" in later(project, 3 * HOUR, "run")
    (problem,) = signal_problems(project.layout, "pipeline", time.time() + 3 * HOUR)
    assert problem.startswith("main.a is stale")
    later(project, 3 * HOUR, "run", "--full")  # equal rows are no fresher
    later(project, 3 * HOUR)
    assert len(told(project)) == 1
    project.append("in.csv", "2\n")
    later(project, 3 * HOUR)
    assert (told(project)[-1]["recovered"], project.rows("b")) == (["main.a (@fresh)"], [(1,), (2,)])
    assert list(signal_problems(project.layout, "pipeline", time.time() + 3 * HOUR)) == []


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("now() - INTERVAL 1 HOUR", None),
        ("now() - INTERVAL 3 HOUR", "its newest seen is"),
        ("(now() - INTERVAL 1 HOUR)::TIMESTAMP", None),  # in the project's zone
        ("(now() - INTERVAL 3 HOUR)::TIMESTAMP", "its newest seen is"),
        ("DATE '2020-01-02'", "its newest seen is 2020-01-02"),
        ("NULL::DATE", None),  # as old as the table
        ("42", "cannot be read as a date or a time"),
    ],
)
def test_the_newest_value_of_a_column_counts(project, value, complaint):
    project.write("ondatra.toml", 'timezone = "Asia/Tokyo"')
    project.model("a", f"-- @fresh: seen 2h\nSELECT {value} AS seen")
    result = project.run()["main.a"]
    assert (result.action, [complaint in text for text in result.warnings]) == (
        "rebuild",
        [True] * bool(complaint),
    )


def test_a_view_is_as_fresh_as_its_rows_and_a_removed_rule_is_forgotten(project):
    project.write("in.csv", "n\n1\n")
    project.model("a", "FROM 'in.csv'")
    project.model("v", "-- @kind: view\n-- @fresh: 2h\nFROM a")
    project.run()
    project.append("in.csv", "2\n")
    assert "warning" not in later(project, 3 * HOUR, "run")
    assert len(list(signal_problems(project.layout, "pipeline", time.time() + 6 * HOUR))) == 1
    project.model("v", "-- @kind: view\nFROM a")
    project.cli("run")
    assert list(signal_problems(project.layout, "pipeline", time.time() + 6 * HOUR)) == []


def test_an_alert_check_publishes_and_alerts_without_its_rows(project):
    with_command(project)
    project.model("a", "-- @alert: n > 0\n-- @alert: n < 9\n-- @warning: n = 5\nFROM 'in.csv'")
    for rows in ("-1,Private", "-1,Private\n-2,b", "-1,Private\n10,c", "1,a"):
        project.write("in.csv", f"n,who\n{rows}\n")
        assert (tick(project).returncode, len(project.rows("a"))) == (0, len(rows.split()))
    low, high = "main.a (@alert: n > 0)", "main.a (@alert: n < 9)"
    assert [(d["new"], d["recovered"]) for d in told(project)] == [
        ([low], []),
        ([high], []),
        ([], [low, high]),
    ]
    assert told(project)[0]["error"] == "main.a: models/a.sql:1: alert n > 0 failed for 1 row"


def test_rows_that_never_come_are_late_too(project):
    with_command(project)
    project.write("models/a.py", "# @fresh: 2h\ndef fetch(state):\n    return []")
    project.model("b", "-- @fresh: day 2h\nFROM a")
    tick(project)
    assert told(project) == []
    later(project, 3 * HOUR)
    project.write("models/a.py", "# @fresh: 2h\ndef fetch(state):\n    yield {'day': '2999-01-01'}")
    later(project, 4 * HOUR)
    assert [alert["stale_models"] for alert in told(project)] == [["main.a", "main.b"], []]
    assert "has waited for its first rows" in told(project)[0]["error"]
