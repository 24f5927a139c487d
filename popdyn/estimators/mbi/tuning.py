"""Better coordinates and a better step, from a stretch of draws."""

import numpy as np

from popdyn.arrays import Floats
from popdyn.estimators.mbi.chains import Stretch
from popdyn.estimators.mbi.warps import best_warps
from popdyn.inference.sampling.nuts import STEP
from popdyn.population.hierarchy import Hierarchy
from popdyn.population.positions import scores_at, unwarped, values_at, with_sites
from popdyn.residuals import Order, Residuals

_SITE_DRAWS = 32
_TRUST = 5.0  # in the old coordinates, as a number of draws


def tuned_step(stretch: Stretch) -> float:
    steps = stretch.statistics[..., STEP]
    return float(np.exp(np.log(steps[:, steps.shape[1] // 3 :]).mean()))


def retuned(
    residuals: Residuals, h: Hierarchy, stretch: Stretch
) -> tuple[Hierarchy, Floats, float]:
    """New coordinates, the chains' last draws in them, and the most that a scale has changed."""
    size, skipped = len(h.centre), stretch.positions.shape[1] // 5
    positions = stretch.positions[:, skipped:].reshape(-1, stretch.positions.shape[2])
    gradients = stretch.gradients[:, skipped:, :size].reshape(-1, size)
    scores = scores_at(h, positions)
    _, old_slope, by_warp = unwarped(scores, h.warps)
    gradients = (np.linalg.solve(h.root.T, gradients.T).T - by_warp) / old_slope
    warps = best_warps(scores, gradients, len(h.free) + len(h.powers))
    raw, slope, by_warp = unwarped(scores, warps)

    old = np.median(old_slope / slope, axis=0)[:, None] * h.root
    covariance = _balanced(np.linalg.solve(old, raw.T).T, (gradients * slope + by_warp) @ old)
    stretches, axes = np.linalg.eigh(covariance)
    root = old @ (axes * np.sqrt(stretches)) @ axes.T
    new = h._replace(centre=raw.mean(axis=0), root=root, warps=warps)

    last = stretch.positions[:, -1].copy()
    ends = raw.reshape(len(last), -1, size)[:, -1]
    last[:, :size] = np.linalg.solve(root, (ends - new.centre).T).T
    if h.pulls.size:
        chosen = positions[np.linspace(0, len(positions) - 1, _SITE_DRAWS).astype(int)]
        new = with_sites(new, *_mean_sites(residuals, values_at(h, chosen)[1]))
    return new, last, float(np.exp(0.5 * np.abs(np.log(stretches)).max()))


def _balanced(positions: Floats, gradients: Floats) -> Floats:
    """The covariance S under which positions and gradients have the same spread: S G S = X.

    For a normal density it is exact from any few draws, as a plain covariance is not.
    """
    spreads = [
        (x - x.mean(axis=0)).T @ (x - x.mean(axis=0)) + _TRUST * np.eye(x.shape[1])
        for x in (positions, gradients)
    ]
    half, inverse = _power(spreads[1], 0.5), _power(spreads[1], -0.5)
    return inverse @ _power(half @ spreads[0] @ half, 0.5) @ inverse


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent) @ vectors.T


def _mean_sites(residuals: Residuals, draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Each unit's phi, slopes and information, averaged over its posterior."""
    units, slopes = np.arange(draws.shape[1]), np.zeros(draws.shape[1:])
    information = np.zeros((*slopes.shape, draws.shape[2]))
    for phi in draws:
        seen = residuals.evaluate(phi, units, Order.FIRST)
        slopes, information = slopes + seen.gradient, information + seen.information
    return draws.mean(axis=0), slopes / len(draws), information / len(draws)
