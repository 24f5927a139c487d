"""Template cells and sampling times, merged into the rows that a Simulator works through."""

from dataclasses import replace

import numpy as np
import pandas as pd

from popdyn.analysis.templates import input_columns
from popdyn.arrays import Floats, Integers, Mask
from popdyn.codegen.functions import rounding
from popdyn.data import Dataset
from popdyn.data.groups import cell_of_each_row
from popdyn.residuals.observations import Observations, noise_covariates
from popdyn.symbolic.model import Model


def as_observed(model: Model, templates: Dataset) -> tuple[Dataset, Mask]:
    """The templates' inputs, sampled wherever they have a value of an observed column."""
    values = [templates.numbers(each.column) for each in model.observations]
    rows = np.arange(len(templates.times))
    columns = _inputs(model, templates)
    return _rows(templates, rows, templates.times, columns), ~np.isnan(np.column_stack(values))


def at_observations(model: Model, data: Dataset, seen: Observations) -> tuple[Dataset, Mask]:
    """The data's inputs, with a row of its own for each of `seen`, so that their order is kept."""
    n_rows = len(data.times)
    rows = np.append(np.arange(n_rows), np.sort(seen.row))
    order = np.argsort(rows, kind="stable")
    rows, added = rows[order], order >= n_rows
    columns, of_noise = {}, {covariate.column for covariate in noise_covariates(model)}
    for name, column in _inputs(model, data).items():
        empty = None if column.dtype == object else np.nan
        columns[name] = column[rows]
        columns[name][added] = column[seen.row] if name in of_noise else empty
    wanted = np.zeros((len(rows), len(model.observations)), dtype=bool)
    wanted[np.flatnonzero(added), seen.output] = True
    return _rows(data, rows, data.times[rows], columns), wanted


def at_times(model: Model, templates: Dataset, times: Floats) -> tuple[Dataset, Mask]:
    """The templates' inputs, sampled at `times`: one list for all, or a row for each template.

    A sample comes after a dose, or a change, at the same time. Of the templates' own rows, only
    those that give a dose or change an input are kept.
    """
    n_rows, n_cells = len(templates.times), len(templates.ids)
    times = np.broadcast_to(times, (n_cells, times.shape[-1]))
    rows = np.append(np.arange(n_rows), np.repeat(templates.starts[:-1], times.shape[1]))
    cell, time = cell_of_each_row(templates.starts)[rows], _tied(np.append(templates.times, times))
    order = np.lexsort([time, cell])
    rows, cell, time, sampled = rows[order], cell[order], time[order], order >= n_rows

    kinds, columns = input_columns(model), {}
    linear = {covariate.column for covariate in model.covariates if covariate.linear}
    dosed, changed = np.zeros((2, len(rows)), dtype=bool)
    first = np.diff(cell, prepend=-1) > 0
    like_next = np.append(~first[1:] & (np.diff(time) == 0), False)
    for name, column in _inputs(model, templates).items():
        known = ~sampled & pd.notna(column[rows])
        if kinds[name] == "dose":
            columns[name] = np.where(known, column[rows], np.nan)
            dosed |= np.nan_to_num(columns[name]) != 0
            continue
        columns[name] = filled = _filled(column[rows], known, cell, time, name in linear)
        steps = ~first & np.append(False, filled[1:] != filled[:-1])
        varies = np.bincount(cell, steps)[cell] > 0
        changed |= varies & known if name in linear else steps | (varies & first)
        like_next &= ~np.roll(steps, -1)
    # A sample at the same time carries a change by itself.
    keep = sampled | dosed | (changed & ~(like_next & np.roll(sampled | dosed, -1)))
    design = _rows(templates, rows[keep], time[keep], {k: v[keep] for k, v in columns.items()})
    return design, np.repeat(sampled[keep, None], len(model.observations), axis=1)


def _tied(times: Floats) -> Floats:
    """Times that differ only by rounding, as 3 * 0.3 and 0.9, made the last of them in the list."""
    distinct, which = np.unique(times, return_inverse=True)
    apart = np.diff(distinct) > rounding(np.abs(distinct[1:]), distinct[1:] - distinct[0], 0)
    tie = np.append(0, np.cumsum(apart))[which]
    last = np.zeros(len(distinct), dtype=np.int64)
    np.maximum.at(last, tie, np.arange(len(times)))
    return times[last[tie]]


def _inputs(model: Model, templates: Dataset) -> dict[str, np.ndarray]:
    return {
        name: templates.labels(name) if kind == "label" else templates.numbers(name)
        for name, kind in input_columns(model).items()
    }


def _filled(values: np.ndarray, known: Mask, cell: Integers, time: Floats, linear: bool) -> Floats:
    """A value on every row, as the model reads it: held from the last known row, or joined."""
    position = pd.Series(np.where(known, np.arange(len(known)), np.nan)).groupby(cell)
    before, after = position.ffill(), position.bfill()
    own = pd.Series(np.arange(len(known)))
    before, after = (
        a.fillna(b).fillna(own).to_numpy(np.int64) for a, b in [(before, after), (after, before)]
    )
    if not linear:
        return values[before]
    gap = time[after] - time[before]
    share = np.divide(time - time[before], gap, out=np.zeros(len(gap)), where=gap > 0)
    return values[before] + share * (values[after] - values[before])


def _rows(
    templates: Dataset, rows: Integers, times: Floats, columns: dict[str, np.ndarray]
) -> Dataset:
    doses = [
        name
        for name in columns
        if templates.dose_column is not None and templates.column(name) == templates.dose_column
    ]
    return replace(
        templates,
        starts=np.searchsorted(
            cell_of_each_row(templates.starts)[rows], np.arange(len(templates.starts))
        ),
        times=times,
        columns=columns,
        places=templates.places.take(rows),
        titles={},
        aliases={},
        dose_column=doses[0] if doses else None,
        due={},
    )
