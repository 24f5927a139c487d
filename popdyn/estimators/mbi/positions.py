"""A Hierarchy from Python: its first coordinates, and what a position in it stands for."""

import numpy as np

from popdyn.arrays import Floats
from popdyn.estimators.mbi.start import Start
from popdyn.estimators.mbi.warps import bent
from popdyn.population.hierarchy import N_MATRICES, N_ROWS, Hierarchy, locate
from popdyn.population.priors import SCORES, correlation_powers
from popdyn.residuals import Residuals

_FURTHEST_SCORE = 5.0
_NUDGE = 1e-5


def dimension(h: Hierarchy) -> int:
    return len(h.centre) + h.pulls.size


def scratch_for(h: Hierarchy) -> tuple[Floats, Floats]:
    size = len(h.powers)
    return np.zeros((N_ROWS, len(h.centre) + len(h.medians))), np.zeros((N_MATRICES, size, size))


def values_at(h: Hierarchy, positions: Floats) -> tuple[Floats, Floats]:
    """For each position, the medians followed by U, and each unit's phi."""
    shape, flat = positions.shape[:-1], np.ascontiguousarray(positions).reshape(-1, dimension(h))
    whole = np.empty((len(flat), len(h.medians) + len(h.powers) ** 2))
    phi = np.empty((len(flat), *h.index.shape))
    locate(h, flat, whole, phi, *scratch_for(h))
    return whole.reshape(*shape, whole.shape[1]), phi.reshape(*shape, *h.index.shape)


def scores_at(h: Hierarchy, positions: Floats) -> Floats:
    return bent(h.centre + positions[..., : len(h.centre)] @ h.root.T, h.bends)


def with_sites(h: Hierarchy, phi: Floats, slopes: Floats, information: Floats) -> Hierarchy:
    """With the quadratics that have these slopes of the deviance, and this information, at phi."""
    size = len(h.powers)
    information = np.ascontiguousarray(information[:, :size])
    pulls = np.einsum("nvp,np->nv", information, phi) - 0.5 * slopes[:, :size]
    return h._replace(pulls=pulls, information=information)


def laplace_hierarchy(residuals: Residuals, start: Start, tables: Floats) -> Hierarchy:
    """In which the Laplace approximation at the start is a standard normal."""
    population, factor = residuals.population, start.factor
    free = np.flatnonzero(population.estimated)
    pairs = np.ascontiguousarray(np.argwhere(np.tril(population.correlated, -1)))
    values = np.append(start.medians[free], np.log(np.linalg.norm(factor, axis=1)))
    scores = [np.interp(value, table, SCORES) for value, table in zip(values, tables, strict=False)]
    tilts = factor[pairs[:, 0], pairs[:, 1]] / factor.diagonal()[pairs[:, 0]]
    centre = np.append(np.clip(scores, -_FURTHEST_SCORE, _FURTHEST_SCORE), np.arcsinh(tilts))

    index = population.index[residuals.cell_of_unit]
    layout = tables, start.medians, free, pairs, correlation_powers(population), index
    h = Hierarchy(*layout, centre, np.eye(len(centre)), np.zeros((len(centre), 2)), None, None)
    h = with_sites(h, start.phi, start.seen.gradient, start.seen.information)

    whole = values_at(h, _NUDGE * np.eye(len(centre) + 1, dimension(h), -1))[0][:, start.free]
    jacobian = (whole[1:] - whole[0]) / _NUDGE
    # The prior of a correlation is about three times as sharp as a standard normal.
    prior = np.diag(np.where(np.arange(len(centre)) < len(values), 1.0, 3.0))
    sharpness, axes = np.linalg.eigh(jacobian @ start.precision @ jacobian.T + prior)
    return h._replace(root=(axes / np.sqrt(np.maximum(sharpness, 1))) @ axes.T)
