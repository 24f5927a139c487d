import csv

import numpy as np
import pandas as pd

from popdyn.data import read_data, write_csv

NAMES = ["=1+1", "+x", "-x", "@a", "'=1", "'a", "-5", "007", "NA", "$x_$", "<b>", 'a,"b"\nc', "λ"]


def entries(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"=h": ["=1+1", None], "n": [-1.5, 2], "mixed": [-3, "\t=A1"]})
    frame.index = pd.Index(["@a", "b"], name="-i")
    before = frame.copy()
    write_csv(frame, tmp_path / "out.csv", index=True)
    assert entries(tmp_path / "out.csv") == [
        ["'-i", "'=h", "n", "mixed"],
        ["'@a", "'=1+1", "-1.5", "-3"],
        ["b", "", "2.0", "'\t=A1"],
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_what_is_written_reads_back(tmp_path):
    values = np.random.default_rng(1).normal(size=len(NAMES))
    frame = pd.DataFrame({"id": NAMES, "time": -1.0, "value": values, "=x": NAMES[0]})
    write_csv(frame, tmp_path / "out.csv")
    data = read_data(tmp_path / "out.csv")
    assert sorted(data.ids) == sorted(NAMES)
    pd.testing.assert_frame_equal(data.frame, read_data(frame).frame, rtol=1e-14)


def test_levels_of_an_index_are_protected(tmp_path):
    frame = pd.DataFrame({"a": ["=1"], "b": pd.Categorical(["=2"]), "c": pd.Categorical(["=3"])})
    write_csv(frame.set_index(["a", "b"]), tmp_path / "out.csv", index=True)
    assert entries(tmp_path / "out.csv")[1] == ["'=1", "'=2", "'=3"]
