"""Rows of one cell at one time: replicates, or different cells under one id?"""

import numpy as np
import pandas as pd

from popdyn.data.dataset import Dataset
from popdyn.data.description import counted
from popdyn.data.headers import bare
from popdyn.errors import DataError

# Trackers number cells from 1 again in each of these.
_PLACES = {"well", "position", "pos", "site", "field", "fov", "series", "dish", "plate", "movie"}
_PLACES |= {"file", "experiment", "condition", "treatment", "strain", "group", "genotype"}
_PLACES |= {"replicate", "rep", "batch", "run", "day", "sample"}


def check_replicates(data: Dataset, ids_were_named: bool) -> list[str]:
    """A note if there are replicates. An error if a column shows that they are not."""
    tied = data.times[1:] == data.times[:-1]
    tied[data.starts[1:-1] - 1] = False
    if not tied.any():
        return []
    rows = np.flatnonzero(tied)
    for header, column in data.columns.items():
        place = bare(header).removeprefix("metadata ") in _PLACES
        if not ids_were_named and (place or bare(header) == "channel"):
            codes = pd.factorize(column)[0]
            if (differ := codes[rows] != codes[rows + 1]).any():
                i, name = int(rows[differ.argmax()]) + 1, data.label("id")
                remedy = f"If they are different cells, pass id=[{header!r}, {name!r}]"
                if not place:
                    remedy = f"To have a column for each, rename {header!r} to 'dvid'"
                raise DataError(
                    f"{data.where(i)} has the same id and time as an earlier row, but another "
                    f"{header!r}. {remedy}; if they are replicates of one cell, id={name!r}."
                )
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
