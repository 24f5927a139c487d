"""The observations that a model makes of a Dataset, cell by cell."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from popdyn.data import Dataset
from popdyn.errors import DataError
from popdyn.symbolic.model import Model

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Observations:
    """Ordered by cell, then time. Those of cell i are `starts[i]` up to `starts[i + 1]`."""

    starts: Integers
    cell: Integers
    row: Integers  # in Dataset.frame
    output: Integers  # in Model.observations
    time: Floats
    value: Floats  # as the data hold it, whatever the noise's scale

    def __len__(self) -> int:
        return len(self.row)

    @property
    def counts(self) -> Integers:
        return np.diff(self.starts)

    def of_cells(self, cells: Integers) -> tuple[Integers, Integers]:
        """The positions of these cells' observations, end to end, and where each cell's begin."""
        counts = self.counts[cells]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return np.repeat(self.starts[cells] - offsets[:-1], counts) + np.arange(
            offsets[-1]
        ), offsets


def cell_of_rows(data: Dataset) -> Integers:
    return np.repeat(np.arange(len(data.ids)), np.diff(data.starts))


def observations_at(data: Dataset, wanted: NDArray[np.bool_], values: Floats) -> Observations:
    """The entries of `values` (rows by outputs) that `wanted` marks."""
    row, output = np.nonzero(wanted)
    row, output = np.ascontiguousarray(row), np.ascontiguousarray(output)
    starts = np.searchsorted(row, data.starts)
    return Observations(
        starts, cell_of_rows(data)[row], row, output, data.times[row], values[row, output]
    )


def read_observations(model: Model, data: Dataset) -> Observations:
    """Every value that is not missing in the columns that the model observes."""
    values = np.column_stack([data.numbers(each.column) for each in model.observations])
    found = observations_at(data, ~np.isnan(values), values)
    for output, each in enumerate(model.observations):
        if not (found.output == output).any():
            raise DataError(
                f"{data.source}: column {each.column!r} has no values. "
                "Check that it is the column that you measured."
            )
    for early in np.flatnonzero(found.time < model.start)[:1]:
        raise DataError(
            f"{data.where(found.row[early])}: time {found.time[early]:g} is before the start of "
            f"model {model.name!r}, {model.start:g}. Give Model(..., start={found.time.min():g}), "
            "or shift the times."
        )
    return found
