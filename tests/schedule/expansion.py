"""When a rendered file fires, by each platform's documented rules. Shares no code with the product.

A schedule is a dict from each date to its set of minutes since midnight.
"""

import calendar
import os
import plistlib
import re
import subprocess
from datetime import UTC, date, datetime, timedelta
from functools import cache
from xml.etree import ElementTree

import yaml
from cronsim import CronSim

from tests.cron.expressions import cronsim_between

FIRST = date(2027, 1, 3)
DATES = [FIRST + timedelta(days) for days in range(4 * 365 + 1)]
START = datetime(2027, 1, 2, 23, 59, 59)
END = datetime.combine(DATES[-1], datetime.max.time())


def by_cronsim(text):
    """Its dates over four years, times its minutes of one day: cron's times do not depend on the date."""
    fields = text.split()
    times = cronsim_between(" ".join([*fields[:2], "* * *"]), START, START + timedelta(days=1))
    minutes = {time.hour * 60 + time.minute for time in times}
    return dict.fromkeys(_cronsim_dates(*fields[2:]), minutes)


@cache
def _cronsim_dates(*fields):
    return [moment.date() for moment in cronsim_between(" ".join(["0", "0", *fields]), START, END)]


def _combined(rules):
    """From pairs of a test for dates and its minutes."""
    found, unions = {}, {}
    for day in DATES:
        holding = tuple(index for index, (holds, _) in enumerate(rules) if holds(day))
        if holding:
            if holding not in unions:
                unions[holding] = set().union(*(rules[index][1] for index in holding))
            found[day] = unions[holding]
    return found


def by_launchd(content):
    agent = plistlib.loads(content.encode())
    assert "StartInterval" not in agent
    assert len(agent["StartCalendarInterval"]) <= 1000
    times = {}
    for entry in agent["StartCalendarInterval"]:
        assert entry
        assert not {"Day", "Weekday"} <= entry.keys()
        hours = [entry["Hour"]] if "Hour" in entry else range(24)
        minutes = [entry["Minute"]] if "Minute" in entry else range(60)
        key = (entry.get("Month"), entry.get("Day"), entry.get("Weekday"))
        times.setdefault(key, set()).update(hour * 60 + minute for hour in hours for minute in minutes)

    def test_for(month, day, weekday):
        return lambda d: (
            month in (None, d.month) and day in (None, d.day) and weekday in (None, d.isoweekday() % 7)
        )

    return _combined([(test_for(*key), minutes) for key, minutes in times.items()])


def _seconds(period):
    parts = re.fullmatch(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?", period).groups("0")
    return sum(int(part) * size for part, size in zip(parts, (86400, 3600, 60, 1), strict=True))


def _task_dates(schedule):
    kind = schedule.tag.rpartition("}")[2]
    months, weekdays = (
        {node.tag.rpartition("}")[2] for node in schedule.iterfind(f"{{*}}{name}/*")}
        for name in ("Months", "DaysOfWeek")
    )
    months = {index for index in range(1, 13) if calendar.month_name[index] in months}
    weekdays = {index for index in range(7) if calendar.day_name[index] in weekdays}
    days = {node.text for node in schedule.iterfind(".//{*}Day")}
    weeks = {node.text for node in schedule.iterfind(".//{*}Week")}
    assert schedule.findtext("{*}DaysInterval", "1") == schedule.findtext("{*}WeeksInterval", "1") == "1"

    def in_weeks(day):
        return str((day.day + 6) // 7) in weeks or (
            "Last" in weeks and (day + timedelta(7)).month != day.month
        )

    def in_days(day):
        return str(day.day) in days or ("Last" in days and (day + timedelta(1)).day == 1)

    return {
        "ScheduleByDay": lambda day: True,
        "ScheduleByWeek": lambda day: day.weekday() in weekdays,
        "ScheduleByMonth": lambda day: day.month in months and in_days(day),
        "ScheduleByMonthDayOfWeek": lambda d: d.month in months and d.weekday() in weekdays and in_weeks(d),
    }[kind]


def by_schtasks(content):
    triggers = ElementTree.fromstring(content.encode("utf-16")).find("{*}Triggers")
    assert len(triggers) <= 48
    rules = {}
    for trigger in triggers:
        start = datetime.fromisoformat(trigger.findtext("{*}StartBoundary"))
        assert start.tzinfo is None
        assert start.date() <= FIRST
        offsets = [0]
        if trigger.find("{*}Repetition") is not None:
            interval, duration = (
                _seconds(trigger.findtext(f".//{{*}}{n}")) for n in ("Interval", "Duration")
            )
            assert duration > interval
            assert duration % interval, "it matters whether a run fires at the very end"
            offsets = range(0, duration, interval)
        _, minutes = rules.setdefault(ElementTree.tostring(trigger[-1]), (_task_dates(trigger[-1]), set()))
        added = {start.hour * 60 + start.minute + offset // 60 for offset in offsets}
        assert not added & minutes
        minutes |= added
    return _combined(list(rules.values()))


def crontab_fields(content):
    return " ".join(content.splitlines()[1].split()[:5])


def by_crontab(content):
    assert re.fullmatch(r"[\d*/, -]+", crontab_fields(content))
    return by_cronsim(crontab_fields(content))


def by_kubernetes(content):
    """Only a bare star makes both day fields count there, so no other star may stand in them."""
    schedule = yaml.safe_load(content)["spec"]["schedule"]
    minute, hour, day, month, weekday = schedule.split()
    assert re.fullmatch(r"(\*|[\d,-]+) (\*|[\d,-]+) (\*|[0-6,-]+)", f"{day} {month} {weekday}")
    assert re.fullmatch(r"[\d*/,-]+", minute + hour)
    return by_cronsim(schedule)


def kubernetes_zone(content):
    return yaml.safe_load(content)["spec"]["timeZone"]


def on_calendar(content):
    return re.findall(r"^OnCalendar=(.*)$", content, re.MULTILINE)


def systemd_instants(lines, after, count, zone="UTC"):
    """The first `count` of each line, according to systemd itself."""
    output = subprocess.run(
        ["systemd-analyze", "calendar", f"--base-time=@{int(after)}", f"--iterations={count}", *lines],
        env={**os.environ, "TZ": zone, "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    stamps = re.findall(
        r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC$", re.sub(r".* form: .*", "", output), re.MULTILINE
    )
    return sorted({int(datetime.fromisoformat(stamp + "Z").timestamp()) for stamp in stamps})


def by_systemd(content):
    """Each line's dates and times are put to systemd apart, which keeps the count of iterations low."""
    start = START.replace(tzinfo=UTC).timestamp()
    rules = []
    for line in on_calendar(content):
        dates, _, times = line.rpartition(" ")
        instants = systemd_instants([f"{FIRST} {times}"], start, 1440)
        rules.append(
            (_systemd_dates(dates, start).__contains__, {instant % 86400 // 60 for instant in instants})
        )
    return _combined(rules)


@cache
def _systemd_dates(dates, start):
    return {datetime.fromtimestamp(at, UTC).date() for at in systemd_instants([dates], start, len(DATES))}


def first_by_cronsim(text, count):
    runs = CronSim(text, START.replace(tzinfo=UTC))
    return [int(next(runs).timestamp()) for _ in range(count)]
