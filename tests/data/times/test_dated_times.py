from datetime import datetime, timedelta

import pandas as pd
import pytest
from typed_times import in_file_order, table

from popdyn import DataError
from popdyn.data import read_data

MOMENTS = [datetime(2024, 1, 30, 8) + timedelta(hours=h) for h in (0, 8, 24, 28.5, 48)]
HOURS = [0, 8, 24, 28.5, 48]


@pytest.mark.parametrize(
    "pattern",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d.%m.%y %H:%M",
        "%y-%m-%d %H:%M",
        "%d-%m-%Y %H.%M.%S",
        "%Y/%m/%d %H:%M:%S.%f",
        "%Y:%m:%d %H:%M:%S",
        "%Y%m%d_%H%M%S",
        "%d-%b-%Y %H:%M:%S",
        "%d-%b-%y %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%d %B %Y %H:%M",
        "%A, %B %d, %Y %I:%M %p",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%dT%H:%M:%SZ",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%d %H:%M:%S -0800",
    ],
)
def test_dates_with_one_reading(read, pattern):
    in_file_order(read(table(f"{t:{pattern}}" for t in MOMENTS), time_unit="h"), HOURS)


def test_dates_with_two_readings_are_asked_about(read):
    text = table(["01/02/2024", "02/02/2024"])
    with pytest.raises(DataError, match="date_order='dmy' or date_order='mdy'"):
        read(text)
    in_file_order(read(text, date_order="dmy", time_unit="d"), [0, 1])
    in_file_order(read(text, date_order="mdy", time_unit="d"), [0, 31])
    in_file_order(read(text, time_zero="31/01/2024", time_unit="d"), [1, 2])
    in_file_order(read(table(["01/02/2024 10:00", "01/02/2024 11:00"])), [0, 3600])


@pytest.mark.parametrize(
    ("headers", "pattern", "options"),
    [
        ("Date;Time", "%Y-%m-%d;%H:%M:%S", {"time_zero": "first"}),
        ("Date;Time", "%d/%m/%Y;%H:%M", {}),
        ("Time;acquired", "%I:%M %p;%b %d, %Y", {}),
        ("Datum;Uhrzeit", "%d.%m.%Y;%H:%M", {"time": "Uhrzeit"}),
        ("Datum;Uhrzeit", "%d.%m.%Y;%H:%M", {"time": "Datum"}),
        ("Date;Time", "%Y-%m-%d 00:00:00;%H:%M:%S", {"time_zero": "08:00"}),
        ("Date;Time", "%Y%m%d;%H:%M:%S", {"time_zero": "2024-01-30 08:00"}),
        ("Date;Time", "%Y-%m-%d;1899-12-31 %H:%M:%S", {}),
        ("Day;Time", "%j;%H:%M:%S", {}),
        ("n;Time", "%j;%H:%M:%S", {"date": "n"}),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_date_and_time_in_two_columns(read, headers, pattern, options, order):
    header, *lines = table((f"{t:{pattern}}" for t in MOMENTS), headers).splitlines()
    data = read("\n".join([header, *lines[::order]]), time_unit="h", **options)
    in_file_order(data, HOURS)
    assert data.headers == ["id", "time", "value"]


def test_date_and_time_in_a_wide_table_with_each_date_written_once(read):
    text = "Date,Time,a,b\n31/01/2024,08:00,1,2\n,16:00,3,4\n01/02/2024,09:00,5,6\n"
    data = read(text, time_unit="h")
    assert (data.ids.tolist(), data.times.tolist()) == (["a", "b"], [0, 8, 25] * 2)


def test_a_date_beside_durations_is_a_label(read):
    days = ["2024-01-30;00:00:00", "2024-01-30;08:00:00", "2024-01-31;16:00:00"]
    in_file_order(read(table(days, "date;time"), time_unit="h"), [0, 8, 16])
    text = "id,date,time,value\na,2024-01-01,00:00:00,0\nb,2024-01-08,00:00:00,1\n"
    assert read(text).times.tolist() == [0, 0]
    assert read(text).labels("date").tolist() == ["2024-01-01", "2024-01-08"]


def test_experiments_on_different_days_are_asked_about(read):
    rows = ["a,2024-01-01,09:00:00", "a,2024-01-01,10:00:00"]
    rows += ["b,2024-01-03,14:00:00", "b,2024-01-03,15:00:00"]
    text = "id,date,time,value\n" + "".join(f"{row},1\n" for row in rows)
    with pytest.raises(DataError, match=r"date='date'.*time_zero='each'"):
        read(text, time_zero="first")
    with pytest.raises(DataError, match="separate experiments"):
        read(text, date="date")
    assert read(text, time_zero="each", time_unit="h").times.tolist() == [0, 1, 0, 1]
    one_start = read(text, date="date", time_zero="first", time_unit="h")
    assert one_start.times.tolist() == [0, 1, 53, 54]


def test_a_stopwatch_that_starts_again_each_day_does_not_join_cells(read):
    days = [f"2024-01-0{day};00:{minute}0:00" for day in (1, 8) for minute in (0, 1)]
    with pytest.raises(DataError, match="list 'date' in id="):
        read(table(days, "date;time"))
    assert read(table(days, "date;time"), id=["date", "id"]).times.tolist() == [0, 600] * 2


@pytest.mark.parametrize(
    ("header", "pattern"),
    [("DATE", "%m/%d/%y"), ("DAT1", "%d-%m-%Y"), ("DAT2", "%y-%m-%d"), ("DAT3", "%Y-%d-%m")],
)
@pytest.mark.parametrize("hours", [False, True])
def test_dates_of_an_event_table_count_hours_from_each_first_row(read, header, pattern, hours):
    lines = [f"ID,{header},TIME,AMT,DV,ADDL,II"]
    for subject, later in enumerate([timedelta(0), timedelta(days=40, hours=1)]):
        for i, moment in enumerate(each + later for each in MOMENTS):
            time = moment.hour + moment.minute / 60 if hours else f"{moment:%H:%M}"
            lines.append(f"{subject},{moment:{pattern}},{time},{'0,1,0,0' if i else '5,.,1,12'}")
    assert read("\n".join(lines)).times.tolist() == [0, 8, 12, 24, 28.5, 48] * 2


@pytest.mark.parametrize(
    ("days", "times", "message"),
    [
        (["30-Jan", "31-Jan"], ["08:00:00", "09:00:00"], "with their year"),
        (["Mon", "Tue"], ["08:00:00", "09:00:00"], "with their year"),
        ([31, 1], ["08:00:00", "09:00:00"], "day of the month"),
        (["2024-01-30", "2024-01-31"], ["00:00:00", "09:00:00"], "runs on"),
        (["2024-01-30", "2024-01-31"], [16, 9], "date='Day'"),
    ],
)
def test_days_are_never_passed_over(days, times, message):
    frame = pd.DataFrame({"id": 1, "Day": days, "time": times, "value": [1.0, 2]})
    with pytest.raises(DataError, match=message):
        read_data(frame, time_zero="first")


def test_a_clock_that_rises_over_three_days_is_no_duration(read):
    days = ["2024-01-30;00:00:00", "2024-01-31;08:00:00", "2024-02-01;16:00:00"]
    in_file_order(read(table(days, "date;time"), time_unit="h"), [0, 32, 64])


@pytest.mark.parametrize("days", [[240131, 240201], [30012024, 31012024], [30.01, 31.01]])
def test_dates_that_look_like_numbers_are_asked_about(days):
    frame = pd.DataFrame({"id": 1, "Date": days, "time": "08:00:00", "value": [1.0, 2]})
    with pytest.raises(DataError, match="with their year"):
        read_data(frame, time_zero="first")
