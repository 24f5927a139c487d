import datetime
import zipfile

import openpyxl
import pytest
import xlsxwriter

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


@pytest.fixture
def written(tmp_path):
    """A workbook of one cell's times, as fractions of a day in the given formats."""

    def workbook(header, times, **settings):
        with xlsxwriter.Workbook(tmp_path / "cells.xlsx", settings) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["id", header, "value"])
            for row, (seconds, shown) in enumerate(times, 1):
                sheet.write_row(row, 0, ["a", None, row])
                sheet.write(row, 1, seconds / 86400, book.add_format({"num_format": shown}))
        return tmp_path / "cells.xlsx"

    return workbook


@pytest.mark.parametrize("mac", [False, True])
@pytest.mark.parametrize("shown", ["h:mm:ss", "[h]:mm:ss", "h:mm"])
def test_times_past_24_hours(written, shown, mac):
    seconds = [0, 43200, 86400, 90060, 200 * 3600, 70 * 86400]
    path = written("time", [(s, shown) for s in seconds], date_1904=mac)
    assert read_data(path).times.tolist() == seconds


def test_minutes_and_seconds_that_were_stored_as_hours_and_minutes(written):
    typed = [(0, "h:mm"), (1800, "h:mm"), (3600, "h:mm"), (25.5 * 3600, "[h]:mm:ss")]
    data = read_data(written("Time (mm:ss)", typed), time_unit="s")
    assert data.times.tolist() == [0, 30, 60, 25 * 60 + 30]
    assert "stored as hours" in " ".join(data.notes)
    path = written("time", typed)
    assert read_data(path, clock="m:s").times.tolist() == [0, 30, 60, 1530]
    assert read_data(path).times.tolist() == [0, 1800, 3600, 91800]


def test_whole_minutes_shown_in_full_under_mm_ss_are_a_question(written):
    path = written("Time (mm:ss)", [(0, "h:mm:ss"), (1800, "h:mm:ss")])
    with pytest.raises(DataError, match=r"00:30:00.*clock='m:s'.*clock='h:m'"):
        read_data(path)
    assert read_data(path, clock="m:s", time_unit="s").times.tolist() == [0, 30]
    assert read_data(path, clock="h:m", time_unit="s").times.tolist() == [0, 1800]


@pytest.mark.parametrize(("step", "shown"), [(60, "mm:ss"), (30, "h:mm:ss"), (0.5, "mm:ss.0")])
def test_true_minutes_and_seconds_stay_as_they_are(written, step, shown):
    path = written("Time (mm:ss)", [(i * step, shown) for i in range(3)])
    assert read_data(path, clock="m:s", time_unit="s").times.tolist() == [0, step, 2 * step]


def test_formulas_that_their_writer_left_at_zero(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "cells.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "time", "raw", "net"])
        for i in range(3):
            sheet.write_row(i + 1, 0, ["a", None, 7 + i, f"=C{i + 2}-5"])
            sheet.write_formula(i + 1, 1, f"=5*{i}", None, 5 * i)
        book.add_worksheet("Notes").write_row(0, 0, ["Mean", "=AVERAGE(Sheet1!C2:C4)"])
    with pytest.raises(DataError, match="cell D2 holds a formula that has never been calculated"):
        read_data(path)
    assert read_data(path, drop="net").times.tolist() == [0, 5, 10]

    # A spreadsheet that has calculated them takes the mark off, and then a zero is a zero.
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'fullCalcOnLoad="1"', b""))
    assert read_data(tmp_path / "saved.xlsx").numbers("net").tolist() == [0, 0, 0]


def opendocument(path, grid):
    def cell(entry):
        if str(entry).startswith("="):
            return f'<table:table-cell table:formula="of:{entry}"/>'
        if isinstance(entry, str):
            text = f"<text:p>{entry}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{entry}"/>'

    body = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in grid)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content><office:body><office:spreadsheet><table:table table:name="A">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


def test_formulas_without_results_in_an_opendocument_spreadsheet(tmp_path):
    grid = [["id", "time", "GFP", "net"], [1, 0, 5, "=[.C2]-1"], [1, 5, 6, "=[.C3]-1"]]
    path = opendocument(tmp_path / "cells.ods", grid)
    with pytest.raises(DataError, match=r"'net' has no values.*drop=\['net'\]"):
        read_data(path)
    assert read_data(path, drop="net").numbers("GFP").tolist() == [5, 6]
    grid[1][3] = 4
    assert "'net' from row 3" in read_data(opendocument(path, grid)).summary()


def test_an_opendocument_spreadsheet(tmp_path, rows):
    data = read_data(opendocument(tmp_path / "cells.ods", [["Run 4"], *CELLS]))
    assert rows(data) == EXPECTED
    assert data.where(0) == "cells.ods, sheet 'A', row 3"
