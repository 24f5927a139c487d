"""Observations as the units that the kernels read: single traces, or repeats of one pooled."""

import numpy as np

from popdyn.data import Dataset
from popdyn.errors import DataError
from popdyn.population import cell_parameters
from popdyn.residuals.birth_death.kernels.traces import COPIES, COUNT, FIRST, SCATTER, Design
from popdyn.residuals.covariates import known_values
from popdyn.residuals.observations import Floats, Integers, Observations, cell_of_rows
from popdyn.symbolic.model import Model

# A scatter matrix with more entries than this, and than four times its data, is not formed.
_LARGE_SCATTER = 1_000_000


def cell_constants(model: Model, data: Dataset) -> Floats:
    """For each cell, the parameters that are not in phi and then the covariates."""
    in_phi, cell = cell_parameters(model), cell_of_rows(data)
    columns = [np.full(len(data.ids), p.value) for p in model.parameters if p not in in_phi]
    for covariate in model.covariates:
        rows, values = known_values(covariate, data)
        first = np.diff(cell[rows], prepend=-1) > 0
        for row in rows[~first & (np.diff(values, prepend=0) != 0)][:1]:
            raise DataError(
                f"{data.where(row)}: {covariate.column!r} changes within cell "
                f"{data.ids[cell[row]]!r}, and the moments of a birth-death process cover only "
                "constant rates. Give each cell one value, such as its mean."
            )
        columns.append(values[first])
    return np.column_stack(columns) if columns else np.zeros((len(data.ids), 0))


def resolution(values: Floats) -> float:
    """delta: the smallest gap between distinct values, and at least 0.001 of the largest."""
    gaps, largest = np.diff(np.unique(values)), float(np.abs(values).max(initial=0))
    return max(float(gaps.min()) if len(gaps) else 0.0, 0.001 * largest) or 1.0


def unit_table(first: Integers | int, count: Integers) -> Integers:
    table = np.zeros((len(count), 4), dtype=np.int64)
    table[:, FIRST], table[:, COUNT], table[:, COPIES] = first, count, 1
    return table


def single_traces(model: Model, observations: Observations, constants: Floats) -> Design:
    values = np.array(observations.value)
    table = unit_table(observations.starts[:-1], observations.counts)
    # Until the start there are no molecules, so earlier frames show the background and its noise.
    times = np.maximum(observations.time - model.start, 0)
    return Design(table, times, values, constants, resolution(values))


def find_repeats(design: Design, index: Integers, scattered: bool) -> tuple[Integers, Integers]:
    """Each cell's unit and each unit's first cell, where a unit shares its times and parameters."""
    first, count = design.units[:, FIRST], design.units[:, COUNT]
    leader = np.arange(len(count))
    for length in np.unique(count):
        cells = np.flatnonzero(count == length)
        times = design.times[first[cells, None] + np.arange(length)]
        keys = np.column_stack([count[cells], times, index[cells], design.constants[cells]]) + 0.0
        whole_rows = np.ascontiguousarray(keys).view(f"V{8 * keys.shape[1]}").ravel()
        _, leaders, group = np.unique(whole_rows, return_index=True, return_inverse=True)
        allowed = np.maximum(_LARGE_SCATTER, 4 * np.bincount(group)[group] * length)
        fits = (length * length <= allowed) | (not scattered)
        leader[cells] = np.where(fits, cells[leaders[group]], cells)
    cell_of_unit, unit_of_cell = np.unique(leader, return_inverse=True)
    return unit_of_cell, cell_of_unit


def pooled_traces(
    design: Design, unit_of_cell: Integers, cell_of_unit: Integers, summed: bool
) -> Design:
    """Each unit's mean trace, or its sum."""
    count, copies = design.units[cell_of_unit, COUNT], np.bincount(unit_of_cell)
    table = unit_table(np.cumsum(count) - count, count)
    table[:, COPIES] = copies
    shift = table[unit_of_cell, FIRST] - design.units[:, FIRST]
    position = np.arange(len(design.times)) + np.repeat(shift, design.units[:, COUNT])
    times = np.empty(count.sum())
    times[position] = design.times
    values = np.bincount(position, design.values) / (1 if summed else np.repeat(copies, count))
    return Design(table, times, values, design.constants[cell_of_unit], design.floor)


def scatter_matrices(cells: Design, units: Design, unit_of_cell: Integers) -> Floats:
    """Each pooled unit's sum of outer products about its mean. Notes their places in `units`."""
    copies, count = units.units[:, COPIES], units.units[:, COUNT]
    sizes = np.where(copies > 1, count * count, 0)
    units.units[:, SCATTER] = np.cumsum(sizes) - sizes
    members, ends = np.argsort(unit_of_cell, kind="stable"), np.cumsum(copies)
    matrices = [np.zeros(0)]
    for unit in np.flatnonzero(sizes):
        first = cells.units[members[ends[unit] - copies[unit] : ends[unit]], FIRST]
        values = cells.values[first[:, None] + np.arange(count[unit])]
        deviations = values - values.mean(axis=0)
        matrices.append(np.einsum("ij,ik->jk", deviations, deviations).ravel())
    return np.concatenate(matrices)
