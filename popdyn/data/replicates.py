"""A note on rows of one cell at one time."""

import numpy as np
import pandas as pd

from popdyn.data.dataset import Dataset
from popdyn.data.description import counted


def check_replicates(data: Dataset) -> list[str]:
    """A note if there are replicates."""
    tied = data.times[1:] == data.times[:-1]
    tied[data.starts[1:-1] - 1] = False
    if not tied.any():
        return []
    rows = np.flatnonzero(tied)
    # A dose, or another output, at the time of an observation is no replicate.
    twice = np.ones(len(rows), dtype=bool)
    for header, column in data.columns.items():
        if len(data.columns) > 1 or header == data.dose_column:
            twice &= pd.isna(column[rows]) == pd.isna(column[rows + 1])
    if not twice.any():
        return []
    return [
        f"{counted(int(twice.sum()), 'row')} with the id and time of another, first at "
        f"{data.where(int(rows[twice.argmax()]) + 1)}, kept as replicates. If they are other "
        "cells, list in id= all the columns that name a cell."
    ]
