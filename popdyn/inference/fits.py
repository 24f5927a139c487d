"""A Fit from the state in which an estimator ended, and the way back to its likelihood."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from popdyn.arrays import Floats
from popdyn.inference.intervals import labels
from popdyn.population import Population
from popdyn.residuals import Residuals, compile_residuals
from popdyn.results.fit import Fit
from popdyn.results.method import Method
from popdyn.results.state import State


def new_fit(
    estimator: Method,
    population: Population,
    residuals: Residuals,
    state: State,
    estimates: pd.DataFrame,
    *,
    converged: bool,
    warnings: Iterable[str] = (),
    record: dict[str, Any] | None = None,
    loglik: float | None = None,
    draws: dict[str, Floats] | None = None,
) -> Fit:
    """`population` is that of the model as the user gave it, at its start values."""
    data, (medians, factor) = residuals.data, population.split(state.theta)
    eta = population.eta(state.phi, medians)
    used = residuals.observations.counts > 0 if state.summarised is None else state.summarised
    start = {p.name: p.value for p in population.model.parameters}
    missing = sum(data.missing(each.column) for each in population.model.observations)
    return Fit(
        estimator=estimator,
        model=population.model_at(state.theta),
        data=data,
        estimates=estimates,
        individuals=individuals_table(population, data.ids, state.phi, eta),
        shrinkage=_shrinkage(population, eta[used], np.sum(factor**2, axis=1)),
        loglik=loglik,
        n_parameters=int(population.free.sum()),
        n_observations=len(residuals.observations),
        converged=converged,
        warnings=list(warnings),
        record=(record or {}) | {"start": start, "missing": missing},
        state=state,
        draws=draws,
    )


def residuals_of(fit: Fit) -> Residuals:
    """The fit's likelihood, with a unit for each cell."""
    return compile_residuals(fit.model, fit.data, fit.estimator.likelihood_name, pool=False)


def individuals_table(
    population: Population, ids: np.ndarray, phi: Floats, eta: Floats
) -> pd.DataFrame:
    natural, varying = population.natural(phi), population.varying
    derived = [each.name for each in population.model.derived_quantities]
    table = np.column_stack([*(natural[x] for x in varying), eta, *(natural[x] for x in derived)])
    columns = labels((*varying, *(f"eta_{name}" for name in varying), *derived))
    return pd.DataFrame(table, pd.Index(ids, name="id"), columns, copy=False)


def _shrinkage(population: Population, eta: Floats, variances: Floats) -> pd.Series:
    """1 - sd(η) / sqrt(Ω), over the given cells; NaN where the variance is zero.

    Ω is the variance about the median, so a median that a fixed value or a prior holds away from
    the cells counts in sd(η) too.
    """
    parameters = population.parameters[: population.n_varying]
    if len(eta) < 2:
        spread = np.full(len(parameters), np.nan)
    elif any(p.fixed or p.prior for p in parameters):
        spread = np.sqrt(np.sum(eta**2, axis=0) / [len(eta) - (not p.fixed) for p in parameters])
    else:
        spread = eta.std(axis=0, ddof=1)
    shrinkage = 1 - spread / np.sqrt(np.where(variances > 0, variances, np.nan))
    return pd.Series(shrinkage, labels(tuple(population.varying)), name="shrinkage")
