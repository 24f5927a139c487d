"""Each cell fitted alone, by maximum likelihood.

One cell often leaves a direction almost undetermined, and Newton's method would spend all its steps
there. So each round searches under a prior centred where the last one ended (the proximal point
method). The prior widens from round to round, and moves no maximum.
"""

from typing import NamedTuple

import numpy as np

from popdyn.estimators.pooled import evenly_spaced, pooled_medians
from popdyn.estimators.search import ROUGH_TOLERANCE, Search, heights, longest_steps, spread_points
from popdyn.estimators.tables import NO_INFORMATION
from popdyn.residuals import Order, Residuals
from popdyn.residuals.observations import Floats, Integers
from popdyn.residuals.seam import TOLERANCE
from popdyn.runtime.progress import Progress
from popdyn.runtime.threads import groups, map_threads

RUNAWAY_FOLD = 1000
_FIRST_SD = 2.0  # on logs, while modes are compared
# Cheap rounds first, in which most runaways show; the exact Hessian then finds corners too.
_ROUGH_ROUNDS = [(sd, Order.VARYING, 1e-4, ROUGH_TOLERANCE) for sd in (4, 8, 16, 32, 32)]
_EXACT_ROUNDS = [(sd, Order.SECOND, 1e-8, TOLERANCE) for sd in (8, 32, 32, 32, 32)]
_AT_REST = 1e-4  # a round that gains less deviance than this is a cell's last
_SETTLED = 0.05
_MOST_JUDGED = 256
_UNFELT = 1e-8  # the information on a typical change


class CellFits(NamedTuple):
    phi: Floats
    runaway: np.ndarray  # an estimate was held at RUNAWAY_FOLD from the pooled one
    settled: np.ndarray


def fit_each_cell(residuals: Residuals, cells: Integers, bar: Progress) -> CellFits:
    """Every varying parameter of `residuals` is free in each cell."""
    population, size = residuals.population, residuals.population.n_varying
    pooled = population.phi(pooled_medians(residuals))
    logarithmic = np.array([p.scale != "linear" for p in population.parameters[:size]], dtype=bool)
    unit = np.where(logarithmic, 1, 1e4 * population.typical_change[:size])
    limit = np.full(pooled.shape[1], np.inf)
    limit[:size][logarithmic] = np.log(RUNAWAY_FOLD)
    longest = longest_steps(residuals)
    # One term of the noise may vanish while another, or a species' own noise, remains.
    noise = population.noise_terms
    one_of_several = noise & (noise.sum() + len(residuals.model.molecules) > 1)

    def work(part: slice) -> CellFits:
        units = cells[part]
        search = Search(residuals.evaluate, np.diag(_FIRST_SD * unit), longest)
        phi, deviance = _best_modes(residuals, search, pooled[units], units, logarithmic)
        runaway, gain = np.zeros(len(units), dtype=bool), np.full(len(units), np.inf)
        for rounds in (_ROUGH_ROUNDS, _EXACT_ROUNDS):
            gain[:] = np.inf
            for sd, order, precision, tolerance in rounds:
                if not len(going := np.flatnonzero((gain > _AT_REST) & ~runaway)):
                    break
                search = Search(residuals.evaluate, np.diag(sd * unit), longest)
                z = np.zeros((len(going), size))
                rows = search.run(phi[going], z, units[going], order, precision, tolerance, 20)
                reached = heights(rows) - np.sum(z * z, axis=1)
                with np.errstate(invalid="ignore"):  # a cell that cannot be solved gains NaN
                    gain[going] = np.abs(deviance[going] - reached)
                phi[going], deviance[going] = search.phi(rows.base, z), reached
                beyond = np.abs(phi - pooled[units]) > limit
                runaway = (beyond & ~(one_of_several & (phi < pooled[units]))).any(axis=1)
        bar.advance(len(units))
        held = phi.clip(pooled[units] - limit, pooled[units] + limit)
        return CellFits(held, runaway, gain < _SETTLED)

    found = map_threads(work, groups(len(cells), 256))
    return CellFits(*map(np.concatenate, zip(*found, strict=True)))


def undetermined_alone(residuals: Residuals, phi: Floats, cells: Integers) -> np.ndarray:
    """The columns of phi that, in most cells, have no effect or one that others can make up for."""
    population, size = residuals.population, residuals.population.n_varying
    cells = evenly_spaced(cells, _MOST_JUDGED)
    seen = residuals.evaluate(phi[cells], cells, Order.VARYING)
    information = seen.information[seen.status == 0]
    own = np.diagonal(information, axis1=1, axis2=2)
    felt = own * population.typical_change[:size] ** 2 > _UNFELT
    scale = felt / np.sqrt(np.where(felt, own, 1))
    values, vectors = np.linalg.eigh(information * scale[:, :, None] * scale[:, None, :])
    free = np.einsum("cpk,ck->cp", vectors**2, values < NO_INFORMATION) > 1e-4
    found = np.zeros(phi.shape[1], dtype=bool)
    found[:size] = free.sum(axis=0) > len(free) / 2
    return found & ~population.noise_terms  # which may vanish


def _best_modes(
    residuals: Residuals, search: Search, base: Floats, units: Integers, logarithmic: np.ndarray
) -> tuple[Floats, Floats]:
    """phi and deviance, from the pooled fit, the model's own values, and points around them."""
    size, width = len(logarithmic), search.factor.diagonal()
    z = np.zeros((len(units), size))
    rows = search.run(base, z, units, Order.VARYING, 3e-3, ROUGH_TOLERANCE, 40)
    ring = np.sqrt(size) * spread_points(size, 2 * size) * logarithmic / width
    given = (residuals.population.phi()[units] - base)[None, :, :size] / width
    starts = [given, np.broadcast_to(ring[:, None], (len(ring), *z.shape))]
    starts += search.scans(residuals, rows)
    other, height = search.best_restart(rows, units, np.concatenate(starts), Order.VARYING)
    better = height < heights(rows) - 0.05
    z = np.where(better[:, None], other, z)
    return search.phi(base, z), np.where(better, height, heights(rows)) - np.sum(z * z, axis=1)
