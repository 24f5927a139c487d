import numpy as np
import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import read_data


@pytest.mark.parametrize(
    "text",
    [
        "ID,TIME,AMT,DV,EVID,MDV\n1,0,10,0,1,1\n1,1,0,0,0,0\n1,2,0,9,0,1\n",
        "id,time,amt,dv,evid\n1,0,10,.,101\n1,1,.,0,0\n1,2,.,9,2\n",
        "#ID TIME AMT DV MDV\n1 0 10 0 1\n1 1 . 0 0\n1 2 . 0 1\n",
        "Id,Time,Amt,Dv,Rate,SS\n1,0,10,0,0,.\n1,1,0,0,0,.\n1,2,0,.,0,.\n",
        "id,time,amt,value\n1,0,10,0\n1,1,0,0\n1,2,0,\n",
        "id,time,amt,conc\n1,0,10,0\n1,1,0,0\n1,2,0,\n",
        "id,time,amt,conc,evid\n1,0,10,0,1\n1,1,0,0,0\n1,2,0,9,2\n",
    ],
)
def test_only_observations_have_values_and_only_doses_amounts(read, rows, text):
    data = read(text)
    assert rows(data) == [("1", 0, None), ("1", 1, 0), ("1", 2, None)]
    assert [row[2] for row in rows(data, data.dose_column)] == [10, None, None]
    assert read_data(data.frame).digest == data.digest


def test_a_dose_row_is_not_a_missing_observation(read):
    assert read("ID,TIME,AMT,DV\n1,0,10,0\n1,1,0,.\n1,2,0,5\n").missing("DV") == 1


def test_rows_at_one_time_keep_their_order(read, rows):
    trough = read("ID,TIME,AMT,DV\n1,5,0,3\n1,5,10,0\n1,0,10,0\n")
    peak = read("ID,TIME,AMT,DV\n1,5,10,0\n1,5,0,3\n1,0,10,0\n")
    assert [row[2] for row in rows(trough)] == [None, 3, None]
    assert [row[2] for row in rows(peak)] == [None, None, 3]
    assert trough.digest != peak.digest


def test_additional_doses_equal_doses_written_out(read):
    short = "ID,TIME,AMT,DV,WT,ADDL,II\n1,0,5,.,70,3,0.1\n1,0.15,.,2,80,.,.\n1,0.3,.,3,80,.,.\n"
    written = (
        "ID,TIME,AMT,DV,WT\n1,0,5,.,70\n1,0.1,5,.,.\n1,0.15,.,2,80\n1,0.2,5,.,.\n"
        "1,0.3,.,3,80\n1,0.3,5,.,.\n"
    )
    pd.testing.assert_frame_equal(read(short).frame, read(written).frame)


def test_each_dvid_is_a_column(read, rows):
    text = "id,time,dv,dvid\n1,0,5,cp\n1,0,60,pca\n1,1,.,pca\n"
    data = read(text)
    assert [row[2] for row in rows(data, "cp")] == [5, None, None]
    assert [row[2] for row in rows(data, "pca")] == [None, 60, None]
    assert (data.missing("cp"), data.missing("pca")) == (0, 1)
    with pytest.raises(DataError, match="cp, pca"):
        data.column("dv")
    single = read(text.replace("pca", "cp"))
    assert single.column("DV") == single.column("value") == "cp"


@pytest.mark.parametrize(
    ("column", "entry", "message"),
    [
        ("SS", 1, "SS is 1.*ADDL"),
        ("RATE", 2.5, "RATE is 2.5.*duration="),
        ("dur", 2, "dur is 2.*duration="),
        ("CENS", 1, "CENS is 1.*lower="),
        ("LIMIT", 1, "LIMIT is 1.*lower="),
        ("CMT", "depot", "CMT is depot.*drop="),
        ("C", "C", "as comments"),
        ("EVID", 3, "a reset"),
        ("EVID", 4, "a reset"),
        ("EVID", 10101, "does not know"),
        ("EVID", 0, "has an amount"),
        ("MDV", 2, "not 0 or 1"),
        ("AMT", -1, "negative"),
        ("II", 12, "II is 12, but no ADDL"),
        ("ADDL", 2, "II is not above 0"),
        ("ADDL", 1.5, "not a number of further doses"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(column, entry, message):
    frame = pd.DataFrame([{"ID": 1, "TIME": 0, "AMT": 10, "DV": 0, column: entry}])
    with pytest.raises(DataError, match=rf"the table, row 0: .*{message}"):
        read_data(frame)


@pytest.mark.parametrize("column", ["SS", "II", "CMT", "RATE"])
def test_such_a_column_beside_amt_is_not_ignored_for_want_of_a_dv(read, column):
    with pytest.raises(DataError, match=f"row 2: {column} is 1"):
        read(f"id,time,amt,gfp,{column}\n1,0,10,0,1\n1,1,0,5,0\n")


def test_a_dose_needs_an_amount_in_one_column_or_another(read):
    with pytest.raises(DataError, match="row 2: AMT is empty, but the row is a dose"):
        read("ID,TIME,AMT,DV,EVID\n1,0,.,0,1\n")
    data = read("ID,TIME,AMT,AMT_IV,DV,EVID,ADDL,II\n1,0,.,5,0,1,1,2\n1,1,.,.,3,0,.,.\n")
    np.testing.assert_equal(data.numbers("AMT_IV"), [5, np.nan, 5])


def test_endless_additional_doses_are_refused(read):
    with pytest.raises(DataError, match=r"ADDL doses.*more than"):
        read("ID,TIME,AMT,DV,ADDL,II\n1,0,5,.,1e18,1\n")


def test_measurements_under_an_unknown_header_have_to_be_named(read, rows):
    text = "id,time,amt,evid,gfp,wt\n1,0,5,1,0,70\n1,1,0,0,3,70\n"
    with pytest.raises(DataError, match="value='gfp'"):
        read(text)
    assert rows(read(text, value="gfp")) == [("1", 0, None), ("1", 1, 3)]


def test_an_ordinary_table_may_use_the_same_words(read):
    data = read("id,time,value,rate,amt\n1,0,5,0.1,2\n")
    assert data.dose_column is None
    assert data.frame.iloc[0].tolist() == ["1", 0, 5, 0.1, 2]


def test_a_table_of_doses_alone(read):
    assert read("id,time,amt,evid,wt\n1,0,5,1,70\n").dose_column == "amt"


@pytest.mark.parametrize(
    ("name", "options", "column", "observations", "doses"),
    [
        ("pheno_sd", {}, "DV", 155, 589),
        ("theo_sd", {"drop": "CMT"}, "DV", 132, 12),
        ("warfarin", {}, "cp", 251, 32),
    ],
)
def test_published_tables(shared, name, options, column, observations, doses):
    data = read_data(shared(f"data/{name}.csv"), **options)
    assert np.isfinite(data.numbers(column)).sum() == observations
    assert np.isfinite(data.numbers("amt")).sum() == doses


def test_additional_doses_hold_a_dose_and_the_cells_labels(read):
    text = "id,time,amt,addl,ii,gfp,strain,wt,dose response\n1,0,5,2,4,,wt,70,\n"
    text += "".join(f"1,{t},0,0,0,{t},wt,70,{t}\n" for t in (1, 5, 9))
    data = read(text.replace("4,,wt,70,", "4,,wt,70,3"), value="gfp")
    assert np.isfinite(data.numbers("gfp")).sum() == 3
    data = read(text)
    added = data.frame[data.frame["time"].isin([4, 8])]
    assert added[["amt", "strain", "wt"]].to_numpy().tolist() == [[5, "wt", 70]] * 2
    assert added[["gfp", "dose response"]].isna().all(axis=None)
    assert data.missing("gfp") <= 1


def test_a_single_measurement_is_not_taken_for_a_label(read):
    data = read("id,time,amt,addl,ii,gfp\n1,0,5,2,4,\n1,1,0,0,0,7\n")
    assert np.isfinite(data.numbers("gfp")).sum() == 1
