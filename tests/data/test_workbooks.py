import datetime
import zipfile

import openpyxl
import pytest

from popdyn import DataError
from popdyn.data import limits, read_data

CELLS = [["ID", "Time", "Value"], ["007", 0, 1.5], [7, 0, "2,5"], ["NA", 0, "#N/A"], [7, 30, 1.234]]
EXPECTED = [("007", 0, 1.5), ("7", 0, 2.5), ("7", 30, 1.234), ("NA", 0, None)]


@pytest.fixture
def save(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, grid in sheets.items():
            sheet = book.create_sheet(name)
            for row in grid:
                sheet.append(row)
        book.save(tmp_path / "cells.xlsx")
        return tmp_path / "cells.xlsx"

    return workbook


def test_the_only_table_is_found_below_its_title_and_off_the_margin(save, rows):
    grid = [["Run 4"], [], *([None, *row] for row in CELLS)]
    data = read_data(save(Notes=[["Imaged on Monday"], ["Objective", 60]], Data=grid))
    assert rows(data) == EXPECTED
    assert data.where(0) == "cells.xlsx, sheet 'Data', row 4"
    assert "'Notes'" in data.notes[0]


def test_several_sheets(save, rows):
    path = save(control=CELLS, treated=CELLS)
    with pytest.raises(DataError, match=r"'control', 'treated'.*sheet="):
        read_data(path)
    with pytest.raises(DataError, match="Did you mean 'treated'"):
        read_data(path, sheet="treatd")
    assert rows(read_data(path, sheet="Treated")) == EXPECTED
    both = read_data(path, sheet="*")
    assert both.ids.tolist()[2:4] == ["control/NA", "treated/007"]
    assert both.labels("sheet").tolist() == ["control"] * 4 + ["treated"] * 4
    assert both.digest == read_data(path, sheet=["treated", "control"]).digest


def test_excels_times(save):
    times = [datetime.time(0, 0), datetime.time(0, 2, 30), datetime.timedelta(hours=25)]
    data = read_data(save(Data=[["time", "a", "b"], *([time, 1, 2] for time in times)]))
    assert data.times[:3].tolist() == [0, 150, 90000]


def test_a_formula_gives_its_saved_result_and_is_refused_without_one(save, tmp_path):
    path = save(Data=[["id", "time", "value"], [1, 0, "=1+1"]])
    with pytest.raises(DataError, match="cell C2 holds a formula"):
        read_data(path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b"<v />", b"<v>2</v>").replace(b"<v></v>", b"<v>2</v>")
            )
    assert read_data(tmp_path / "saved.xlsx").numbers("value").tolist() == [2]


def test_a_damaged_workbook(save):
    path = save(Data=CELLS)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(DataError, match="damaged"):
        read_data(path)


def test_the_unpacked_size_is_limited(save, monkeypatch):
    path = save(Data=CELLS)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", path.stat().st_size)
    with pytest.raises(DataError, match="when unpacked"):
        read_data(path)
