"""Each cell fitted alone, by maximum likelihood."""

from typing import NamedTuple

import numpy as np

from popdyn.estimators.pooled import pooled_medians
from popdyn.estimators.search import (
    Search,
    decrements,
    heights,
    longest_steps,
    replace_rows,
    spread_points,
)
from popdyn.residuals import Order, Residuals
from popdyn.residuals.observations import Floats, Integers
from popdyn.runtime.progress import Progress
from popdyn.runtime.threads import groups, map_threads

RUNAWAY_FOLD = 1000
# The search's prior is this wide, on logs: enough to end a runaway, and to bias nothing else.
_PRIOR_SD = 300.0
_SETTLED = 1e-3


class CellFits(NamedTuple):
    phi: Floats
    runaway: np.ndarray  # an estimate was held at RUNAWAY_FOLD from the pooled one
    settled: np.ndarray


def fit_each_cell(residuals: Residuals, cells: Integers, bar: Progress) -> CellFits:
    """Every varying parameter of `residuals` is free in each cell, from a pooled start and others."""
    population, size = residuals.population, residuals.population.n_varying
    bases = population.phi(pooled_medians(residuals))
    logarithmic = np.array([p.scale != "linear" for p in population.parameters[:size]], dtype=bool)
    prior_sd = _PRIOR_SD * np.where(logarithmic, 1, 1e4 * population.typical_change[:size])
    search = Search(residuals.evaluate, np.diag(prior_sd), longest_steps(residuals))
    ring = np.sqrt(size) * spread_points(size, 2 * size) * logarithmic / prior_sd

    def work(part: slice) -> tuple[Floats, Floats]:
        units = cells[part]
        base, z = bases[units], np.zeros((len(units), size))
        rows = search.run(base, z, units, Order.VARYING, 1e-4)
        given = (population.phi()[units] - base)[None, :, :size] / prior_sd
        starts = [given, np.broadcast_to(ring[:, None], (len(ring), *z.shape))]
        starts += search.scans(residuals, rows)
        other, height = search.best_restart(rows, units, np.concatenate(starts), Order.VARYING)
        z = np.where((height < heights(rows) - 0.05)[:, None], other, rows.z)
        rows = search.run(base, z, units, Order.VARYING, 1e-8)
        if len(slow := np.flatnonzero(decrements(rows) > 1e-6)):  # in a corner, or a curved valley
            exact = search.run(
                base[slow], z[slow], units[slow], Order.SECOND, 1e-8, most_iterations=200
            )
            replace_rows(rows[:4], slow, exact[:4])
        bar.advance(len(units))
        return rows.z * prior_sd, decrements(rows)

    found = map_threads(work, groups(len(cells), 256))
    offsets, left = (np.concatenate(parts) for parts in zip(*found, strict=True))
    limit = np.where(logarithmic, np.log(RUNAWAY_FOLD), np.inf)
    phi = bases[cells]
    phi[:, :size] += offsets.clip(-limit, limit)
    return CellFits(phi, (np.abs(offsets) > limit).any(axis=1), left < _SETTLED)
