"""A Dataset as the rows that the solver works through: covariates, doses and observations."""

import numpy as np

from popdyn.data import Dataset
from popdyn.errors import DataError
from popdyn.kernels.layout import COVARIATE_ROW, DOSE_ROW, OBSERVE_ROW
from popdyn.kernels.schedule import Schedule
from popdyn.residuals.covariates import known_values
from popdyn.residuals.observations import (
    Floats,
    Integers,
    Observations,
    cell_of_rows,
    order_matters,
)
from popdyn.residuals.population import cell_parameters
from popdyn.symbolic.model import Model
from popdyn.symbolic.parts import Covariate

# The width over which a corner at an estimated switch is rounded, in sampling intervals.
_ROUNDING = 1e-4

_Entries = tuple[Integers, int, Integers | int, Floats]  # rows of the data, kind, index, values


def build_schedule(model: Model, data: Dataset, observations: Observations | None) -> Schedule:
    """On one row of the data, covariates change, then doses are given, then it is observed."""
    cell = cell_of_rows(data)
    in_phi = {parameter.name for parameter in cell_parameters(model)}
    constants = [np.full(len(data.ids), p.value) for p in model.parameters if p.name not in in_phi]
    entries: list[_Entries] = []
    for covariate in model.covariates:
        for first, rows, values in _changes(covariate, data, cell, order_matters(model, data)):
            entries.append((rows, COVARIATE_ROW, len(constants), values))
            constants.append(first)
    entries += _doses(model, data)
    gaps = np.zeros(0)
    if observations is not None:
        places = np.sort(observations.row)  # replicates may have changed places
        entries.append((places, OBSERVE_ROW, observations.output, observations.value))
        gaps = np.diff(observations.time)[np.diff(observations.cell) == 0]

    row = np.concatenate([np.zeros(0, dtype=np.int64), *(each[0] for each in entries)])
    what, when = np.empty((len(row), 2), dtype=np.int64), np.empty((len(row), 2))
    end = 0
    for rows, kind, index, values in entries:
        part = slice(end, end := end + len(rows))
        what[part, 0], what[part, 1], when[part, 1] = kind, index, values
    when[:, 0] = data.times[row]
    if np.any(row[1:] < row[:-1]):
        order = np.argsort(row, kind="stable")
        row, what, when = row[order], what[order], when[order]

    span = float(data.times.max() - model.start) if data.times.max() > model.start else 1.0
    interval = float(np.median(gaps[gaps > 0])) if np.any(gaps > 0) else span
    table = np.empty((len(data.ids), len(constants)))
    for column, values in enumerate(constants):
        table[:, column] = values
    starts = np.searchsorted(row, data.starts)
    return Schedule(starts, what, when, table, model.start, span, _ROUNDING * interval)


def _changes(
    covariate: Covariate, data: Dataset, cell: Integers, ordered: bool
) -> list[tuple[Floats, Integers, Floats]]:
    """For each constant that the covariate takes: its first values, and its later rows and values.

    A cell's first value also holds before its row, and its last one after.
    """
    rows, values = known_values(covariate, data)
    times, first = data.times[rows], np.diff(cell[rows], prepend=-1) > 0
    change = np.where(first, 0, np.diff(values, prepend=0))
    gap = np.diff(times, prepend=0)
    if not ordered:
        for at in np.flatnonzero((change != 0) & (gap == 0))[:1]:
            raise DataError(
                f"{data.where(rows[at])}: cell {data.ids[cell[rows[at]]]!r} has two values of "
                f"{covariate.column!r} at time {times[at]:g}. Give it one; if ids repeat between "
                "experiments, make them distinct."
            )
        # A value holds for every row at its time, whichever of them gives it.
        moments = np.flatnonzero(np.diff(data.times, prepend=np.nan) != 0)
        moments = np.union1d(moments, data.starts[:-1]) if change.any() else rows
        rows = moments[np.searchsorted(moments, rows, side="right") - 1]
    if not covariate.linear:
        return [(values[first], rows[change != 0], values[change != 0])]
    slope = np.append(np.divide(change, gap, out=np.zeros(len(gap)), where=gap > 0)[1:], 0)
    bends = (change != 0) | (slope != 0)
    level = np.zeros(len(data.ids))
    return [
        (values[first], rows[bends], values[bends]),
        (level, rows[bends], times[bends]),
        (level, rows[bends], slope[bends]),
    ]


def _doses(model: Model, data: Dataset) -> list[_Entries]:
    entries: list[_Entries] = []
    if data.dose_column is not None:
        _refuse_unused_doses(model, data, data.dose_column)
    for number, dose in enumerate(model.doses):
        amounts = data.numbers(dose.column)
        rows = np.flatnonzero(np.nan_to_num(amounts))
        for row in rows[data.times[rows] < model.start][:1]:
            raise DataError(
                f"{data.where(row)}: the dose at time {data.times[row]:g} is before the start of "
                f"model {model.name!r}, {model.start:g}. Give Model(..., start=) an earlier time."
            )
        entries.append((rows, DOSE_ROW, number, amounts[rows]))
    return entries


def _refuse_unused_doses(model: Model, data: Dataset, column: str) -> None:
    used = [each.column for each in (*model.doses, *model.covariates)]  # type: ignore[attr-defined]
    if not model.doses and column not in map(data.column, used):
        for row in np.flatnonzero(np.nan_to_num(data.numbers(column)))[:1]:
            raise DataError(
                f"{data.where(row)}: the data hold a dose, and model {model.name!r} takes none. "
                f"Add m.dose(state, {column!r}), or drop the dose rows and that column."
            )
