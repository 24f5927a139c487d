import pytest

from popdyn import DataError, read_data


@pytest.mark.parametrize(
    ("time", "zero", "ii", "entry", "options", "apart"),
    [
        ("TIME (h)", 0, "II", 12, {"time_unit": "min"}, 720),
        ("TIME (min)", 0, "II (h)", 12, {}, 720),
        ("TIME (min)", 0, "II [days]", 1, {"time_unit": "h"}, 24),
        ("TIME", "0 h", "II", 12, {"time_unit": "d"}, 0.5),
        ("FRAME", 0, "II", 12, {"frame_interval": 5}, 60),
        ("FRAME", 0, "II (h)", 2, {"frame_interval": 5, "time_unit": "min"}, 120),
        ("TIME", "0:00", "II", 12, {"clock": "h:m", "time_unit": "min"}, 720),
        ("TIME", "0:00:00", "II (min)", 2, {}, 120),
    ],
)
def test_the_interval_between_doses_is_converted(read, time, zero, ii, entry, options, apart):
    data = read(f"ID,{time},AMT,DV,ADDL,{ii}\n1,{zero},5,.,2,{entry}\n", **options)
    assert data.times.tolist() == [0, apart, 2 * apart]


def test_an_interval_of_unknown_unit_is_asked_about(read):
    with pytest.raises(DataError, match="unit of 'II'"):
        read("ID,TIME,AMT,DV,ADDL,II\n1,0:00:00,5,.,2,12\n")
    with pytest.raises(DataError, match="unit of 'II'"):
        read("ID,FRAME,TIME,AMT,DV,ADDL,II\n1,0,0,5,.,2,12\n", frame_interval=5)
    with pytest.raises(DataError, match="time_unit="):
        read("ID,FRAME,AMT,DV,ADDL,II (h)\n1,0,5,.,2,12\n", frame_interval=5)


def test_durations_and_rates_follow_the_times(read):
    text = (
        "id,time (h),amount,duration,infusion rate,dilution (1/h),age_h,exposure (ms),value (1/h)\n"
        "1,1,5,2,30,0.6,3,50,7\n"
    )
    data = read(text, time_unit="min")
    assert data.frame.iloc[0].tolist() == ["1", 60, 5, 120, 0.5, 0.01, 180, 50, 7]
    assert data.label("dilution") == data.label("dilution (1/h)") == "dilution (1/min)"
    assert "'age_h' was converted to min" in data.summary()
    assert read(text).frame.iloc[0].tolist() == ["1", 1, 5, 2, 30, 0.6, 3, 50, 7]


def test_each_file_is_converted_from_its_own_unit(tmp_path):
    for unit, ii in {"h": 2, "min": 120}.items():
        (tmp_path / f"{unit}.csv").write_text(f"ID,TIME ({unit}),AMT,DV,ADDL,II\n1,0,5,.,1,{ii}\n")
    assert read_data(tmp_path, time_unit="h").times.tolist() == [0, 2, 0, 2]


@pytest.mark.parametrize(
    ("headers", "first", "second"),
    [
        ("Signal (counts/min)", "60", "120"),
        ("growth (1/min),value", "60,1", "120,2"),
        ("Intensity (min),Intensity (max)", "60,100", "60,200"),
    ],
)
def test_measurements_keep_their_unit(read, headers, first, second):
    text = f"id,Time (min),{headers}\n1,0,{first}\n1,60,{second}\n"
    assert read(text, time_unit="h").frame.iloc[:, 2:].equals(read(text).frame.iloc[:, 2:])
