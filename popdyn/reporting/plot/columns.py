"""The data's columns as figures use them: observed ones, covariates, and groups to colour by."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from popdyn.analysis.arguments import output_named
from popdyn.data import Dataset
from popdyn.data.groups import cell_of_each_row, changes_in
from popdyn.data.labels import natural_key
from popdyn.errors import DataError
from popdyn.reporting.drawing.style import COLOURS
from popdyn.results.fit import Fit


class Output(NamedTuple):
    column: str  # as the model spells it
    label: str  # as the file spells it
    log: bool

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Its part of a table from `predict`, `curves` or `predictive_check`."""
        return table[table["output"] == self.column]


def outputs(fit: Fit, column: str | None = None) -> list[Output]:
    """The one that is named, or else all."""
    observed = fit.model.observations
    if column is not None:
        observed = (observed[output_named(fit.model, column)],)
    return [Output(x.column, fit.data.label(x.column), x.scale == "log") for x in observed]


def by_cell(data: Dataset, name: str) -> pd.Series:
    """Each cell's first value of a column."""
    return data.frame[data.column(name)].groupby(cell_of_each_row(data.starts)).first()


def is_constant_in_cells(data: Dataset, header: str) -> bool:
    return not changes_in(cell_of_each_row(data.starts), data.columns[header])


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
