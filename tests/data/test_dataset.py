import pickle

import numpy as np
import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data

TEXT = """Cell,Time (min),GFP (a.u.),dose,strain
10,0,1,1.0,wt
2,5,,2,<script>
2,0,3,2,<script>
1,0,4,inf,
1,5,5,inf,
1,20,6,inf,
"""


@pytest.fixture
def data(read):
    return read(TEXT)


def test_rows_are_sorted_by_cell_and_time(data):
    assert data.ids.tolist() == ["1", "2", "10"]
    assert data.starts.tolist() == [0, 3, 5, 6]
    assert data.frame["time"].tolist() == [0, 5, 20, 0, 5, 0]
    assert list(data.frame) == ["id", "time", "GFP (a.u.)", "dose", "strain"]


def test_names_match_whatever_their_case_padding_or_unit(data):
    assert {data.column(name) for name in ("gfp", " GFP ", "gfp (A.U.)")} == {"GFP (a.u.)"}
    assert (data.column("cell"), data.label("time")) == ("id", "Time (min)")
    assert not data.has("value")
    with pytest.raises(DataError, match=r"no column 'strian'. Did you mean 'strain'"):
        data.column("strian")


def test_a_name_that_fits_two_columns_is_refused(read):
    data = read("id,time,x (um),x (px)\n1,0,1,2\n")
    assert data.column("X (PX)") == "x (px)"
    with pytest.raises(DataError, match="could mean"):
        data.column("x")


def test_value_is_the_named_column_or_the_only_one(read):
    named = read(TEXT, value="gfp")
    assert named.column("GFP") == named.column("value") == "value"
    assert named.label("value") == "GFP (a.u.)"
    assert read("Subject,Days,Reaction\n1,0,250\n").column("value") == "Reaction"


def test_numbers_name_the_row_that_is_none(data):
    with pytest.raises(DataError, match=r"cells.csv, row 5: 'dose' is infinite"):
        data.numbers("dose")
    with pytest.raises(DataError, match="row 4: 'strain' is '<script>'"):
        data.numbers("strain")


def test_true_and_false_are_labels_and_numbers(read):
    data = read("id,time,value,fed\n1,0,1,TRUE\n2,0,1,FALSE\n")
    assert data.numbers("fed").tolist() == [1, 0]
    assert data.labels("fed").tolist() == ["True", "False"]


def test_labels(data):
    assert data.labels("dose").tolist()[3:] == ["2", "2", "1"]
    assert data.labels("strain").tolist()[2:4] == [None, "<script>"]


def test_select(data):
    by_id = data.select([10, "2"])
    assert by_id.digest == data.select(np.array([False, True, True])).digest
    assert by_id.frame["id"].tolist() == ["2", "2", "10"]
    assert by_id.where(2) == "cells.csv, row 2"
    for cells, message in ((["3"], "no cell '3'"), ([True], "1 entries for 3"), ([], "no cell is")):
        with pytest.raises(DataError, match=message):
            data.select(cells)


def test_a_dataset_cannot_be_changed(data):
    frame = data.frame
    frame["dose"] = 0
    assert data.frame["dose"].iloc[-1] == 1
    with pytest.raises(ValueError, match="read-only"):
        data.numbers("gfp")[0] = 0


def test_the_digest_follows_the_content_alone():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.integers(1, 4, (60, 4)), columns=["id", "time", "value", "x"])
    digest = read_data(frame).digest
    shuffled = frame.sample(frac=1, random_state=2).iloc[:, ::-1].astype(float)
    assert read_data(shuffled.rename(columns=str.upper)).digest == digest
    for column in frame:
        changed = frame.copy()
        changed.loc[7, column] += 1
        assert read_data(changed).digest != digest


def test_pickling(data):
    copy = pickle.loads(pickle.dumps(data))
    assert (copy.digest, copy.summary()) == (data.digest, data.summary())


def test_summary_and_notebook_display(data):
    summary = data.summary()
    assert summary.startswith("cells.csv: 3 cells, 6 rows")
    assert "5 values; 1 to 6; 1 missing" in summary
    assert "the longest is from 5 to 20 in cell 1" in summary
    assert "covariate, constant in each cell; text with 2 levels" in summary
    assert "&lt;script&gt;" in data._repr_html_()
    assert "<script>" not in data._repr_html_()


def test_escape_codes_in_a_file_are_spelt_out(read):
    data = read('id,time,va\x1b[2Jlue\n"a\x1b[31m\nb",0,1\n\x9bc,0,1\n', exclude="\x9bc")
    assert "a\\x1b[31m\\nb" in data.summary()
    assert not {"\x1b", "\x9b"} & set(data.summary() + repr(data) + "".join(data.notes))
