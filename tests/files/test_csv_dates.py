"""Dates and times keep their order of day and month, and all their digits."""

from datetime import date, datetime

import pytest


@pytest.mark.parametrize("late", ["2024-01-02 10:30:00", "2024-01-02 10:30:00.123456789"])
def test_a_late_time_of_day_is_not_cut_off(source, project, late):
    source.read("v\n" + "2024-01-01\n" * 3000 + late + "\n")
    assert project.query("SELECT max(v)::VARCHAR FROM t") == [(late,)]


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (["03/04/2024", "13/04/2024"], date(2024, 4, 3)),
        (["3/4/2024"] * 3000 + ["4/13/2024"], date(2024, 3, 4)),
        (["03.04.2024", "31.01.2024"], date(2024, 4, 3)),
        (["01/02/24", "12/31/24"], date(2024, 1, 2)),
        (["2024/03/04"], date(2024, 3, 4)),
        (["03/04/2024 10:00:00", "13/04/2024 01:00:00 PM"], datetime(2024, 4, 3, 10)),
        (["3/4/2024 9:30", "4/13/2024 1:00 PM"], datetime(2024, 3, 4, 9, 30)),
        (["2024-01-01", "2024-02-30"], "2024-01-01"),
        (["1.2.10", "1.3.11"], "1.2.10"),
        (["02.03.2018"], date(2018, 3, 2)),
        (["31 Jan 2024", "1 February 2024"], date(2024, 1, 31)),
        (['"Jan 31, 2024"', '"May 1, 2024"'], date(2024, 1, 31)),
        (["31-JAN-24"], date(2024, 1, 31)),
        (["31 Jan 2024 9:30"], datetime(2024, 1, 31, 9, 30)),
        (["31 Jan 2024", "12 Elm 2024"], "31 Jan 2024"),
    ],
)
def test_any_value_settles_the_order_of_dates(source, values, first):
    assert source.read("day\n" + "\n".join(values))[0] == (first,)


@pytest.mark.parametrize("values", ["01/02/24", "20-11-45", "03/04/2024", "13/01/2024\n01/13/2024"])
def test_dates_of_unknown_order_ask_for_dateformat(source, values):
    message = source.refusal(f"day\n{values}\n")
    assert all(part in message for part in ("a.csv, line 2", "column day", "dateformat"))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ("2024-01-02\ninfinity", "DATE"),
        ("-infinity\n2024-01-02 10:00:00", "TIMESTAMP"),
        ("2024-01-02 10:00:00.1234567\n9999-12-31 23:59:59.9999999", "TIMESTAMP"),
    ],
)
def test_the_open_end_of_a_database_export_keeps_the_type(source, values, kind):
    assert len(source.read(f"v\n{values}\n")) == 2
    assert source.columns == {"v": kind}


@pytest.mark.parametrize(("clock", "spelled"), [("21:30", "%H:%M"), ("9:30:00 PM", "%I:%M:%S %p")])
def test_times_of_unknown_order_ask_for_a_timestampformat_that_reads_them(source, clock, spelled):
    content, option = f"at\n3/4/2024 {clock}\n", f"timestampformat = '%d/%m/%Y {spelled}'"
    assert option in source.refusal(content)
    assert source.read(content, f", {option}") == [(datetime(2024, 4, 3, 21, 30),)]
