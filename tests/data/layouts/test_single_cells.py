import gzip

import pytest

from popdyn import DataError, read_data

EXPECTED = [("cell2", 0, 2), ("cell2", 5, 3), ("cell10", 0, 10), ("cell10", 5, 11)]


@pytest.fixture
def folder(tmp_path):
    def of_cells(headers="time,GFP", rest="", name="run"):
        (tmp_path / name).mkdir()
        for i in (2, 10):
            text = f"{headers.format(i)}\n0,{i}{rest}\n5,{i + 1}{rest}\n"
            (tmp_path / name / f"cell{i}.csv").write_text(text)
        return tmp_path / name

    return of_cells


@pytest.mark.parametrize("headers", ["time,GFP", "time,ROI {}"])
def test_each_file_is_a_cell(folder, rows, headers):
    path = folder(headers)
    data = read_data(path)
    assert rows(data) == EXPECTED
    assert data.where(2) == "cell10.csv, row 2"
    assert read_data(list(path.iterdir())).digest == data.digest


def test_what_is_no_table_is_skipped_and_named(folder, rows):
    path = folder()
    others = [".DS_Store", "._cell2.csv", "~$cell2.xlsx", ".~lock.cell2.csv#", "a.tif", "notes.txt"]
    for name in others:
        (path / name).write_text("Imaged on 3 May, at 37 degrees and 5 % CO2\n")
    (path / "plots").mkdir()
    (path / "cell10.csv.gz").write_bytes(gzip.compress((path / "cell10.csv").read_bytes()))
    (path / "cell10.csv").unlink()
    (path / "cell2.csv").rename(path / "cell2.txt")
    data = read_data(path)
    assert rows(data) == EXPECTED
    assert all(name in data.notes[0] for name in [*others, "plots"])


def test_several_columns_are_measurements_or_cells(folder, rows):
    path = folder("time,GFP,area", ",7")
    for source in (path, sorted(path.iterdir())):
        with pytest.raises(DataError, match=r"value='GFP'.*layout='long'.*layout='wide'"):
            read_data(source)
        assert rows(read_data(source, value="GFP")) == EXPECTED
        assert rows(read_data(source, layout="long"), "GFP") == EXPECTED
    assert len(read_data(path, layout="wide").ids) == 4
    net = read_data(path, background="area")
    assert rows(net) == [(cell, time, value - 7) for cell, time, value in EXPECTED]


def test_a_folder_for_each_condition(folder):
    folders = {"glucose": folder(name="a"), "galactose": folder(name="b")}
    data = read_data(folders, level_column="medium")
    assert data.ids.tolist()[1:3] == ["galactose/cell10", "glucose/cell2"]
    assert data.labels("medium").tolist() == ["galactose"] * 4 + ["glucose"] * 4
    assert set(read_data(list(folders.values())).labels("folder")) == {"a", "b"}


def test_files_with_ids_keep_them(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("id,time,value\n1,0,5\n2,0,6\n")
    assert read_data(tmp_path).ids.tolist() == ["a/1", "a/2", "b/1", "b/2"]


def test_cells_under_an_unknown_header_are_not_taken_for_one(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("blob,time,GFP\n1,0,5\n1,1,5\n2,0,6\n2,1,7\n")
    with pytest.raises(DataError, match="id="):
        read_data(tmp_path, value="GFP")


def test_a_table_of_another_kind_is_named(folder):
    path = folder()
    (path / "plate.csv").write_text("well,drug\nB2,taxol\n")
    with pytest.raises(DataError, match=r"plate\.csv has no column of times, unlike"):
        read_data(path)


def test_a_note_on_every_file_is_given_once(folder):
    notes = read_data(folder("A title\ntime,GFP")).notes
    assert sum("headers are in row 2" in note for note in notes) == 1


@pytest.mark.parametrize(
    ("name", "header"), [("stim", "EGF"), ("mean", "GFP"), ("background", "GFP")]
)
def test_a_table_that_is_no_cell_is_asked_about(folder, rows, name, header):
    path = folder()
    (path / f"{name}.csv").write_text(f"time,{header}\n0,1\n5,2\n")
    with pytest.raises(DataError, match=rf"{name}\.csv.*exclude="):
        read_data(path)
    assert rows(read_data(path, exclude=name)) == EXPECTED


def test_the_inputs_and_the_background_may_lie_in_the_folder(folder):
    path = folder()
    (path / "stim.csv").write_text("time,EGF\n0,0\n2,25\n")
    (path / "background.csv").write_text("time,GFP\n0,1\n5,3\n")
    data = read_data(path, inputs=path / "stim.csv", background="background")
    assert data.frame["value"].dropna().tolist() == [1, 0, 9, 8]


def test_files_that_disagree_about_the_decimal_mark(tmp_path):
    (tmp_path / "c1.txt").write_text("time\tGFP\n0\t1.234\n5\t1.567\n")
    (tmp_path / "c2.txt").write_text("time\tGFP\n0\t987,5\n5\t1.567,5\n")
    with pytest.raises(DataError, match="decimal="):
        read_data(tmp_path)
    assert read_data(tmp_path, decimal=",").numbers("value").tolist() == [1234, 1567, 987.5, 1567.5]
