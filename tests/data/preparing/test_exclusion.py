from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data

CELLS = "id,time,value\n1,0,5\n1,1,6\n1,2,7\n2,0,5\n2,0,6\n2,1,\n007,0,1\n007,1,2\n"
WELLS = "well,cell,time,value\nB2,1,0,5\nB2,2,0,6\nB3,1,0,7\n"


@pytest.mark.parametrize(
    "exclude", [2, "2", [2.0], {2}, range(2, 3), np.array([2]), pd.DataFrame({"n": [2]})]
)
def test_ids_in_any_container(read, exclude):
    data = read(CELLS, exclude=exclude)
    assert data.ids.tolist() == ["1", "007"]
    assert "Left out 1 of 3 cells, as asked: 2." in data.select(["1"]).summary()


@pytest.mark.parametrize(
    "listing", ["007\n1\n", "id\n007\n1\n", "bad ones\n007\n1", "why,cell\nblurred,007\ndied,1\n"]
)
def test_a_file_of_ids(read, tmp_path, listing):
    (path := tmp_path / "bad.csv").write_text(listing)
    assert read(CELLS, exclude=path).ids.tolist() == ["2"]


@pytest.mark.parametrize("listing", ["B3_1\n", "id\nB3/1\n", "cell,well\n1,B3\n"])
def test_ids_of_several_columns(read, tmp_path, listing):
    (path := tmp_path / "bad.txt").write_text(listing)
    assert read(WELLS, id=["well", "cell"], exclude=str(path)).ids.tolist() == ["B2/1", "B2/2"]


def test_a_list_without_ids_leaves_out_none(read, tmp_path):
    (path := tmp_path / "bad.csv").write_text("id\n")
    assert len(read(CELLS, exclude=path).ids) == len(read(CELLS, exclude=[]).ids) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "07"}, "no cell '07' for exclude=. Did you mean '007'"),
        ({"exclude": Path("absent.csv")}, "does not exist"),
        ({"exclude": [1, 2, "007"]}, "no cell would be left"),
        ({"min_frames": 4}, "the longest has 3"),
        ({"min_frames": 1.5}, "a whole number"),
    ],
)
def test_bad_requests(read, options, message):
    with pytest.raises(DataError, match=message):
        read(CELLS, **options)


def test_frames_are_the_times_with_a_value(read):
    data = read(CELLS, min_frames=2, inputs=pd.DataFrame({"time": [-1, 5], "u": [0, 1]}))
    assert data.ids.tolist() == ["1", "007"]
    assert "Left out 1 of 3 cells, with fewer than 2 frames: 2." in data.notes


def test_a_dataset_takes_these_options_and_refuses_others(read):
    data = read(CELLS)
    assert read_data(data) is data
    assert read_data(data, exclude=1, min_frames=2).ids.tolist() == ["007"]
    with pytest.raises(DataError, match="time_unit= says how to read"):
        read_data(data, time_unit="h")


def test_the_published_outliers_and_fragments(shared):
    options = {"id": ["fov", "trackid"], "time": "realtime", "value": "meas"}
    bad = shared("data/raw/sustained_EGF_badTraj.csv")
    data = read_data(shared("data/raw/sustained_EGF_ekar.csv.gz"), exclude=bad, **options)
    tidied = pd.read_csv(shared("data/erk_egf.csv"))
    assert {cell.replace("/", "_") for cell in data.ids} == set(tidied["id"])
    assert len(read_data(shared("data/caulobacter.csv"), min_frames=5).ids) == 112 - 5


@pytest.mark.parametrize(
    "listing", ["cell 2\ncell 3\n", "id\ncell 2\ncell 3\n", "cell 2, cell 3\n"]
)
def test_listed_ids_keep_their_spaces(read, tmp_path, listing):
    (path := tmp_path / "bad.csv").write_text(listing)
    assert read("time,cell 1,cell 2,cell 3\n0,5,7,19\n", exclude=path).ids.tolist() == ["cell 1"]


@pytest.mark.parametrize(
    "listing", ["cell,exclude\n1,no\n2,yes\n", "cell,time\n2,1\n", "1 2\n", "1,2\n2,007\n"]
)
def test_a_list_that_says_more_than_ids_is_asked_about(read, tmp_path, listing):
    (path := tmp_path / "bad.csv").write_text(listing)
    with pytest.raises(DataError, match="exclude="):
        read(CELLS, exclude=path)
