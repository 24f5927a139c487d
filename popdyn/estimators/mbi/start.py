"""FOCE's search, held back by weak priors, for the point around which the chains begin."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from popdyn.arrays import Floats
from popdyn.inference.centring import refuse_collinear
from popdyn.inference.laplace.descent import descend
from popdyn.inference.laplace.objective import Objective, Point
from popdyn.inference.laplace.start import solved, starting_point
from popdyn.population.coordinates import factor_of
from popdyn.population.priors import MEDIAN_SD, SCORES
from popdyn.residuals import Evaluation, Order, Residuals

_GOAL = 0.01
_MOST_ITERATIONS = 60
_MOST_RESTARTS = 3
_LEAST_SPREAD = 0.03  # in sizes of the parameter
_DECORRELATION = 0.02


@dataclass(frozen=True)
class Start:
    medians: Floats
    factor: Floats  # U, which is not singular
    precision: Floats  # that the data give to the free entries of the medians and U
    free: np.ndarray  # which entries those are
    phi: Floats  # each unit's mode
    seen: Evaluation  # there
    sizes: Floats  # of each column of phi: one, or on the linear scale a size in the data's units


class _Anchored(Objective):
    """With a normal prior on each median, so that one which the data do not hold cannot run off.

    The default prior is centred on where this search ends, which must not depend on any unit. So
    the anchor is read off the data where the model can do that, and is otherwise the user's value.
    """

    def __init__(self, residuals: Residuals, given: dict[int, Floats]) -> None:
        super().__init__(residuals)
        population, guesses = residuals.population, residuals.guesses()
        means = guesses[0][population.owner] if guesses else population.medians.copy()
        weights = np.array([(scale != "linear") / MEDIAN_SD**2 for scale in population.scales])
        for k, table in given.items():
            low, means[k], high = np.interp([-1, 0, 1], SCORES, table)
            weights[k] = 4 / (high - low) ** 2
        nothing = np.zeros((population.n_varying,) * 2)
        self._means = self.coordinates.pack(means, nothing)
        self.weights = self.coordinates.pack(weights, nothing)

    def at(self, x: Floats, *arguments: Any, **keywords: Any) -> Point:
        point, pull = super().at(x, *arguments, **keywords), self.weights * (x - self._means)
        value = point.value + float(pull @ (x - self._means))
        return replace(point, value=value, gradient=point.gradient + 2 * pull)

    def curvature(self, point: Point) -> Floats:
        return super().curvature(point) + 2 * np.diag(self.weights)


def find_start(residuals: Residuals, given: dict[int, Floats]) -> Start:
    objective, population = _Anchored(residuals, given), residuals.population
    point, _ = objective.restart(solved(objective, starting_point(objective)))
    for _ in range(_MOST_RESTARTS):
        point = descend(objective, point, goal=_GOAL, most_iterations=_MOST_ITERATIONS).point
        point, changed = objective.restart(point)
        if not changed:
            break

    refuse_collinear(residuals, point.medians, "MBI")

    phi = point.medians[objective.index]
    phi[:, : population.n_varying] += point.eta
    seen = residuals.evaluate(phi, objective.units, Order.FIRST)
    sizes = _sizes(residuals, phi, seen)
    factor = _off_the_boundary(point.factor, sizes[: population.n_varying])
    precision = 0.5 * objective.curvature(point) - np.diag(objective.weights)
    return Start(point.medians, factor, precision, objective.coordinates.free, phi, seen, sizes)


def _sizes(residuals: Residuals, phi: Floats, seen: Evaluation) -> Floats:
    """A linear parameter may be near zero. Its size is then the change that one value can show."""
    population = residuals.population
    information = np.einsum("nii->i", seen.information[seen.status == 0])
    shown = np.sqrt(len(residuals.observations) / np.where(information > 0, information, np.inf))
    sizes = np.maximum(np.sqrt(np.mean(phi**2, axis=0)), shown)
    linear = np.array([p.scale == "linear" for p in population.parameters], dtype=bool)
    return np.where(linear & (sizes > 0), sizes, population.typical_change)


def _off_the_boundary(factor: Floats, sizes: Floats) -> Floats:
    omega = factor @ factor.T
    variances = np.where(omega.diagonal() > (0.1 * _LEAST_SPREAD * sizes) ** 2, 0, sizes**2)
    variances = _LEAST_SPREAD**2 * variances + _DECORRELATION * omega.diagonal()
    return factor_of((1 - _DECORRELATION) * omega + np.diag(variances))
