"""The standard two-stage estimator."""

from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from popdyn.arrays import Floats
from popdyn.data import Dataset, read_data
from popdyn.errors import ModelError, some
from popdyn.estimators.sts.leave_out import StsLeaveOut
from popdyn.estimators.sts.second_stage import summarise
from popdyn.inference.cells.noiseless import show_as_zero, zero_noise_warning
from popdyn.inference.cells.separate_fits import (
    RUNAWAY_FOLD,
    fit_each_cell,
    median_cell,
    undetermined_alone,
)
from popdyn.inference.centring import REMEDY, Centring, collinear, too_collinear
from popdyn.inference.checks.cell_review import review_cells
from popdyn.inference.checks.review import count_missing, review
from popdyn.inference.tables import (
    FLAT_LENGTH,
    Uncertainty,
    estimates_table,
    individuals_table,
    shrinkage_table,
)
from popdyn.population import Population, as_start
from popdyn.population.coordinates import factor_of
from popdyn.population.scales import to_natural
from popdyn.residuals import Residuals, compile_residuals
from popdyn.results.fit import Fit
from popdyn.runtime.progress import progress
from popdyn.symbolic.model import Model
from popdyn.symbolic.parameters import finite_number

# What was done with a cell, as `fit.individuals["status"]` says, and the warning that goes with it.
_USED, _TOO_FEW, _UNSETTLED, _RUNAWAY, _OUTLIER = (
    "used",
    "too few",
    "unsettled",
    "runaway",
    "outlier",
)
_WARNINGS = {
    _TOO_FEW: "too few observations for a unique estimate of {size} parameters, and were left out. "
    "FOCE can use such cells.",
    _UNSETTLED: "no maximum of their likelihood that the search could find, and were left out. "
    "FOCE can use such cells.",
    _RUNAWAY: "an estimate that ran away: it grows or falls without end, or lies over "
    f"{RUNAWAY_FOLD:,}-fold from the median. They were left out, so the summary is of the other "
    "cells alone. FOCE can use such cells.",
    _OUTLIER: "an estimate more than {fold:g}-fold from the median, and were left out, as "
    "outlier_fold asks.",
}


class _FirstStage(NamedTuple):
    phi: Floats
    status: np.ndarray
    arbitrary: np.ndarray  # the columns of phi that one cell's data do not determine
    noiseless: bool
    collinear: list[str]  # too much so for the arithmetic


@dataclass(frozen=True, kw_only=True)
class STS:
    """Fit each cell alone, then summarise, as in doi:10.1371/journal.pone.0124050.

    Each cell gets its own estimate of every parameter, shared ones and noise included.

    Attributes:
        outlier_fold: Leave out the cells in which a log- or logit-scale parameter lies more than
            this many times from its median. The paper uses 15.
    """

    outlier_fold: float | None = None

    def __post_init__(self) -> None:
        if self.outlier_fold is not None:
            fold = finite_number(self.outlier_fold, "outlier_fold")
            if fold <= 1:
                raise ModelError(f"outlier_fold is {fold:g}. Give a number above 1, such as 15.")
            object.__setattr__(self, "outlier_fold", fold)

    def fit(
        self, model: Model, data: Dataset | pd.DataFrame, executor: Executor | None = None
    ) -> Fit:
        """Estimate the population. Cells run on threads, so `executor` is not needed."""
        data = read_data(data)
        model = as_start(model, data)
        apart = model.with_spread(**{p.name: 1 for p in model.parameters if not p.fixed})
        residuals = compile_residuals(apart, data, pool=False)
        cells = self._first_stage(residuals)
        fit = self._second_stage(Population.of(model, data), residuals, cells)
        return review_cells(StsLeaveOut(fit, residuals))

    def _first_stage(self, residuals: Residuals) -> _FirstStage:
        if centring := Centring.of(residuals, alone=True):
            residuals = compile_residuals(centring.model(), residuals.data, pool=False)
        population, counts = residuals.population, residuals.observations.counts
        size, centred = population.n_varying, population.phi()
        status, exact = np.full(len(counts), _TOO_FEW, dtype=object), np.zeros(len(counts), bool)
        if size and len(cells := np.flatnonzero(counts >= size)):
            with progress(f"Two-stage fit of {residuals.model.name}", len(cells)) as bar:
                fits = fit_each_cell(residuals, cells, bar)
            centred[cells], exact[cells] = fits.phi, fits.exact
            status[cells] = np.where(
                fits.runaway, _RUNAWAY, np.where(fits.settled, _USED, _UNSETTLED)
            )
            # As many parameters as points: the curve passes through them, and the noise vanishes.
            status[(counts == size) & ((status != _USED) | exact)] = _TOO_FEW
        phi, noiseless = centring.phi(centred), bool(exact[status == _USED].any())
        if self.outlier_fold is not None:
            cells = np.flatnonzero((status == _USED) | (status == _RUNAWAY))
            judged = np.array([p.scale != "linear" for p in population.parameters], dtype=bool)
            judged &= ~(population.noise_terms & noiseless)
            distances = np.abs(phi[cells] - median_cell(population, phi[cells], cells))
            status[cells[(distances[:, judged] > np.log(self.outlier_fold)).any(axis=1)]] = _OUTLIER

        arbitrary, lost = np.zeros(phi.shape[1], dtype=bool), []
        if len(used := np.flatnonzero(status == _USED)) > 1:
            arbitrary = undetermined_alone(residuals, centred[used], used)
            arbitrary |= centring.shifts[:, arbitrary].any(axis=1)
            factor = factor_of(np.atleast_2d(np.cov(centred[used, :size].T)))
            lost = too_collinear(residuals, np.median(centred[used], axis=0)[population.owner])
            lost = lost or centring.lost_spreads(factor)
        return _FirstStage(phi, status, arbitrary, noiseless, lost)

    def _second_stage(
        self, population: Population, residuals: Residuals, cells: _FirstStage
    ) -> Fit:
        own_phi, status = cells.phi, cells.status
        data, size = residuals.data, population.n_varying
        order = [p.name for p in residuals.population.parameters]
        columns = [order.index(p.name) for p in population.parameters]
        phi, kept = own_phi[:, columns], status == _USED
        medians, covariance, errors = summarise(population, phi[kept], population.index[kept], data)
        omega = covariance[:size, :size] * population.correlated
        whole = np.append(medians, factor := factor_of(omega))
        arbitrary = cells.arbitrary[columns]
        uncertainty = _uncertainty(population, errors, factor, int(kept.sum()), arbitrary)
        estimates, _ = estimates_table(population, whole, uncertainty, int(kept.sum()))

        at_zero = []
        if cells.noiseless:
            vanished = population.noise_terms[population.owner] & population.estimated
            at_zero = [population.names[k] for k in np.flatnonzero(vanished)]
            show_as_zero(estimates, at_zero)

        unfitted = (status == _TOO_FEW) | (status == _UNSETTLED)
        phi[unfitted] = population.phi(medians)[unfitted]
        own_phi[:, columns] = phi
        eta = (phi - population.phi(medians))[:, :size]
        individuals = individuals_table(population, data.ids, phi, eta)
        for column, parameter in list(enumerate(population.parameters))[size:]:
            individuals[parameter.name] = to_natural(phi[:, column], parameter.scale)
        individuals.loc[unfitted] = np.nan
        individuals.insert(individuals.shape[1], "status", status, allow_duplicates=True)

        warnings = [
            f"{np.sum(status == kind)} of the cells ({some(data.ids[status == kind], 20)}) had "
            + text.format(size=residuals.population.n_varying, fold=self.outlier_fold or 0)
            for kind, text in _WARNINGS.items()
            if kind in status
        ]
        if at_zero:
            warnings.insert(0, zero_noise_warning(at_zero))
        else:
            warnings += review(residuals, own_phi, np.flatnonzero(kept))
        if arbitrary.any():
            names = [population.parameters[column].name for column in np.flatnonzero(arbitrary)]
            warnings.append(
                f"One cell's data do not determine {some(names, 12)}, so those estimates and their "
                "spreads are arbitrary and have no standard error. Fix one with with_fixed, or use "
                "FOCE; popdyn.identifiability shows which trade off."
            )
        if lost := cells.collinear:
            warnings.insert(0, f"The fit did not converge: {collinear(lost)}. {REMEDY}")
        typical = np.sum(status == _RUNAWAY) <= kept.sum()
        converged = np.sum(status == _UNSETTLED) <= 0.1 * len(status) and typical and not lost
        verdict = "Summarised" if converged else "Summarised only"
        return Fit(
            method="STS",
            settings=asdict(self),
            model=population.model_at(medians, omega),
            data=data,
            estimates=estimates,
            individuals=individuals,
            shrinkage=shrinkage_table(population, eta[kept], omega.diagonal()),
            loglik=None,
            n_parameters=int(population.estimated.sum() + np.tril(population.correlated).sum()),
            n_observations=len(residuals.observations),
            converged=bool(converged),
            warnings=warnings,
            record={
                "message": f"{verdict} {kept.sum()} of {len(kept)} cells, each fitted alone.",
                "start": {p.name: p.value for p in population.model.parameters},
                "missing": count_missing(residuals),
            }
            | ({"at_zero": at_zero, "noiseless": True} if at_zero else {}),
            arrays={
                "phi": phi,
                "whole": whole,
                "root": uncertainty.root,
                "flat": uncertainty.flat,
                "summarised": kept,
                "unfitted": unfitted,
            },
        )


def _uncertainty(
    population: Population, errors: Floats, factor: Floats, n: int, arbitrary: np.ndarray
) -> Uncertainty:
    """Normal theory: U is the true factor times a triangle of independent errors (Bartlett)."""
    size, count = len(factor), len(errors)
    entries = np.argwhere(np.tril(population.correlated))
    root = np.zeros((count + size * size, count + len(entries)))
    root[:count, :count] = factor_of(errors)
    for column, (a, b) in enumerate(entries, count):
        root[count + b :: size, column] = factor[:, a] / np.sqrt((n - 1) * (2 if a == b else 1))
    owners = np.append(population.owner, np.repeat(np.arange(size), size))
    flat = arbitrary[owners] & np.append(population.estimated, np.tril(population.correlated))
    return Uncertainty(root, FLAT_LENGTH * np.diag(population.typical_change[owners])[:, flat])
