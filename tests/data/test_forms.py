"""One simulated experiment, saved in each form that labs use, gives one set of estimates."""

import numpy as np
import pandas as pd
import pytest
from sympy import exp

import popdyn

MODEL = popdyn.Model("decay")
HEIGHT, RATE = MODEL.parameter("y0", 1200, spread=0.3), MODEL.parameter("k", 0.1, spread=0.3)
MODEL.observe("value", HEIGHT * exp(-RATE * MODEL.t), sd=MODEL.parameter("sd", 20))

rng = np.random.default_rng(1)
cell, frame = np.divmod(np.arange(12 * 8), 8)
y0, k = ([1200, 0.1] * np.exp(0.3 * rng.normal(size=(12, 2))))[cell].T
values = (y0 * np.exp(-k * 2.5 * frame) + 20 * rng.normal(size=len(cell))).round(2)
values[[5, 40]] = np.nan
CLEAN = pd.DataFrame({"id": cell + 1, "time": 2.5 * frame, "value": values})
WIDE = CLEAN.pivot(index="time", columns="id", values="value").add_prefix("cell ")


def text(table, above="", below_headers="", **form):
    headers, rows = table.to_csv(**{"index": False} | form).split("\n", 1)
    return f"{above}{headers}\n{below_headers}{rows}"


def named(*headers, **columns):
    return CLEAN.assign(**columns).set_axis(headers, axis="columns")


CLOCK = [f"00:{int(t):02}:{int(60 * t) % 60:02}" for t in CLEAN["time"]]
TEXTS = {
    "shuffled": (text(CLEAN.sample(frac=1, random_state=1)), {}),
    "tabs": (text(CLEAN, sep="\t", na_rep="NA"), {}),
    "semicolons": (text(CLEAN, "\ufeff", sep=";", decimal=",", na_rep="#N/A"), {}),
    "titles and empty rows": (text(CLEAN, "Plate 3\n\n").replace("\n", ",,\r\n\r\n"), {}),
    "headers": (text(named(" Cell ID", "TIME (min)", "GFP ")), {}),
    "durations": (text(named("id", "time", "value", time=CLOCK)), {"time_unit": "min"}),
    "wide": (text(WIDE, index=True), {}),
    "a row a cell": (text(WIDE.T, index=True), {}),
    "TrackMate": (
        text(
            named("TRACK_ID", "POSITION_T", "MEAN_INTENSITY_CH1", "ID", spot=range(len(cell))),
            below_headers="Track ID,T,Mean intensity ch1,Spot ID\nTrack ID,T,Mean ch1,Spot ID\n"
            ",(min),(counts),\n",
        ),
        {"value": "mean_intensity_ch1"},
    ),
    "CellProfiler": (
        text(named("TrackObjects_Label", "ImageNumber", "Intensity_GFP", time=frame + 1)),
        {"id": "TrackObjects_Label", "frame_interval": 2.5, "time_zero": "first"},
    ),
    "event table": (text(named("ID", "TIME", "DV", "EVID", evid=0), na_rep="."), {}),
}


@pytest.fixture(scope="module")
def check():
    clean = popdyn.FOCE().fit(MODEL, CLEAN).estimates
    return lambda data: pd.testing.assert_frame_equal(
        popdyn.FOCE().fit(MODEL, data).estimates, clean, rtol=1e-9
    )


@pytest.mark.parametrize("form", TEXTS)
def test_text_files(read, check, form):
    content, options = TEXTS[form]
    check(read(content, **options))


def test_several_files_and_several_sheets(tmp_path, check):
    halves = {"a": CLEAN[cell < 6].set_index("id"), "b": WIDE.iloc[:, 6:]}
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, table in halves.items():
            table.to_excel(book, sheet_name=name)
            table.to_csv(tmp_path / f"{name}.csv")
    check(popdyn.read_data(tmp_path / "book.xlsx", sheet="*"))
    check(popdyn.read_data([tmp_path / "a.csv", tmp_path / "b.csv"]))
