import numpy as np
import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data

EXPECTED = [("007", 0, 1), ("007", 30, 2), ("7", 0, 3), ("7", 30, None)]
TRACKMATE = """LABEL,ID,TRACK_ID,POSITION_X,POSITION_T,FRAME,MEAN_INTENSITY_CH1
Label,Spot ID,Track ID,X,T,Frame,Mean intensity ch1
Label,Spot ID,Track ID,X,T,Frame,Mean ch1
,,,(micron),(sec),,(counts)
ID11,11,0,1.5,30.0,1,20.5
ID10,10,0,1.4,0.0,0,10.5
ID12,12,1,7.5,0.0,0,30.5
ID13,13,,9.5,0.0,0,99.5
"""


@pytest.mark.parametrize(
    "text",
    [
        "time,007,7\n0,1,3\n30,2,\n",
        "Experiment 4\n\nTime (s);007;7\n0;1,0;3\n30;2;NA\n",
        "Frame,Time,007,7,Mean,SD\n1,0,1,3,2,1.4\n2,30,2,,2,\n",
        ",time,007,7\n0,0,1,3\n1,30,2,\n",
        "time,007 (a.u.),7 (a.u.)\n0,1,3\n30,2,\n",
        "id,0,30\n007,1,2\n7,3,\n",
        "Cell,t0,t30\n007,1,2\n7,3,\nMean,2,2\n",
        "Cell,0 s,0.5 min\n007,1,2\n7,3,\n",
        "track,00:00:00,00:00:30\n007,1,2\n7,3,\n",
    ],
)
def test_wide_tables(read, rows, text):
    assert rows(read(text)) == EXPECTED


def test_a_wide_table_names_the_column_of_a_row(read):
    assert read("time,b,a\n0,1,3\n30,2,4\n").where(1) == "cells.csv, row 3, column 'a'"
    assert read("id,0,30\nb,1,3\na,2,4\n").where(1) == "cells.csv, row 3, column '30'"


def test_a_row_a_cell_keeps_covariates(read):
    data = read(",strain,dose,0,30\na,wt,1,5,6\nb,mut,2,7,8\n")
    assert data.frame.to_numpy().tolist()[1:3] == [["a", 30, 6, "wt", 1], ["b", 0, 7, "mut", 2]]


def test_numbers_along_both_edges_take_a_layout(read, rows):
    text = ",1,2\n10,5,6\n20,7,8\n"
    with pytest.raises(DataError, match="layout="):
        read(text)
    assert rows(read(text, layout="wide"))[1] == ("1", 20, 7)
    assert rows(read(text, layout="rows"))[1] == ("10", 2, 6)


def test_trackmate(read, rows):
    data = read(TRACKMATE, value="mean_intensity_ch1")
    assert rows(data) == [("0", 0, 10.5), ("0", 30, 20.5), ("1", 0, 30.5)]
    assert data.label("time") == "POSITION_T (sec)"
    assert data.label("value") == "MEAN_INTENSITY_CH1 (counts)"
    assert "no track: 8" in " ".join(data.notes)
    assert read(TRACKMATE, frame_interval=5).times.tolist() == [0, 5, 0]


def test_cellprofiler(read, rows):
    text = "ImageNumber,ObjectNumber,TrackObjects_Label,Intensity\n1,1,1,5\n1,2,2,6\n2,1,2,7\n"
    data = read(text, value="Intensity", frame_interval=2)
    assert rows(data) == [("1", 2, 5), ("2", 2, 6), ("2", 4, 7)]


def test_imagej_multi_measure(read, rows):
    text = " ,Area1,Mean1,Area2,Mean2\n1,9,5,8,6\n2,9,7,8,8\n"
    with pytest.raises(DataError, match="value='Mean'"):
        read(text, layout="wide")
    assert rows(read(text, layout="wide", value="mean"))[1:3] == [("1", 2, 7), ("2", 1, 6)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nucleus,time,gfp\n1,0,5\n2,0,6\n", "times repeat.*id="),
        ("label,time,gfp\n1,0,5\n2,1,6\n", "'label' does not look like a cell"),
        ("bug,time,gfp\nx,0,5\ny,1,6\n", "'bug' holds text"),
        ("time,a,b\n0,1,2\n1,x,3\n", "row 3: 'a' is 'x'"),
        ("time,a,,b\n0,1,2,3\n", "column 3 has entries but no header"),
        ("id,when,gfp\n1,0,5\n", "time="),
        ("id,0,1O,20\na,1,2,3\n", "'1O' stands among the times"),
        ("id,0,10\na,1,2\na,3,4\n", "row 3: cell 'a' already has a row"),
        ("cell,track,time,v\n1,1,0,5\n1,2,1,5\n2,1,1,5\n", "any of 'cell', 'track'"),
        ("id,Time (s),Time (min),v\n1,60,1,5\n", "time='Time \\(s\\)'"),
    ],
)
def test_doubtful_layouts_are_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_an_id_that_numbers_the_rows_does_not_name_the_cells(read):
    data = read("id,track_id,time,value\n1,5,0,1\n2,5,1,1\n3,6,0,1\n")
    assert data.ids.tolist() == ["5", "6"]
    assert data.numbers("id in file").tolist() == [1, 2, 3]


def test_a_frames_index_can_hold_the_keys(rows):
    long = pd.DataFrame(EXPECTED, columns=["id", "time", "value"])
    assert rows(read_data(long.set_index(["id", "time"]))) == EXPECTED
    assert rows(read_data(long.pivot(index="time", columns="id", values="value"))) == EXPECTED
    assert rows(read_data(long.pivot(index="id", columns="time", values="value"))) == EXPECTED


@pytest.mark.parametrize("seed", range(12))
def test_any_labels_order_and_layout_give_the_same_cells(read, seed):
    rng = np.random.default_rng(seed)
    cells, frames = rng.integers(2, 9), rng.integers(3, 12)
    form = rng.choice(["{}", "Cell {}", "00{}", "B{}", "pos2_t{}", "é{}"])
    names = [form.format(number) for number in rng.permutation(50)[:cells] + 1]
    times = np.cumsum(rng.integers(1, 9, frames)) / 2
    values = (rng.lognormal(5, 0.5, cells) + rng.normal(0, 5, (frames, cells))).round(2)
    id_header, time = rng.choice(["id", "Cell ID", "track"]), rng.choice(["t", "Time (h)"])
    wide = pd.DataFrame(values, pd.Index(times, name=time), pd.Index(names, name=id_header))
    long = wide.stack().rename("value").reset_index()
    long["light"] = np.where(long[time] > times[frames // 2], "on", "off")
    texts = [
        long.to_csv(index=False),
        long.sample(frac=1, random_state=seed).iloc[:, ::-1].to_csv(index=False),
        long.iloc[::-1].to_csv(index=False),
        wide.to_csv(),
        wide.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed).to_csv(),
        wide.T.sample(frac=1, random_state=seed).to_csv(),
    ]
    for text in texts:
        table = read(text).frame.pivot(index="time", columns="id", values="value")
        assert table.shape == values.shape
        assert table.loc[times, names].to_numpy().tolist() == values.tolist()


def test_a_count_of_frames_that_is_headed_time(read):
    text = "Time,Time [s],Region 1,Region 2\n1,0.0,17,3\n2,0.35,19,4\n3,0.71,18,3\n"
    assert read(text, value="Region 1").times.tolist() == [0, 0.35, 0.71]
    with pytest.raises(DataError, match=r"as in time='Time \[s\]'"):
        read(text)
