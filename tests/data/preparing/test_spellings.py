import pandas as pd
import pytest

import popdyn
from popdyn import read_data

PAIRS = [("1.1", "1.10"), ("01", "1"), ("1e3", "1000"), (str(10**19), str(10**19 + 1))]


def table(*clones, cells=6):
    return "id,time,GFP,clone\n" + "".join(
        f"c{i},{t},{value},{clones[i % len(clones)]}\n"
        for i in range(cells)
        for t, value in enumerate(["1.1", "1.10", f"{i}.5"])
    )


@pytest.mark.parametrize("clones", PAIRS)
@pytest.mark.parametrize("form", ["short", "long", "xlsx", "DataFrame"])
def test_labels_keep_their_spelling_and_measurements_do_not(read, request, tmp_path, form, clones):
    if form == "long":
        request.getfixturevalue("short_sample")
    data = read(table(*clones))
    frame = pd.read_csv(tmp_path / "cells.csv", dtype=str)
    if form == "xlsx":
        frame.to_excel(tmp_path / "cells.xlsx", index=False)
        data = read_data(tmp_path / "cells.xlsx")
    elif form == "DataFrame":
        data = read_data(frame)
    assert data.labels("clone").tolist() == frame["clone"].tolist()
    assert data.frame["GFP"].tolist()[:3] == [1.1, 1.1, 0.5]
    assert "'clone' was kept as text" in " ".join(data.notes)
    assert read_data(data.frame).digest == data.digest


def test_a_dose_in_two_spellings_is_still_a_number(read):
    assert set(read(table("0.5", "0.50", "NA")).frame["clone"].dropna()) == {"0.5", "0.50"}
    assert set(read(table("0.5", "0.50")).numbers("clone")) == {0.5}
    assert set(read(table("2", "2.0")).frame["clone"]) == {2}


def test_spellings_that_meet_only_across_files(tmp_path):
    for name, clone in (("a", "1.1"), ("b", "1.10")):
        (tmp_path / f"{name}.csv").write_text(table(clone, cells=1))
    assert read_data(tmp_path).labels("clone").tolist() == ["1.1"] * 3 + ["1.10"] * 3


def test_each_clone_gets_its_own_estimate(read):
    values = {"1.1": [9, 10, 11], "1.10": [19, 20, 21]}
    text = "id,time,value,clone\n" + "".join(
        f"c{clone},{t},{y},{clone}\n" for clone in values for t, y in enumerate(values[clone])
    )
    model = popdyn.Model("level")
    model.observe("value", model.parameter("y", 15, by="clone"), sd=model.parameter("sd", 1))
    estimates = popdyn.FOCE().fit(model, read(text)).estimates["estimate"]
    assert estimates[["y[1.1]", "y[1.10]"]].tolist() == pytest.approx([10, 20], rel=1e-4)


def test_doses_in_two_spellings(read):
    data = read("ID,TIME,AMT,DV\n1,0,2.5,.\n1,1,.,7\n2,0,2.50,.\n2,1,.,8\n")
    assert data.numbers("AMT")[[0, 2]].tolist() == [2.5, 2.5]


def test_a_long_file_with_many_clones(read, short_sample):
    clones = [f"1.{i}" for i in range(1, 31)]
    text = "id,time,GFP,clone\n" + "".join(
        f"{i},{t},{i + t}.5,{clone}\n" for t in range(2) for i, clone in enumerate(clones)
    )
    assert read(text).labels("clone")[::2].tolist() == clones
