import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data


@pytest.fixture
def save(tmp_path):
    def file(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return file


def test_files_of_different_forms_keep_their_cells_apart(save, rows):
    files = [save("low.csv", "ID,Time,Value\n1,0,5\n"), save("high.csv", "time;1;2\n0;6,5;7\n")]
    data = read_data(files)
    assert rows(data) == [("high/1", 0, 6.5), ("high/2", 0, 7), ("low/1", 0, 5)]
    assert data.labels("file").tolist() == ["high", "high", "low"]
    assert data.where(2) == "low.csv, row 2"
    assert data.digest == read_data(files[::-1]).digest


def test_a_dict_names_the_levels_and_numbers_can_be_a_covariate():
    frame = pd.DataFrame({"id": [1], "time": [0], "GFP": [5]})
    data = read_data({0.5: frame, 2: frame.rename(columns=str.lower)}, level_column="glucose")
    assert data.numbers("glucose").tolist() == [0.5, 2]
    assert data.numbers("gfp").tolist() == data.numbers("value").tolist() == [5, 5]


def test_files_of_one_name_go_by_their_folders(save):
    files = [save(f"{folder}/spots.csv", "id,time,value\n1,0,5\n") for folder in "ab"]
    assert read_data(files).ids.tolist() == ["a/1", "b/1"]
    with pytest.raises(DataError, match="each file once"):
        read_data([files[0], files[0]])


def test_units_have_to_agree(save):
    files = [save(f"{u}.csv", f"id,Time ({u}),value\n1,60,5\n") for u in ("min", "s")]
    with pytest.raises(DataError, match="time_unit="):
        read_data(files)
    assert read_data(files, time_unit="min").times.tolist() == [60, 1]


def test_measurements_under_another_header_are_not_lost(save):
    files = [save(f"{name}.csv", f"id,time,{name}\n1,0,5\n1,1,6\n") for name in ("gfp", "mean")]
    with pytest.raises(DataError, match="same header"):
        read_data(files)


def test_a_covariate_of_one_file_is_missing_in_the_other(save):
    one, other = (
        save("a.csv", "id,time,value,drug\n1,0,5,x\n"),
        save("b.csv", "id,t,value\n1,0,5\n"),
    )
    assert read_data([one, other]).labels("drug").tolist() == ["x", None]
