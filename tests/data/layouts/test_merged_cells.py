"""Simulated plates, whose true cells are known, under headers that give no hint."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data

EVEN, UNEVEN = 10.0 * np.arange(12), np.array([0, 1, 2, 5, 10, 20, 40, 60, 120.0])


def plate(levels, offset=0.0, times=EVEN, cells=15, lost=0.0, seed=0):
    """Cells numbered from 1 under each level, which is imaged `offset` after the one before."""
    rng = np.random.default_rng(seed)
    level, cell, frame = np.indices((len(levels), cells, len(times))).reshape(3, -1)
    size = 100 * np.exp(0.4 * rng.normal(size=(len(levels), cells)))[level, cell]
    table = pd.DataFrame(
        {
            "kind": np.array(levels)[level],
            "cell": cell + 1,
            "time": times[frame] + offset * level,
            "value": size * np.exp(-0.005 * times[frame]) + rng.normal(size=len(cell)),
        }
    )
    return table[rng.random(len(table)) >= lost].reset_index(drop=True)


def courses(table, by):
    return sorted(tuple(rows.sort_values("time")["value"]) for _, rows in table.groupby(by))


def remedy(table, option, **options):
    """The value of an option that the question about a table names."""
    with pytest.raises(DataError) as question:
        read_data(table, **options)
    return ast.literal_eval(re.search(rf"{option}=(\[.*?\]|'.*?')", str(question.value))[1])


def in_order(table, order):
    if order == "shuffled":
        return table.sample(frac=1, random_state=1, ignore_index=True)
    return table.sort_values(order, kind="stable", ignore_index=True)


@pytest.mark.parametrize("order", ["kind", "time", "shuffled"])
@pytest.mark.parametrize("levels", [["B2", "B3"], [0, 10], [0.1, 0.3, 1, 3, 10]])
@pytest.mark.parametrize(
    "design",
    [
        {},
        {"offset": 0.05},
        {"offset": 5},
        {"offset": 0.05, "times": UNEVEN},
        {"times": UNEVEN, "lost": 0.25},
        {"offset": 0.3, "lost": 0.25},
        {"offset": 120},
    ],
    ids=["tied", "staggered", "half a step", "uneven", "uneven gaps", "gaps", "end to end"],
)
def test_ids_that_recur_under_a_label(design, levels, order):
    table = in_order(plate(levels, **design), order)
    data = read_data(table, id=remedy(table, "id"))
    assert courses(data.frame, "id") == courses(table, ["kind", "cell"])
    assert remedy(table, "id", id="cell") == ["kind", "cell"]
    assert len(read_data(table, check_cells=False).ids) == 15


@pytest.mark.parametrize("header", ["well", "Well ID", "xy", "Scene", "drug", "Bedingung"])
@pytest.mark.parametrize("levels", [("B2", "B3"), (1, 2)])
@pytest.mark.parametrize("late", [0, 0.05])
def test_four_rows_are_enough(read, header, levels, late):
    one, other = levels
    text = f"{header},cell,time,value\n{one},1,0,5\n{one},1,10,6\n"
    text += f"{other},1,{late},50\n{other},1,{10 + late},60\n"
    for options in ({}, {"id": "cell"}):
        with pytest.raises(DataError, match=rf"row \d: cell '1'.*id=\['{header}', 'cell'\]"):
            read(text, **options)


def test_time_courses_that_begin_again_from_nothing():
    table = plate([1, 2], offset=120)
    table["value"] = table["value"] * (table["time"] % 120) + np.cos(table.index**2)
    assert remedy(table, "id") == ["kind", "cell"]


def test_cells_sampled_at_times_of_their_own():
    table = plate([0, 10])
    table["time"] += np.random.default_rng(1).uniform(-15, 15, len(table))
    assert remedy(in_order(table, "time"), "id") == ["kind", "cell"]


def test_a_signal_that_follows_a_flashing_light():
    table = plate([1]).assign(kind=lambda table: table["time"] // 10 % 2)
    assert len(read_data(table.eval("value = value * (1 + kind)")).ids) == 15


def test_one_number_that_recurs_among_many_cells():
    table = plate(["a", "b"], cells=3000)
    table.loc[(table["kind"] == "b") & (table["cell"] != 2999), "cell"] += 3000
    assert remedy(table, "id") == ["kind", "cell"]


def test_it_can_take_two_more_columns():
    table = plate([0, 1, 2, 3])
    table = table.assign(drug=table["kind"] // 2, view=table["kind"] % 2).drop(columns="kind")
    assert sorted(remedy(table, "id")) == ["cell", "drug", "view"]


def test_fields_imaged_together_are_told_apart_without_a_question():
    table = plate([1, 2, 3], offset=0.1).rename(columns={"kind": "Field"})
    data = read_data(table)
    assert courses(data.frame, "id") == courses(table, ["Field", "cell"])
    assert "id=['Field', 'cell']" in " ".join(data.notes)


def test_the_published_erk_cells(shared):
    table = pd.read_csv(shared("data/raw/sustained_EGF_ekar.csv.gz"))
    data = read_data(table, value="meas")
    assert set(data.ids) == set(table["fov"].astype(str) + "/" + table["trackid"].astype(str))
    assert np.diff(data.starts).max() == 101
    assert data.times.max() == 200


@pytest.mark.parametrize(
    ("order", "offset"), [("kind", 0), ("kind", 0.05), ("kind", 5), ("time", 0)]
)
def test_experiments_pasted_together_without_a_label(order, offset):
    table = in_order(plate([1, 2], offset), order).drop(columns="kind")
    with pytest.raises(DataError, match=r"starts again|several rows at one time"):
        read_data(table)


def test_blocks_of_a_wide_table(read):
    with pytest.raises(DataError, match="row 5, column 'a': cell 'a' starts again"):
        read("time,a,b\n0,1,2\n1,2,3\n2,3,4\n0,11,22\n1,12,23\n2,13,24\n", layout="wide")


@pytest.mark.parametrize("header", ["TRACK_ID", "particle", "cell"])
def test_a_track_that_splits(header):
    table = plate([1], cells=5).drop(columns="kind")
    daughter = table[(table["cell"] == 3) & (table["time"] > 60)].eval("value = value / 2")
    table = pd.concat([table, daughter]).sort_values("time").rename(columns={"cell": header})
    assert read_data(table, exclude=remedy(table, "exclude")).ids.tolist() == ["1", "2", "4", "5"]


@pytest.mark.parametrize("header", ["Tracklet ID", "TrackID", "lineage", "Zelle"])
def test_ids_that_number_the_spots(header):
    table = plate([1]).drop(columns="kind").rename(columns={"cell": header})
    table["ID"] = table.index + 100
    options = {} if "Track" in header else {"id": remedy(table, "id")}
    assert courses(read_data(table, **options).frame, "id") == courses(table, header)


def test_spots_numbered_anew_in_each_frame():
    table = in_order(plate([1]), "shuffled").rename(columns={"cell": "TrackID"})
    assert remedy(table.assign(ID=table.groupby("time").cumcount()), "id") == "TrackID"


def test_cells_measured_once():
    table = plate(["wt", "ko"]).assign(cell=lambda table: table.index)
    assert len(read_data(table).ids) == len(table)


INPUTS = {
    "switch": lambda frame, cell, rng: np.where(frame < 15, "glucose", "galactose"),
    "back and forth": lambda frame, cell, rng: np.where(frame // 4 % 2, "glucose", "galactose"),
    "every other frame": lambda frame, cell, rng: frame % 2,
    "one frame in three": lambda frame, cell, rng: frame % 3 == 0,
    "random light": lambda frame, cell, rng: rng.integers(0, 2, len(frame)),
    "phase": lambda frame, cell, rng: np.array(["G1", "G1", "S", "G2", "M"])[(frame + cell) % 5],
    "spot count": lambda frame, cell, rng: rng.poisson(4, len(frame)),
    "generation": lambda frame, cell, rng: (frame + cell) // 9,
    "image": lambda frame, cell, rng: [f"t{f}.tif" for f in frame],
}


@pytest.mark.parametrize("order", ["cell", "time", "shuffled"])
@pytest.mark.parametrize(
    "times", [10.0 * np.arange(30), np.arange(30.0) ** 1.5], ids=["even", "slowing"]
)
@pytest.mark.parametrize("label", INPUTS)
def test_a_label_that_changes_in_time_is_no_other_cell(label, times, order):
    table = plate([1], times=times, lost=0.05)
    frame, rng = np.searchsorted(times, table["time"]), np.random.default_rng(2)
    table["kind"] = INPUTS[label](frame, table["cell"].to_numpy(), rng)
    assert courses(read_data(in_order(table, order)).frame, "id") == courses(table, "cell")


def test_cells_that_follow_a_daily_cycle():
    table = plate([1], times=np.arange(72.0)).assign(kind=lambda table: table["time"] % 24)
    table["value"] += 50 * np.sin(2 * np.pi * table["kind"] / 24)
    assert len(read_data(table).ids) == 15


def test_two_rows_at_a_switch():
    table = plate([1])
    halves = (
        table.query("time <= 50").assign(kind="on"),
        table.query("time >= 50").assign(kind="off"),
    )
    assert len(read_data(pd.concat(halves)).ids) == 15


@pytest.mark.parametrize("order", ["kind", "time", "shuffled"])
@pytest.mark.parametrize("dropped", [[], ["kind"]])
def test_technical_replicates_stay_one_cell(order, dropped):
    cell, rng = plate([1]), np.random.default_rng(3)
    reads = [
        cell.assign(kind=read, value=cell["value"] + rng.normal(0, 3, len(cell))) for read in "abc"
    ]
    data = read_data(in_order(pd.concat(reads), order).drop(columns=dropped))
    assert np.diff(data.starts).tolist() == [36] * 15
    assert "replicates" in data.notes[-1]


def test_several_outputs_in_long_form():
    table = plate(["gfp", "rfp"])
    with pytest.raises(DataError, match="rename 'kind' to 'dvid'"):
        read_data(table)
    assert len(read_data(table.rename(columns={"kind": "dvid"})).ids) == 15
    apart = {name: table["value"].where(table["kind"] == name) for name in ("gfp", "rfp")}
    assert len(read_data(table.assign(**apart).drop(columns="value")).ids) == 15


def test_shuffled_replicates_are_read_as_ordered_ones():
    table = pd.DataFrame({"id": np.repeat([1, 2, 3], 6), "time": [0, 0, 0, 1, 1, 2] * 3})
    table["value"] = 10.0 * table["id"] + table["time"] + np.cos(table.index) / 3
    for seed in range(40):
        assert read_data(table.sample(frac=1, random_state=seed)).digest == read_data(table).digest


def test_a_row_added_at_the_end():
    table = plate([1])
    assert len(read_data(pd.concat([table, table[:1].assign(time=5.0)])).ids) == 15


def test_a_few_cells_of_two_strains_are_no_replicates():
    wild = plate(["wt"], cells=2)
    table = pd.concat([wild, wild.assign(kind="ko", value=wild["value"] + 0.5)])
    assert remedy(table, "id") == ["kind", "cell"]


def test_a_bleach_scrambles_the_values_and_keeps_the_cells():
    table = plate(["pre", "post"], offset=120).rename(columns={"kind": "phase"})
    for order in ("cell", "time"):
        assert len(read_data(in_order(table, order)).ids) == 15


@pytest.mark.parametrize("cells", [2, 3, 40])
@pytest.mark.parametrize("offset", [120, 1000])
@pytest.mark.parametrize(
    ("header", "levels"), [("medium", ["glc", "gal"]), ("phase", ["a", "b"]), ("chip", [1, 2])]
)
def test_recordings_pasted_end_to_end_under_any_header(header, levels, offset, cells):
    table = plate(levels, offset, cells=cells).rename(columns={"kind": header})
    data = read_data(table, id=remedy(table, "id"))
    assert courses(data.frame, "id") == courses(table, [header, "cell"])


@pytest.mark.parametrize("cells", [1, 3, 40])
def test_two_parts_of_one_recording_pasted_together(cells):
    table = plate([1], cells=cells)
    table["kind"] = np.where(table["time"] < 60, "first", "second")
    assert len(read_data(in_order(table, "kind")).ids) == cells


@pytest.mark.parametrize("rows", ["x,1,20,50\nx,1,30,60", "2,1,100,50\n2,1,110,60"])
def test_a_single_id_that_breaks_off(read, rows):
    with pytest.raises(DataError, match=r"id=\['run', 'cell'\]"):
        read("run,cell,time,value\n1,1,0,5\n1,1,10,6\n" + rows)


def test_a_few_cells_that_leap_at_a_stimulus():
    table = plate([1], cells=2).assign(kind=lambda table: 25 * (table["time"] > 50))
    assert len(read_data(table.eval("value = value * (1 + kind)")).ids) == 2


def test_no_cell_changes_its_strain(read):
    with pytest.raises(DataError, match=r"id=\['strain', 'cell'\]"):
        read("strain,cell,time,value\nwt,1,0,5\nwt,1,10,6\nko,1,20,5\nko,1,30,6\n")


def test_a_coordinate_is_no_field_of_view():
    table = plate([1])
    assert len(read_data(table.assign(position=table["cell"] + table["time"] // 30)).ids) == 15
    fields = plate([1, 2], offset=120).rename(columns={"kind": "position"})
    assert remedy(fields, "id") == ["position", "cell"]


def test_a_count_that_comes_back_to_its_value(read):
    text = "cell,time,spots,value\n1,0,3,17\n1,5,4,19\n1,10,3,18\n2,0,5,27\n2,5,6,32\n2,10,5,28\n"
    assert read(text).ids.tolist() == ["1", "2"]
