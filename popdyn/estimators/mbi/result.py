"""From a run's draws to a Fit."""

from typing import Any

import numpy as np
import pandas as pd

from popdyn.arrays import Floats
from popdyn.estimators.mbi.draws import Draws
from popdyn.estimators.mbi.mixing import Mixing
from popdyn.estimators.mbi.sampling import Run
from popdyn.estimators.mbi.verdict import verdict
from popdyn.inference.checks.review import count_missing, review
from popdyn.inference.sampling.nuts import DIVERGED
from popdyn.inference.tables import individuals_table, shrinkage_table
from popdyn.population.coordinates import factor_of
from popdyn.residuals import Residuals
from popdyn.results.fit import Fit

_LEVELS = 0.5, 0.025, 0.975
_MOST_JOINT_DRAWS, _MOST_JOINT_NUMBERS = 200, 2_000_000


def as_fit(run: Run, settings: dict[str, Any], priors: dict[str, str]) -> Fit:
    residuals, draws, mixing = run.runner.residuals, run.draws, run.mixing
    population, seen = residuals.population, residuals.observations.counts > 0
    count, size = len(population.medians), population.n_varying
    whole = draws.whole.reshape(-1, draws.whole.shape[2])
    medians = np.median(whole[:, :count], axis=0)
    omega = _median_omega(whole[:, count:].reshape(len(whole), size, size))
    arrays: dict[str, np.ndarray] = _cell_arrays(residuals, draws) | {
        "whole": np.append(medians, factor_of(omega)),
        "whole_draws": whole,
        "diverging": draws.statistics[..., DIVERGED] > 0,
    }
    phi = arrays["phi"]
    eta = (phi - population.phi(medians))[:, :size]
    converged, message, warnings = verdict(run, settings["ess"])
    return Fit(
        method="MBI",
        settings=settings,
        model=population.model_at(medians, omega),
        data=residuals.data,
        estimates=_estimates(mixing),
        individuals=individuals_table(population, residuals.data.ids, phi, eta),
        shrinkage=shrinkage_table(population, eta[seen], omega.diagonal()),
        loglik=None,
        n_parameters=len(run.h.centre),
        n_observations=len(residuals.observations),
        converged=converged,
        warnings=warnings + review(residuals, phi),
        record={
            "message": message,
            "start": {p.name: p.value for p in residuals.model.parameters},
            "priors": priors,
            "draws": len(draws),
            "warmup": run.warmup,
            "gradients": run.gradients,
            "divergences": run.divergences,
            "step": run.step,
            "target_acceptance": run.target,
            "interrupted": isinstance(run.stop, KeyboardInterrupt),
            "missing": count_missing(residuals),
        },
        arrays=arrays,
        draws={name: mixing.values[name] for name in mixing.names},
    )


def _estimates(mixing: Mixing) -> pd.DataFrame:
    values = np.array([x.ravel() for x in mixing.values.values()])
    moving = np.isin(list(mixing.values), mixing.names)
    table = np.full((7, len(values)), np.nan)
    with np.errstate(all="ignore"):
        table[0], *ends = np.quantile(values, _LEVELS, axis=1)
        table[1, moving], table[3:5, moving] = values[moving].std(axis=1), np.array(ends)[:, moving]
        table[2] = 100 * table[1] / np.abs(table[0])
    table[5:, moving] = mixing.ess, mixing.rhat
    columns = ["estimate", "se", "rse_percent", "lower", "upper", "ess", "rhat"]
    return pd.DataFrame(table.T, index=list(mixing.values), columns=columns)


def _median_omega(factors: Floats) -> Floats:
    """From the median variances and correlations; or mean correlations, if only those can hold."""
    omegas = factors @ factors.transpose(0, 2, 1)
    spreads = np.linalg.norm(factors, axis=2)
    correlations = omegas / (spreads[:, :, None] * spreads[:, None])
    correlation, spread = np.median(correlations, axis=0), np.sqrt(np.median(spreads**2, axis=0))
    if np.linalg.eigvalsh(correlation).min(initial=1) <= 0:
        correlation = correlations.mean(axis=0)
    return correlation * np.outer(spread, spread)


def _cell_arrays(residuals: Residuals, draws: Draws) -> dict[str, Floats]:
    population, unit = residuals.population, residuals.unit_of_cell
    count, size, index = len(population.medians), population.n_varying, population.index
    phi = np.quantile(draws.whole[..., :count], _LEVELS, axis=(0, 1))[:, index]
    medians = draws.whole[:, :: draws.stride, :count].reshape(-1, count)
    varying = draws.varying.reshape(len(medians), residuals.n_units, size)
    if size:
        phi[..., :size] = np.quantile(varying, _LEVELS, axis=0)[:, unit]

    kept = min(_MOST_JOINT_DRAWS, max(_MOST_JOINT_NUMBERS // index.size, 1), len(medians))
    chosen = np.arange(kept) * len(medians) // kept
    joint = medians[chosen][:, index]
    joint[..., :size] = varying[chosen][:, unit]
    varying = varying - varying.mean(axis=0)
    conditional = np.einsum("dna,dnb->nab", varying, varying)[unit] / len(varying)
    names = "phi", "phi_lower", "phi_upper", "phi_draws", "conditional"
    return dict(zip(names, map(np.ascontiguousarray, (*phi, joint, conditional)), strict=True))
