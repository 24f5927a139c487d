import pytest

from popdyn import DataError

WELLS = "well,cell,time,value\nA,1,0,5\nB,1,0,6\n"


def test_replicates_are_kept_in_order_and_noted(read, rows):
    data = read("id,time,value\n1,3,7\n1,3,4\n1,0,1\n")
    assert rows(data) == [("1", 0, 1), ("1", 3, 7), ("1", 3, 4)]
    assert "cells.csv, row 3, kept as replicates" in data.notes[-1]


def test_ids_that_start_again_in_each_well_are_not_merged(read):
    with pytest.raises(DataError, match=r"row 3.*id=\['well', 'cell'\]"):
        read(WELLS)
    data = read(WELLS, id=["well", "cell"])
    assert data.ids.tolist() == ["A/1", "B/1"]
    assert data.labels("well").tolist() == ["A", "B"]
    assert read(WELLS, id="cell").ids.tolist() == ["1"]


def test_channels_are_not_replicates(read):
    with pytest.raises(DataError, match="dvid"):
        read("id,time,channel,value\n1,0,gfp,5\n1,0,rfp,6\n")
