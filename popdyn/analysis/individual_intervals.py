"""How well each cell's own data, and the population, determine its parameters."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from popdyn.analysis.arguments import check_fit, fraction
from popdyn.analysis.fitted import Fitted
from popdyn.errors import ModelError
from popdyn.residuals import Order
from popdyn.residuals.observations import Floats
from popdyn.residuals.population import Population
from popdyn.results.fit import Fit

_NUDGE = 1e-6
_RIDGE = 1e-10


def individual_intervals(fit: Fit, level: float = 0.95) -> pd.DataFrame:
    """Intervals on each cell's varying parameters and derived quantities.

    They come from a normal approximation, on each parameter's own scale, about the cell's estimate.
    From FOCE they hold the population at its estimates; from STS they use the cell's data alone.

    Returns:
        `id`, `parameter`, `estimate`, and the interval from `lower` to `upper`.
    """
    check_fit(fit, "individual_intervals")
    reach = ndtri(0.5 + fraction(level, "level", 0.95) / 2)
    if not fit.model.varying:
        raise ModelError(
            f"No parameter of model {fit.model.name!r} varies between cells. See fit.estimates "
            "for the shared ones, or give one a spread with with_spread."
        )
    population, phi = Population.of(fit.model, fit.data), fit.arrays["phi"]
    covariances = fit.arrays["conditional"] if "conditional" in fit.arrays else _covariances(fit)
    size = covariances.shape[1]
    nudges = _NUDGE * np.diag(population.typical_change)[:size]
    above, below = (population.natural(phi[:, None] + side * nudges) for side in (1, -1))
    names = [*fit.model.varying, *(each.name for each in fit.model.derived_quantities)]
    found = np.empty((len(phi), len(names), 3))
    for k, name in enumerate(names):
        # The ends lie where the quantity changes fastest, which is exact for products of powers.
        slope = (above[name] - below[name]) / nudges.diagonal()
        along = np.einsum("cab,cb->ca", covariances, slope)
        length = np.sqrt(np.abs(np.einsum("ca,ca->c", along, slope)))[:, None]
        step = np.zeros(phi.shape)
        step[:, :size] = reach * along / np.where(length > 0, length, 1)
        found[:, k] = population.natural(phi[:, None] + [[0], [-1], [1]] * step[:, None])[name]
    found[fit.individuals[names].isna().to_numpy()] = np.nan
    table = pd.DataFrame(found.reshape(-1, 3), columns=["estimate", "lower", "upper"])
    table.insert(0, "parameter", np.tile(np.array(names, dtype=object), len(phi)))
    table.insert(0, "id", fit.data.ids.repeat(len(names)))
    return table


def _covariances(fit: Fit) -> Floats:
    """Of the leading columns of each cell's phi, from its expected information."""
    fitted = Fitted(fit)
    found = fitted.residuals.evaluate(fitted.phi, np.arange(len(fitted.phi)), Order.FIRST)
    solved = (found.status == 0)[:, None, None]
    information, u = np.where(solved, found.information, 0), fitted.factor
    if fit.method == "STS":  # each cell estimated the shared parameters too, with no population
        free = np.array([p.varying or not p.fixed for p in fitted.population.parameters])
        u, prior = np.diag(fitted.population.typical_change * free), _RIDGE
    else:
        information, prior = information[:, : len(u), : len(u)], 1.0
    values, vectors = np.linalg.eigh(u.T @ information @ u)
    root = u @ vectors / np.sqrt(np.maximum(values, 0) + prior)[:, None]
    return np.where(solved, root @ root.transpose(0, 2, 1), np.nan)
