import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data


def table(times, header="time"):
    return f"id;{header};value\n" + "".join(f"a;{time};{i}\n" for i, time in enumerate(times))


@pytest.mark.parametrize(
    ("header", "times", "options", "expected"),
    [
        ("time", ["00:00:00", "00:02:30", "26:00:00.5"], {}, [0, 150, 93600.5]),
        ("time", ["-00:00:30", "0:00:30"], {}, [-30, 30]),
        ("time", ["00:05:00", "00:10:00"], {}, [300, 600]),
        ("time", ["0 days 00:02:30", "1 day, 0:00:00"], {}, [150, 86400]),
        ("Time (min)", ["00:00:00", "00:02:30"], {}, [0, 2.5]),
        ("time", ["00:00:00", "00:30:00"], {"time_unit": "hours"}, [0, 0.5]),
        ("time", ["00:00", "02:30"], {"clock": "m:s"}, [0, 150]),
        ("Time (hh:mm)", ["00:00", "02:30"], {}, [0, 9000]),
        ("time", ["14:00:00", "14:02:30"], {"time_zero": "first"}, [0, 150]),
        ("time", ["14:00:00", "14:02:30"], {"time_zero": "14:01:00"}, [-60, 90]),
        ("time", ["14:00:00", "14:02:30"], {"time_zero": "00:00:00"}, [50400, 50550]),
        ("time", ["11:59 AM", "12:01 PM", "1:00 PM"], {"time_zero": "first"}, [0, 120, 3660]),
        ("time", ["23:59:00", "00:01:00", "00:03:00"], {"time_zero": "first"}, [0, 120, 240]),
        ("time", ["23:59:00", "00:01:00", "00:03:00"], {"time_zero": "00:01:00"}, [-120, 0, 120]),
        ("time", ["2024-02-28 23:00:00", "2024-03-01T01:00"], {"time_unit": "h"}, [0, 26]),
        ("time", ["2024-03-31T01:30+01:00", "2024-03-31T03:30+02:00"], {}, [0, 3600]),
        ("time", ["30 s", "2 min", "1,5 h"], {}, [30, 120, 5400]),
        ("Time (s)", [0, 90], {"time_unit": "min"}, [0, 1.5]),
        ("time_min", [10, 15], {"time_zero": 12}, [-2, 3]),
        ("Frame", [0, 3], {"frame_interval": 0.1}, [0, 0.3]),
        ("Frame", [1, 3], {"frame_interval": 5, "time_zero": "first"}, [0, 10]),
        ("Frame", [1, 3], {"time": "frame"}, [1, 3]),
    ],
)
def test_times_as_people_write_them(read, header, times, options, expected):
    data = read(table(times, header), **options)
    assert data.times.tolist() == expected
    assert data.numbers("value").tolist() == list(range(len(times)))


@pytest.mark.parametrize(
    ("header", "times", "options", "message"),
    [
        ("time", ["00:00", "02:30"], {}, "clock='h:m'"),
        ("time", ["14:00:00", "14:02:30"], {}, "time_zero="),
        ("time", ["23:59:00", "00:01:00"], {}, "time_zero="),
        ("time", ["01/02/2024 10:00", "02/02/2024 11:00"], {}, "day or the month"),
        ("time", ["00:00:00", "soon"], {}, "row 3: 'soon'"),
        ("time", ["0 min", "soon"], {}, "row 3: 'time' is 'soon'"),
        ("time", ["5 min", "10"], {}, "row 2"),
        ("time", ["0", "inf"], {}, "row 3: 'time' is infinite"),
        ("time", ["00:00:00"], {"time_zero": "noon"}, "time_zero='noon'"),
        ("Frame", [0, 1], {}, "frame_interval="),
        ("time", [0, 0.5], {"frame_interval": 2}, "row 3.*no frame number"),
    ],
)
def test_doubtful_times_are_refused(read, header, times, options, message):
    with pytest.raises(DataError, match=message):
        read(table(times, header), **options)


def test_a_cell_born_after_midnight_is_on_the_next_day(read):
    text = "id,time,value\na,23:59:00,1\na,00:01:00,1\nb,00:01:00,1\n"
    assert read(text, time_zero="first").times.tolist() == [0, 120, 120]


def test_the_label_carries_the_unit(read):
    assert read(table([0], "Time (min)")).label("time") == "Time (min)"
    assert read(table(["00:00:10"])).label("time") == "Time (s)"
    assert read(table([0], "Frame"), frame_interval=2, time_unit="h").label("time") == "Time (h)"


def test_pandas_own_types():
    elapsed = pd.to_timedelta([-30, 0, 90000], unit="s")
    frame = pd.DataFrame({"id": 1, "time": elapsed, "value": 1.0})
    assert read_data(frame).times.tolist() == [-30, 0, 90000]
    frame["time"] += pd.Timestamp("2024-01-01")
    assert read_data(frame).times.tolist() == [0, 30, 90030]
