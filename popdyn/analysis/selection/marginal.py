"""The likelihood that FOCE approximates, to show how good the approximation is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import qmc

from popdyn.analysis.arguments import Seed, generator, model_of, whole_number
from popdyn.data import Dataset, read_data
from popdyn.errors import ModelError, some
from popdyn.estimators.protocol import check_converged
from popdyn.inference.cells.search import Search
from popdyn.inference.chunks import joined
from popdyn.inference.laplace.local_modes import Modes, find_modes
from popdyn.inference.laplace.objective import Objective, Point
from popdyn.inference.laplace.start import at_model_values, resume
from popdyn.inference.sampling.importance import (
    REPLICATES,
    TRIAL_DRAWS,
    ImportanceSampler,
    Integrals,
)
from popdyn.messages import Notice, option
from popdyn.population.families import family_of
from popdyn.residuals import compile_residuals
from popdyn.results.fit import Fit
from popdyn.results.numbers import format_number
from popdyn.runtime.printout import Printed
from popdyn.runtime.progress import progress
from popdyn.runtime.threads import groups, map_threads
from popdyn.symbolic.model import Model

_MOST_DRAWS = 2**20
_DRAWS_AT_ONCE = 2**14
_FEW_EFFECTIVE = 50
_MANY_UNSOLVED = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MarginalLoglik(Printed):
    """The log-likelihood with the random effects integrated out by importance sampling.

    Attributes:
        value: With all constants, like `fit.loglik`.
        se: The standard error that the sampling leaves in `value`.
        foce: FOCE's approximation at the same parameters.
        cells: By id: each cell's `loglik`, `se` and `foce`; `ess`, the effective number of its
            draws; and how many `modes` it has near its best.
        warnings: Each names the cells, the cause and a remedy.
    """

    value: float
    se: float
    foce: float
    cells: pd.DataFrame
    warnings: list[str]

    def _printed(self) -> tuple[str, list[list[str]], list[str]]:
        rows = [
            ["", "log-likelihood", "se"],
            ["importance sampling", f"{self.value:.3f}", format_number(self.se, digits=2)],
            ["FOCE", f"{self.foce:.3f}", ""],
        ]
        gaps = self.cells["foce"] - self.cells["loglik"]
        worst = gaps.abs().idxmax()
        remarks = []
        if abs(gaps[worst]) > 0.01:
            remarks.append(
                f"The largest gap in one cell is {abs(gaps[worst]):.2f}, in cell {worst}."
            )
        if several := int((self.cells["modes"] > 1).sum()):
            remarks.append(f"FOCE sees one mode a cell; {several} of {len(gaps)} have more.")
        gap = self.foce - self.value
        if abs(gap) < max(3 * self.se, 0.005):
            return "FOCE's log-likelihood equals the integral, within its error.", rows, remarks
        side = "above" if gap > 0 else "below"
        return f"FOCE's log-likelihood is {abs(gap):.2f} {side} the integral.", rows, remarks


def marginal_loglik(
    fit: Fit | Model,
    seed: Seed = None,
    *,
    draws: int = 4096,
    data: Dataset | pd.DataFrame | None = None,
) -> MarginalLoglik:
    """Integrate each cell's likelihood over its random effects, at the estimates.

    Args:
        fit: A fit that converged, by any method; or a model, with `data`, for its own values.
        seed: The same seed gives the same result.
        draws: For each cell, rounded up to a power of two.
        data: Other cells than the fit's own, such as a held-out experiment.
    """
    draws = 1 << (whole_number(draws, "draws", 256, _MOST_DRAWS) - 1).bit_length()
    rng, (objective, point) = generator(seed), _at_estimates(fit, data)
    foce, ids = -0.5 * point.terms, objective.residuals.data.ids
    if point.factor.any():
        found, counts = _integrals(objective, point, draws, rng)
    else:  # there is nothing to integrate
        found = Integrals(foce, 0 * foce, 0 * foce + draws, 0 * foce)
        counts = np.ones(len(ids), int)
    cells = {"loglik": found.loglik, "se": found.se, "foce": foce, "ess": found.ess}
    warnings: list[str] = []
    if len(few := ids[found.ess < _FEW_EFFECTIVE]):
        warnings.append(
            Notice(
                "few_draws",
                f"Cell {some(few)} had under {_FEW_EFFECTIVE} effective draws, so the value may be "
                "too low by more than its error says.",
                f"Give more than draws={draws}.",
                few,
            )
        )
    if len(unsolved := ids[found.unsolved > _MANY_UNSOLVED]):
        warnings.append(
            Notice(
                "unsolved_draws",
                f"For cell {some(unsolved)} the model could not be solved at many draws, which "
                "count as a likelihood of zero.",
                "Put parameters that must be positive on scale='log'.",
                unsolved,
            )
        )
    return MarginalLoglik(
        value=float(found.loglik.sum()),
        se=float(np.linalg.norm(found.se)),
        foce=float(foce.sum()),
        cells=pd.DataFrame(cells | {"modes": counts}, index=pd.Index(ids, name="id")),
        warnings=warnings,
    )


def _at_estimates(fit: Fit | Model, data: Dataset | pd.DataFrame | None) -> tuple[Objective, Point]:
    model = model_of(fit)
    if not family_of(model).normal:
        raise ModelError(
            f"marginal_loglik integrates over normal random effects, and model {model.name!r} has "
            f"a {model.population} population. Fit it with {option('population', 'lognormal')}."
        )
    if isinstance(fit, Fit):
        advice = ". For the value where it stopped, call marginal_loglik(fit.model, data=fit.data)"
        check_converged(fit, "marginal_loglik", advice)
    if data is None:
        if not isinstance(fit, Fit):
            raise ModelError("marginal_loglik needs a fit, or a model and data=.")
        if fit.state.z is not None:
            return resume(fit)
        data = fit.data
    objective = Objective(compile_residuals(model, read_data(data), pool=False))
    return objective, at_model_values(objective)


def _integrals(
    objective: Objective, point: Point, draws: int, rng: np.random.Generator
) -> tuple[Integrals, np.ndarray]:
    """And the number of each cell's modes."""
    residuals, bases = objective.residuals, objective.design.apply(point.medians)
    search = Search(residuals.evaluate, point.factor, objective.longest)
    count = max(draws // REPLICATES, TRIAL_DRAWS)
    points = qmc.Sobol(len(point.factor) + 1, seed=rng).random(count)
    parts = groups(len(bases), max(1, _DRAWS_AT_ONCE // count))
    with progress(f"Importance sampling of {residuals.model.name}", len(bases)) as bar:
        modes = find_modes(objective, point)

        def work(job: tuple[slice, np.random.Generator]) -> Integrals:
            part, own_rng = job
            sampler = ImportanceSampler(search, bases[part], objective.units[part], points, own_rng)
            found = sampler.integrate(Modes(*(each[part] for each in modes)), draws)
            bar.advance(len(found.loglik))
            return found

        found = map_threads(work, list(zip(parts, rng.spawn(len(parts)), strict=True)))
    return joined(found), np.isfinite(modes.costs).sum(axis=1)
