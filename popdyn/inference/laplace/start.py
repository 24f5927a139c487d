"""From poor start values to a point where a quasi-Newton method is in range."""

import numpy as np

from popdyn.errors import ModelError
from popdyn.inference.cells.pooled import evenly_spaced, pooled_medians
from popdyn.inference.cells.search import ROUGH_TOLERANCE
from popdyn.inference.laplace.descent import descend, newton_step
from popdyn.inference.laplace.objective import Objective, Point
from popdyn.population import factor_of
from popdyn.residuals import compile_residuals
from popdyn.results.fit import Fit

_EM_STEPS = 3
_ROUGH = 1e-2, ROUGH_TOLERANCE
_LEAST_SPREAD = 0.3  # Too small a spread hides how the cells differ; too large a one does not.
_SAMPLE = 256


def starting_point(objective: Objective, pooled: bool = True) -> Point:
    """The better of the model's values, and a few EM steps from them or from a pooled fit."""
    coordinates, population = objective.coordinates, objective.residuals.population
    if len(objective.units) > 4 * _SAMPLE:
        units = evenly_spaced(objective.units, _SAMPLE)
        sample = Objective(objective.residuals, coordinates, units, objective.bar)
        x = descend(sample, starting_point(sample, pooled), goal=1.0).point.x
        if (point := objective.at(x, None, *_ROUGH)).value < np.inf:
            return point

    size = population.n_varying
    medians = pooled_medians(objective.residuals) if pooled else population.medians
    spread = np.sqrt(population.model.omega_matrix().diagonal())
    for column, parameter in enumerate(population.parameters[:size]):
        if parameter.scale != "linear":
            spread[column] = min(max(spread[column], _LEAST_SPREAD), 1.5)
        elif not spread[column]:
            spread[column] = _LEAST_SPREAD * population.typical_change[column]
    point = objective.at(coordinates.x(medians, np.diag(spread)), None, *_ROUGH)
    for _ in range(_EM_STEPS if size and point.value < np.inf else 0):
        trial = objective.at(_em_step(objective, point), point, *_ROUGH)
        gain = point.value - trial.value
        point = trial if gain > 0 else point
        if gain < 0.2 * len(objective.units):
            break
    given = objective.at(coordinates.held[coordinates.free], None, *_ROUGH)
    return given if given.value < point.value else point


def _em_step(objective: Objective, point: Point) -> np.ndarray:
    """The medians by scoring, and Ω from the modes and their covariances about the new medians."""
    population = objective.residuals.population
    own = objective.coordinates.are_medians
    longest = objective.longest[population.owner][population.estimated]
    change = np.zeros(len(point.medians))
    if own.any():
        hessian = objective.curvature(point)[np.ix_(own, own)]
        change[population.estimated] = newton_step(hessian, point.gradient[own], longest / 2)[0]
    seen = objective.residuals.unit_counts[objective.units] > 0
    eta = (point.eta - objective.design.apply(change)[:, : population.n_varying])[seen]
    omega = eta.T @ eta / len(eta) + point.covariances[seen].mean(axis=0)
    return objective.coordinates.x(point.medians + change, factor_of(omega * population.correlated))


def at_model_values(objective: Objective) -> Point:
    coordinates = objective.coordinates
    point = solved(objective, objective.at(coordinates.held[coordinates.free]))
    for _ in range(5):
        point, changed = objective.restart(point, effort=3)
        if not changed:
            break
    return point


def solved(objective: Objective, point: Point) -> Point:
    """The point, or a ModelError on the first cell that fails there."""
    if point.value == np.inf:
        row = int(np.argmax(~np.isfinite(point.terms)))
        cause = objective.residuals.explain(
            objective.design.apply(point.medians)[row], objective.units[row]
        )
        name = objective.residuals.model.name
        raise ModelError(f"Model {name!r} cannot be evaluated at these values. {cause}")
    return point


def resume(fit: Fit) -> tuple[Objective, Point]:
    """A FOCE fit's objective, with a unit for each cell, and the point where the fit ended."""
    objective = Objective(compile_residuals(fit.model, fit.data, pool=False))
    return objective, objective.at(fit.state.theta[objective.coordinates.free], fit.state.z)
