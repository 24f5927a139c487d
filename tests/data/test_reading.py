import contextlib
import io
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from popdyn import DataError
from popdyn.data import Dataset, read_data

FRAME = pd.DataFrame({"id": [10, 2, 1, 2], "time": [0, 1, 0, 0], "value": [1.5, 2.5, 3.5, None]})


@pytest.mark.parametrize("kind", [int, float, str, object, "category", "Int64", "float32", "uint8"])
def test_ids_of_any_type_give_the_same_cells(rows, kind):
    frame = FRAME.astype({"id": kind})
    before = frame.copy()
    assert rows(read_data(frame)) == [("1", 0, 3.5), ("2", 0, None), ("2", 1, 2.5), ("10", 0, 1.5)]
    pd.testing.assert_frame_equal(frame, before)


def test_float_ids_saved_as_text_are_the_same_cells(read):
    assert read(FRAME.astype(float).to_csv(index=False)).digest == read_data(FRAME).digest


def test_later_changes_to_the_frame_do_not_reach_the_dataset():
    frame = FRAME.sort_values(["id", "time"])
    data = read_data(frame)
    frame.iloc[0, 2] = 0
    assert data.numbers("value")[0] == 3.5
    assert read_data(data) is data


def test_text_that_looks_the_same_is_the_same():
    frame = pd.DataFrame({"id": ["é 1", "e\u0301\u00a01 "], "time": [0, 1], "value": 1})
    assert read_data(frame).ids.tolist() == ["é 1"]


def test_a_frames_rows_go_by_its_index():
    with pytest.raises(DataError, match="the table, row 3: 'value' is infinite"):
        read_data(FRAME.fillna(np.inf).iloc[2:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": "valeu"}, "no column 'valeu' for value=. Did you mean 'value'"),
        ({"id": "cell"}, "no column 'cell' for id="),
        ({"drop": "x"}, "no column 'x' for drop="),
        ({"id": "time"}, "both id and time"),
        ({"layout": "tall"}, "'long' or 'wide' or 'rows'"),
        ({"frame_interval": 0}, "above zero"),
        ({"time_unit": "weeks"}, "time_unit='weeks'"),
        ({"header_row": 99}, "row 99"),
        ({"encoding": "latin-99"}, "unknown"),
        ({"separator": ";;"}, "one character"),
        ({"sheet": "Data"}, "has no sheets"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(DataError, match=message):
        read(FRAME.to_csv(index=False), **options)


def test_bad_sources(tmp_path):
    (tmp_path / "cells.mat").touch()
    for source, message in (
        (tmp_path / "cell.mat", "does not exist. Did you mean 'cells.mat'"),
        (tmp_path / "cells.mat", "Save it as CSV or .xlsx"),
        (tmp_path, "holds no CSV"),
        ([], "No file"),
        ({"id": [1]}, "a DataFrame first"),
        (FRAME.iloc[:0], "no rows"),
    ):
        with pytest.raises(DataError, match=message):
            read_data(source)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("sfp1", 903, 36112),
        ("sleepstudy", 18, 180),
        ("mbi_example", 40, 4040),
        ("wang2007", 10, 20),
    ],
)
def test_published_files_need_no_option(shared, name, cells, values):
    data = read_data(shared(f"data/{name}.csv"))
    assert (len(data.ids), np.isfinite(data.numbers("value")).sum()) == (cells, values)


# Whatever comes in, a usable Dataset or a DataError comes out.
fuzz = settings(
    max_examples=int(os.environ.get("POPDYN_FUZZ_EXAMPLES", "150")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
WORDS = st.sampled_from(
    [
        "id",
        "time",
        "value",
        "Frame",
        "DV",
        "AMT",
        "EVID",
        "MDV",
        "ADDL",
        "II",
        "dvid",
        "Time(min)",
        "cell",
        "well",
        "Mean1",
        "Area1",
        "SD",
        "0",
        "1",
        "2",
        "-1",
        "0.5",
        "0,5",
        "1.234",
        "1e308",
        "1e999",
        "inf",
        "NA",
        ".",
        "True",
        "00:02:30",
        "23:59:00",
        "2:30",
        "2024-01-01",
        "5min",
        "t3",
        '"',
        "'",
        "#",
        "é",
        "99999999999999999999999",
    ]
)
ENTRIES = st.sampled_from(["0", "1", "2", ""]) | WORDS | st.text(max_size=3)
KEYS = st.sampled_from([["id", "time"], ["time"], ["id"], ["ID", "TIME", "DV", "AMT"], []])
OPTIONS = st.just({}) | st.sampled_from(
    [
        *({"layout": layout} for layout in ("long", "wide", "rows")),
        *({"header_row": row} for row in (0, 2)),
        *({"decimal": mark} for mark in ".,"),
        *({"time_zero": zero, "clock": "h:m"} for zero in ("first", "1:00")),
        {"frame_interval": 1e10},
        {"time_unit": "ms"},
        {"value": "DV", "missing": 1},
        {"id": ["id", "cell"]},
        {"drop": "id"},
    ]
)


@st.composite
def grids(draw, entries=ENTRIES):
    header = draw(KEYS) + draw(st.lists(WORDS, max_size=4))
    row = st.lists(entries, min_size=len(header), max_size=len(header))
    return [header, *draw(st.lists(row, max_size=4))]


def exercise(source, options):
    try:
        data = read_data(source, **options)
    except DataError as error:
        assert str(error)
        return
    assert np.isfinite(data.times).all()
    assert len(data.frame) == data.starts[-1]
    assert Dataset.from_state(*data.to_state()).digest == data.digest
    assert data.summary() and data._repr_html_() and data.where(0)
    for header in data.headers:
        with contextlib.suppress(DataError):
            assert not np.isinf(data.numbers(header)).any()


@fuzz
@given(grids(), st.sampled_from(",;\t "), st.just(b"") | st.binary(max_size=8), OPTIONS)
def test_any_text(tmp_path, grid, separator, junk, options):
    path = tmp_path / "fuzz.csv"
    path.write_bytes("\n".join(map(separator.join, grid)).encode() + junk)
    exercise(path, options)


@fuzz
@given(grids(st.integers(0, 2) | ENTRIES | st.floats() | st.none() | st.dates()), OPTIONS)
def test_any_frame(grid, options):
    exercise(pd.DataFrame(grid[1:], columns=grid[0]), options)


@pytest.fixture(scope="module")
def workbook():
    FRAME.to_excel(content := io.BytesIO(), index=False)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@settings(fuzz, max_examples=fuzz.max_examples // 3)
@given(st.data())
def test_any_damage_to_a_workbook(tmp_path, workbook, data):
    name = data.draw(st.just("xl/worksheets/sheet1.xml") | st.sampled_from(sorted(workbook)))
    at = data.draw(st.integers(0, len(workbook[name])))
    damaged = workbook[name][:at] + data.draw(ENTRIES).encode() + workbook[name][at + 1 :]
    with zipfile.ZipFile(tmp_path / "fuzz.xlsx", "w") as archive:
        for member, content in (workbook | {name: damaged}).items():
            archive.writestr(member, content)
    exercise(tmp_path / "fuzz.xlsx", {})
