import json

import numpy as np
import pandas as pd
import pytest

from popdyn import DataError
from popdyn.data import Dataset

TEXT = "ID,TIME,AMT,DV,sex\n1,0,5,0,f\n1,1,0,2.5,f\n2,0,0,.,\n"


def test_the_state_is_plain_and_gives_the_dataset_back(read):
    data = read(TEXT)
    plain, arrays = data.to_state()
    assert all(array.dtype != object for array in arrays.values())
    copy = Dataset.from_state(json.loads(json.dumps(plain)), arrays)
    pd.testing.assert_frame_equal(copy.frame, data.frame)
    assert (copy.summary(), copy.where(2)) == (data.summary(), data.where(2))
    assert (copy.column("value"), copy.dose_column, copy.missing("DV")) == ("DV", "AMT", 1)


@pytest.mark.parametrize("junk", [None, 3, [3], [[]], {"a": 1}, {"a": "b"}, True])
def test_damaged_plain_data_are_refused(read, junk):
    plain, arrays = read(TEXT).to_state()
    for key in plain:
        if (key, junk) not in (("dose_column", None),) and key != "levels":
            with pytest.raises(DataError, match="damaged"):
                Dataset.from_state(plain | {key: junk}, arrays)


def test_damaged_arrays_are_refused(read):
    plain, arrays = read(TEXT).to_state()
    damage = [(key, junk) for key, a in arrays.items() for junk in (a[1:], a[None], a.astype(str))]
    damage += [("starts", np.array([0, 3, 3])), ("times", np.array([1.0, 0, 0]))]
    damage += [("file", np.array([0, 0, 1])), ("column2", np.array([0, 0, 5]))]
    for key, junk in damage:
        with pytest.raises(DataError, match="damaged"):
            Dataset.from_state(plain, arrays | {key: junk})
