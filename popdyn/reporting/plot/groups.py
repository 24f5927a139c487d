"""A column of the data as one value a cell, and as groups to colour by."""

import numpy as np
import pandas as pd

from popdyn.data import Dataset
from popdyn.data.labels import natural_key
from popdyn.errors import DataError
from popdyn.reporting.plot.style import COLOURS


def cell_of_rows(data: Dataset) -> np.ndarray:
    return np.repeat(np.arange(len(data.ids)), np.diff(data.starts))


def by_cell(data: Dataset, name: str) -> pd.Series:
    """Each cell's first value of a column."""
    return data.frame[data.column(name)].groupby(cell_of_rows(data)).first()


def is_constant_in_cells(data: Dataset, header: str) -> bool:
    present = ~pd.isna(data.columns[header])
    entries, cell = data.columns[header][present], cell_of_rows(data)[present]
    return not (entries[1:] != entries[:-1])[cell[1:] == cell[:-1]].any()


def levels(values: pd.Series) -> dict[str, np.ndarray]:
    """A mask for each value, in natural order."""
    found = values.dropna().unique()
    if pd.api.types.is_numeric_dtype(values):
        return {f"{level:.10g}": (values == level).to_numpy() for level in np.sort(found)}
    return {level: (values == level).to_numpy() for level in sorted(found, key=natural_key)}


def groups(data: Dataset, name: str | None) -> dict[str, np.ndarray]:
    """A mask of cells for each level of a column; for a column of many numbers, each quartile."""
    if name is None:
        return {"": np.ones(len(data.ids), dtype=bool)}
    values = by_cell(data, name)
    missing = {"missing": values.isna().to_numpy()} if values.isna().any() else {}
    if values.nunique() + len(missing) <= len(COLOURS):
        return levels(values) | missing
    if not pd.api.types.is_numeric_dtype(values):
        raise DataError(
            f"{data.source}: {name!r} has {values.nunique():,} levels, and only {len(COLOURS)} "
            "colours can be told apart. Colour by another column, or select fewer cells."
        )
    parts = values.groupby(pd.qcut(values, 4, labels=False, duplicates="drop").fillna(0))
    return {
        f"{part.min():.4g} to {part.max():.4g}": values.between(part.min(), part.max()).to_numpy()
        for _, part in parts
    } | missing
