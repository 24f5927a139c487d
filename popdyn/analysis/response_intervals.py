"""Intervals on the quantiles of the response statistics, from a fit's own uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from popdyn.analysis.arguments import Seed, check_fit, fractions, generator, whole_number
from popdyn.analysis.response import STATISTICS, Responses
from popdyn.analysis.templates import Covariates, assign_templates
from popdyn.errors import ModelError
from popdyn.estimators.foce.coordinates import Coordinates, factor_of
from popdyn.residuals.families import eta_of_normals
from popdyn.residuals.observations import Floats
from popdyn.residuals.population import Population, to_free
from popdyn.results.fit import Fit
from popdyn.runtime.progress import progress
from popdyn.runtime.threads import groups

_CELLS_FOR_THE_ESTIMATE = 100  # for each cell of a draw
_CELLS_AT_ONCE = 50_000
_NUDGE = 2e-3  # along a direction that the data leave free


def response_intervals(
    fit: Fit,
    quantiles: Any = (0.05, 0.5, 0.95),
    *,
    draws: int = 400,
    cells: int = 500,
    covariates: Covariates = None,
    onset: float = 0,
    level: float = 0.5,
    column: str | None = None,
    until: float | None = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Say how well the data determine the quantiles, between cells, of `response_statistics`.

    Populations are drawn from the posterior of an MBI fit, or else from the normal approximation
    of the estimates. Each is given the same random cells, so that few are needed.

    Args:
        fit: A converged fit, from any estimator.
        quantiles: Fractions of the cells.
        draws: How many populations.
        cells: How many cells in each. The estimate itself uses 100 times as many.
        covariates: As in `response_statistics`.
        onset: Likewise.
        level: Likewise.
        column: Likewise.
        until: Likewise.
        seed: The same seed gives the same table.

    Returns:
        `statistic`, `quantile`, `estimate`, and the 95% interval from `lower` to `upper`, which is
        empty for a statistic that depends on parameters that the data do not determine.
    """
    check_fit(fit, "response_intervals")
    shares, rng = fractions(quantiles, "quantiles"), generator(seed)
    draws, cells = (
        whole_number(draws, "draws", 40, 10_000),
        whole_number(cells, "cells", 50, 10_000),
    )
    if not fit.converged or (fit.draws is None and "root" not in fit.arrays):
        raise ModelError(
            f"This {fit.method} fit of {fit.model.name!r} did not converge, so it has no "
            "uncertainty to carry. Follow the advice in fit.warnings, and fit again."
        )
    responses = Responses(fit, covariates, onset, level, column, until)
    fitted, population = Population.of(fit.model, fit.data), responses.population
    coordinates = Coordinates.of(fitted)
    # The fit's own factor of Ω may have other signs, which its errors go with.
    centre = fit.arrays["whole"] if fit.draws is None else coordinates.held
    if fit.draws is None:
        half = rng.standard_normal((-(-draws // 2), fit.arrays["root"].shape[1]))
        drawn = centre + np.vstack([half, -half])[:draws] @ fit.arrays["root"].T
    else:
        drawn = _from_posterior(fit.draws, fitted, draws, rng)
    nudges = _NUDGE * fit.arrays.get("flat", np.zeros((len(centre), 0))).T
    medians, factors = coordinates.split(
        np.vstack([centre, centre + nudges, centre - nudges, drawn])
    )
    # The covariates may pick some of the fit's levels, or a new level of a fixed parameter.
    place = pd.Index(fitted.names).get_indexer(population.names)
    medians = np.where(place >= 0, medians[:, place], population.medians)

    templates = assign_templates(responses.n_templates, cells, rng)
    normals = rng.standard_normal((cells, population.n_varying))
    found = []
    with progress(f"Intervals on the responses of {fit.model.name}", len(medians)) as bar:
        for part in groups(len(medians), _CELLS_AT_ONCE // cells):
            phi = medians[part][:, population.index[templates]]
            phi[..., : population.n_varying] += [
                eta_of_normals(fit.model.population, factor, normals) for factor in factors[part]
            ]
            each = responses.of(np.concatenate(phi), np.tile(templates, len(phi)))
            found.append(_quantiles(each.reshape(len(phi), cells, -1).swapaxes(1, 2), shares))
            bar.advance(len(phi))
        estimate = _quantiles(
            responses.of_new_cells(_CELLS_FOR_THE_ESTIMATE * cells, rng).T, shares
        )
    own, up, down, spread = np.split(np.concatenate(found), 1 + len(nudges) * np.arange(3))
    with np.errstate(all="ignore"):
        # The few cells of the draws share a sampling error, which the estimate's many reveal.
        scale = np.nan_to_num(estimate / own[0], nan=1, posinf=1)
        ends = _quantiles(np.moveaxis(spread, 0, -1), np.array([0.025, 0.975]))
        free = np.abs(up - down).sum(axis=0) / (2 * _NUDGE)
        ends[free > 0.5 * np.abs(own[0])] = np.nan
    ends *= np.where(scale > 0, scale, 1)[..., None]
    return pd.DataFrame(
        {
            "statistic": np.repeat(STATISTICS, len(shares)),
            "quantile": np.tile(shares, len(STATISTICS)),
            "estimate": estimate.ravel(),
            "lower": ends[..., 0].ravel(),
            "upper": ends[..., 1].ravel(),
        }
    )


def _quantiles(values: Floats, shares: Floats) -> Floats:
    """Along the last axis, skipping NaN. They are values themselves, so `inf` does no harm."""
    known = np.sum(~np.isnan(values), axis=-1, keepdims=True)
    return np.take_along_axis(np.sort(values), (known * shares).astype(np.int64), axis=-1)


def _from_posterior(
    draws: dict[str, np.ndarray], population: Population, count: int, rng: np.random.Generator
) -> Floats:
    """Whole vectors, medians and then the factor of Ω, for a random choice of the draws."""
    total = np.prod(next(iter(draws.values())).shape[:2])
    chosen = rng.choice(total, count, replace=count > total)
    picked = {name: values.reshape(total, -1)[chosen, 0] for name, values in draws.items()}
    medians = np.tile(population.medians, (count, 1))
    for k in np.flatnonzero(population.estimated):
        medians[:, k] = to_free(picked[population.names[k]], population.scales[k])
    omega = np.zeros((count, population.n_varying, population.n_varying))
    for j, b in enumerate(population.varying):
        omega[:, j, j] = picked[f"var({b})"]
        for i, a in enumerate(population.varying[:j]):
            omega[:, i, j] = omega[:, j, i] = picked.get(f"cov({a},{b})", 0)
    return np.hstack([medians, np.array([factor_of(each).ravel() for each in omega])])
