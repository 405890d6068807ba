"""A model that cuts the time to an hour, a day or a month is due only when that changes."""

import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ondatra_sched.runs.snapshot import idle_report

ZONE = "Asia/Kathmandu"  # its hours begin at a quarter past


def next_start(part, zone=ZONE):
    hour = datetime.now(ZoneInfo(zone)).replace(minute=0, second=0, microsecond=0)
    day = hour.replace(hour=0)
    month = (day.replace(day=28) + timedelta(days=4)).replace(day=1)
    return {"hour": hour + timedelta(hours=1), "day": day + timedelta(days=1), "month": month}[
        part
    ].timestamp()


@pytest.mark.parametrize(
    ("expression", "part", "zone"),
    [
        ("now()::DATE - 7", "day", ZONE),
        ("date_trunc('hour', current_timestamp - INTERVAL 2 HOUR)", "hour", ZONE),
        ("date_trunc('month', current_date)", "month", ZONE),
        ("CAST(now() AT TIME ZONE 'UTC' AS DATE)", "day", "UTC"),
        ("extract(month FROM localtimestamp)", "month", ZONE),
        ("strftime(now(), '%Y-%m-%d')", "day", ZONE),
        ("date_diff('day', d, now())", "day", ZONE),
        ("this_hour()", "hour", ZONE),
    ],
)
def test_ticks_are_idle_until_the_value_changes(project, monkeypatch, expression, part, zone):
    if (wait := min(next_start("hour"), next_start("hour", "UTC")) - time.time()) < 20:
        time.sleep(wait + 1)
    project.write("ondatra.toml", f'timezone = "{ZONE}"\n')
    project.write("config/a.sql", "CREATE MACRO this_hour() AS date_trunc('hour', now())")
    project.model("a", f"SELECT ({expression})::VARCHAR AS v FROM (SELECT DATE '2020-01-01' AS d)")
    project.idle()
    assert project.actions() == {"main.a": "skip"}
    due = next_start(part, zone)
    for moment, is_idle in ((due - 0.5, True), (due, False)):
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda moment=moment: moment)
            assert bool(idle_report(project.layout, project.database)) == is_idle
    project.query("""UPDATE _ondatra.state SET state = replace(state, '"clock":"', '"clock":"before ')""")
    assert project.run()["main.a"].reason.startswith("the hour, day or month that it uses changed")


@pytest.mark.parametrize(
    "expression",
    [
        "date_trunc('minute', now())",
        "strftime(now(), '%H:%M')",
        "(now() - n * INTERVAL 1 HOUR)::DATE",
        "now()::DATE::VARCHAR || now()::VARCHAR",
        "date_diff('day', now() - INTERVAL 1 SECOND * n, now())",
        "(now() + INTERVAL (random()) DAY)::DATE",
        "year(now())",
    ],
)
def test_any_finer_use_of_the_time_runs_on_every_tick(project, expression):
    project.write("config/a.sql", "CREATE MACRO year(t) AS t")
    project.model("a", f"SELECT ({expression})::VARCHAR AS v FROM (SELECT 1 AS n)")
    project.run()
    assert "every time" in project.run()["main.a"].reason
