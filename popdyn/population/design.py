"""The design matrix X, which gives each cell its medians: those of cell i are X_i β.

A parameter has one column of X, or with `by=` a one-hot column for each level. So X is stored as
the positions of its ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from popdyn.arrays import Floats, Integers
from popdyn.data import Dataset
from popdyn.data.groups import cell_of_each_row
from popdyn.errors import DataError, ModelError, suggest
from popdyn.messages import call, either
from popdyn.symbolic.parameters import Parameter


@dataclass(frozen=True)
class Design:
    """The first three have an entry for each median."""

    names: tuple[str, ...]  # "k2", "k4[exp2]"
    levels: tuple[str | None, ...]
    owner: Integers  # the column of phi that it is a median of
    index: Integers  # cells by columns of phi: the position of the median

    @classmethod
    def of(
        cls, parameters: tuple[Parameter, ...], data: Dataset, fitted_by_level: frozenset[str]
    ) -> "Design":
        names: list[str] = []
        levels: list[str | None] = []
        owner: list[int] = []
        index = np.zeros((len(data.ids), len(parameters)), dtype=np.int64)
        for column, parameter in enumerate(parameters):
            index[:, column], own = len(names), list[str]()
            if parameter.by:
                own, level_of_cell = levels_of(parameter, data)
                _check_levels(parameter, own, parameter.name in fitted_by_level, data)
                index[:, column] += level_of_cell
            names += [f"{parameter.name}[{level}]" for level in own] or [parameter.name]
            levels += own or [None]
            owner += [column] * (len(own) or 1)
        return cls(tuple(names), tuple(levels), np.array(owner, dtype=np.int64), index)

    def take(self, cells: Integers | slice) -> "Design":
        return replace(self, index=self.index[cells])

    def apply(self, medians: np.ndarray) -> np.ndarray:
        """X β, as cells by columns of phi; `medians` may have leading axes."""
        return medians.take(self.index, axis=-1)

    def total(self, values: Floats | None = None) -> Floats:
        """The sum of X_i' v_i, from a row for each cell. By default, the cells at each median."""
        weights = None if values is None else values.ravel()
        return np.bincount(self.index.ravel(), weights, len(self.names)).astype(float)

    def total_matrix(self, matrices: Floats | None = None) -> Floats:
        """The sum of X_i' M_i X_i. By default, the cells that have each pair of medians."""
        count, weights = len(self.names), None if matrices is None else matrices.ravel()
        pairs = self.index[:, :, None] * count + self.index[:, None, :]
        return np.bincount(pairs.ravel(), weights, count**2).reshape(count, count).astype(float)


def levels_of(parameter: Parameter, data: Dataset) -> tuple[list[str], Integers]:
    """The levels of a `by=` parameter that the data hold, and each cell's level."""
    assert parameter.by is not None
    labels, cell = data.labels(parameter.by), cell_of_each_row(data.starts)
    rows = np.flatnonzero(np.not_equal(labels, None))  # type: ignore[call-overload]
    levels, codes = np.unique(labels[rows].astype(str), return_inverse=True)
    level_of_cell = np.full(len(data.ids), -1)
    level_of_cell[cell[rows]] = codes
    remedy = (
        f"{parameter.name!r} has {either('by=', 'a value for each level of ')}{parameter.by!r}, so "
        "give each cell one level."
    )
    for empty in np.flatnonzero(level_of_cell < 0)[:1]:
        raise DataError(
            f"{data.where(data.starts[empty])}: cell {data.ids[empty]!r} has no "
            f"{parameter.by!r}. {remedy}"
        )
    for row in rows[level_of_cell[cell[rows]] != codes][:1]:
        raise DataError(
            f"{data.where(row)}: {parameter.by!r} changes within cell {data.ids[cell[row]]!r}. "
            f"{remedy} If ids repeat between experiments, make them distinct."
        )
    return levels.tolist(), level_of_cell


def _check_levels(parameter: Parameter, levels: list[str], fitted: bool, data: Dataset) -> None:
    """Refuse a level that would get the parameter's start value where another one is meant."""
    known = dict(parameter.levels)
    new = [level for level in levels if level not in known]
    if fitted and new:
        row = f"{parameter.name}[{new[0]}]"
        raise ModelError(
            f"{data.source}: the fit has no {parameter.name!r} for level {new[0]!r} of "
            f"{parameter.by!r}. {suggest(new[0], known)} Or give that level a value, with "
            f"{call('with_values', row)}."
        )
    unused = sorted(known.keys() - set(levels))
    spellings = {level.casefold() for level in new}
    for level in unused:
        if len(unused) == len(known) or level.casefold() in spellings:
            raise DataError(
                f"{data.source}: {parameter.name!r} has a value for level {level!r} of "
                f"{parameter.by!r}, which no cell has. {suggest(level, levels)}"
            )
