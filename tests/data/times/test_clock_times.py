import numpy as np
import pandas as pd
import pytest
from typed_times import in_file_order, table

from popdyn import DataError
from popdyn.data import read_data


@pytest.mark.parametrize(
    ("times", "options", "minutes"),
    [
        (["12:30:00", "12:45:00", "01:00:00", "01:15:00"], {}, [0, 15, 30, 45]),
        (["12:45:00", "01:00:00"], {}, [0, 15]),
        (["11:30", "12:30", "1:30"], {"clock": "h:m"}, [0, 60, 120]),
        (["12:45:00", "01:00:00"], {"time_zero": "13:00:00"}, [-15, 0]),
        (["00:10:00", "00:20:00"], {"time_zero": "23:50:00"}, [20, 30]),
        (["09:00:00", "21:00:00", "09:00:00"], {"time_zero": "08:00:00"}, [60, 780, 1500]),
        (["08:00", "16:00", "08:00"], {"clock": "24h"}, [0, 480, 1440]),
        (["08:00", "12:00", "08:00"], {"clock": "12h"}, [0, 240, 720]),
        (["59:00", "59:30", "00:00", "00:30"], {"clock": "m:s"}, [0, 0.5, 1, 1.5]),
        (["00:30:00", "00:35:00"], {}, [0, 5]),
        (["00:30:00", "00:35:00"], {"time_zero": 0}, [30, 35]),
    ],
)
def test_a_clock_that_falls_back(read, times, options, minutes):
    options = {"time_zero": "first", "time_unit": "min"} | options
    in_file_order(read(table(times), **options), minutes)


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["00:30:00", "00:35:00"], {}, "time of day or the time since"),
        (["00:30:00", "01:00:00", "01:30:00"], {}, "time of day or the time since"),
        (["12:00 AM", "12:05 AM"], {}, "time of day or the time since"),
        (["08:00:00", "16:00:00", "08:00:00"], {"time_zero": "first"}, "row 4.*clock='24h'"),
        (["08:00:00", "12:00:00"] * 2, {"time_zero": "first"}, "row 4.*clock='24h'"),
        (["01:00:00", "12:00:00", "00:00:00"], {"time_zero": "00:00:00"}, "falls back"),
        (["02:30:00", "02:45:00", "02:00:00"], {"time_zero": "first"}, "falls back"),
        (["31/01/2024 12:30", "31/01/2024 12:45", "31/01/2024 1:00"], {}, "AM and PM"),
        (["2024-10-27 02:20", "2024-10-27 02:45", "2024-10-27 02:10"], {}, "summer time"),
        (["30/01/2024", "31/02/2024"], {}, "row 3: '31/02/2024'"),
        (["00:00:00", "00:01:00"], {"frame_interval": 2}, "not frame numbers"),
    ],
)
def test_doubtful_clocks_are_asked_about(read, times, options, message):
    with pytest.raises(DataError, match=message):
        read(table(times), **options)


def test_rows_out_of_order_are_no_midnight(read):
    data = read(table(["14:10", "14:00", "14:20"]), clock="same-day", time_zero="first")
    assert data.numbers("value").tolist() == [1, 0, 2]
    order = np.random.default_rng(0).permutation(20)
    data = read(table(f"14:{minute:02}:00" for minute in order), time_zero="first")
    assert data.numbers("value").tolist() == np.argsort(order).tolist()


def test_cells_on_either_side_of_midnight_follow_one_another(read):
    text = "id,time,value\na,23:40:00,1\na,23:50:00,1\nb,00:10:00,1\nb,00:20:00,1\n"
    assert read(text, time_zero="first", time_unit="min").times.tolist() == [0, 10, 30, 40]


def test_cells_imaged_in_turn_for_days_share_their_days():
    seconds = np.arange(0, 3 * 86400, 7200)[:, None] + [0, 20]
    clock = pd.to_datetime(seconds.ravel() + 36000, unit="s").strftime("%H:%M:%S")
    frame = pd.DataFrame({"id": [1, 2] * len(seconds), "time": clock, "value": 1.0})
    assert read_data(frame, time_zero="first").times.tolist() == seconds.T.ravel().tolist()


@pytest.mark.parametrize(
    ("header", "times", "options", "period", "hours"),
    [
        ("Time (mm:ss)", [f"{m}0:00" for m in range(6)], {}, "1h", 1),
        ("Time", [f"{h}:00:00" for h in range(0, 24, 2)], {"time_zero": "00:00:00"}, "24h", 24),
        ("Time", [f"{h}:00:00" for h in range(0, 13, 2)], {"time_zero": "first"}, "24h", 24),
    ],
)
def test_a_stopwatch_that_is_back_at_zero_is_asked_about(
    read, header, times, options, period, hours
):
    text = table(times * 2, header)
    with pytest.raises(DataError, match=rf"clock='{period}'.*id="):
        read(text, **options)
    assert read(text, clock=period, time_unit="h", **options).times[len(times)] == hours


@pytest.mark.parametrize("hours", [[0, 1, 12, 2], [0, 12, 1, 2], [2, 12, 1, 0]])
@pytest.mark.parametrize(("header", "zero"), [("Time", "00:00:00"), ("Elapsed time", None)])
def test_durations_in_any_order(read, hours, header, zero):
    data = read(table([f"{h}:00:00" for h in hours], header), time_zero=zero, time_unit="h")
    assert data.times.tolist() == [0, 1, 2, 12]


def test_hours_and_minutes_with_a_point_are_no_decimals(read):
    with pytest.raises(DataError, match="colon"):
        read(table(["0.00", "0.30", "1.00"], "Time (hh.mm)"))
