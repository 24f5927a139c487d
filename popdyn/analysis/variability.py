"""How much cells differ, in the terms that a paper reports."""

import numpy as np
import pandas as pd

from popdyn.analysis.arguments import check_fit
from popdyn.estimators.foce.coordinates import factor_of
from popdyn.estimators.tables import Z95
from popdyn.residuals.families import draw_cells, eta_of_normals, gamma_shape
from popdyn.residuals.observations import Floats
from popdyn.residuals.population import Population, to_natural
from popdyn.results.fit import Fit

_CV = ["cv", "cv_lower", "cv_upper"]
_COLUMNS = ["median", "sd", *_CV, "low", "high", "fold"]
_DRAWS = 50_000


def variability(fit: Fit) -> pd.DataFrame:
    """The fitted population of each parameter that differs between cells.

    It describes the cells' true values, so that neither noise nor shrinkage enters. A derived
    quantity that differs gets a row too, from 50,000 drawn cells of all `by=` levels together.

    Returns:
        By name: `median`; `sd`; `cv`, the SD over the mean as a fraction, with the 95% interval
        `cv_lower` to `cv_upper`; `low` and `high`, between which
        95% of cells lie; and `fold`, their ratio. `cv` and `fold` are NaN where `low` to `high`
        includes zero.
    """
    check_fit(fit, "variability")
    population = Population.of(fit.model, fit.data)
    with np.errstate(all="ignore"):  # an unconverged fit can have any spread at all
        rows = _parameters(fit, population) | _derived(fit, population)
        table = pd.DataFrame(rows.values(), index=list(rows), columns=_COLUMNS[:-1], dtype=float)
        if fit.draws is not None:  # the posterior has each CV itself
            sampled = fit.estimates.reindex([f"cv({name})" for name in rows]).set_axis(table.index)
            table.update(sampled[["estimate", "lower", "upper"]].set_axis(_CV, axis=1))
        ends = table[["low", "high"]].abs()
        table["fold"] = ends.max(axis=1) / ends.min(axis=1)
    table.loc[(table["low"] < 0) & (table["high"] > 0), [*_CV, "fold"]] = np.nan
    return table


def eta_density(family: str, spread: float) -> tuple[Floats, Floats]:
    """A grid that spans the population of one η, and the density there."""
    scores = np.linspace(-3.6, 3.6, 145)
    eta = _eta(family, spread, scores)
    with np.errstate(divide="ignore"):
        return eta, np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) / np.gradient(eta, scores)


def eta_contour(family: str, omega: Floats, share: float) -> Floats:
    """Points on the ellipse that holds this share of the cells, for a two-by-two Ω."""
    angle = np.linspace(0, 2 * np.pi, 121)
    circle = np.sqrt(-2 * np.log1p(-share)) * np.column_stack([np.cos(angle), np.sin(angle)])
    return eta_of_normals(family, factor_of(omega), circle)


def _eta(family: str, spread: float, scores: Floats) -> Floats:
    return eta_of_normals(family, np.array([[spread]]), scores[:, None])[:, 0]


def _parameters(fit: Fit, population: Population) -> dict[str, list[float]]:
    family, rows = fit.model.population, {}
    for k in np.flatnonzero(population.owner < population.n_varying):
        parameter, median = population.parameters[population.owner[k]], population.medians[k]
        spread, scale = parameter.spread or 0.0, parameter.scale
        ends = np.sqrt(fit.estimates.loc[f"var({parameter.name})", ["lower", "upper"]].to_numpy())
        (sd, cv), *limits = (_sd_and_cv(family, scale, median, each) for each in (spread, *ends))
        quantiles = median + _eta(family, spread, np.array([0, -Z95, Z95]))
        middle, low, high = to_natural(quantiles, scale)
        rows[population.names[k]] = [middle, sd, cv, limits[0][1], limits[1][1], low, high]
    return rows


def _sd_and_cv(family: str, scale: str, median: float, spread: float) -> tuple[float, float]:
    if scale == "linear":
        return spread, spread / np.abs(median)
    if scale == "logit":
        scores, weights = np.polynomial.hermite_e.hermegauss(101)
        values = to_natural(median + spread * scores, scale)
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        return sd, sd / mean
    if family == "gamma" and spread > 0:
        from scipy.special import gammaincinv

        shape = gamma_shape(np.array(spread))
        return np.exp(median) * shape**0.5 / gammaincinv(shape, 0.5), float(shape**-0.5)
    cv = np.sqrt(np.expm1(np.square(spread)))
    return cv * np.exp(median + np.square(spread) / 2), cv


def _derived(fit: Fit, population: Population) -> dict[str, list[float]]:
    model, rows = fit.model, {}
    varying = {p.symbol for p in model.parameters if p.varying}
    if not (names := [x.name for x in model.derived_quantities if x.expr.free_symbols & varying]):
        return {}
    cells, factor = np.arange(_DRAWS) % len(fit.data.ids), factor_of(model.omega_matrix())
    phi = draw_cells(population, population.medians, factor, np.random.default_rng(0), cells)
    natural = population.natural(phi)
    for name in names:
        values = natural[name]
        median, low, high = np.quantile(values, [0.5, 0.025, 0.975])
        sd = values.std()
        rows[name] = [median, sd, sd / np.abs(values.mean()), np.nan, np.nan, low, high]
    return rows
