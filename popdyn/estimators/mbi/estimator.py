"""The MBI estimator."""

from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from popdyn.data import Dataset, read_data
from popdyn.errors import ModelError, suggest
from popdyn.estimators.mbi.chains import Runner
from popdyn.estimators.mbi.leave_out import MbiLeaveOut
from popdyn.estimators.mbi.positions import laplace_hierarchy
from popdyn.estimators.mbi.result import as_fit
from popdyn.estimators.mbi.sampling import Run
from popdyn.estimators.mbi.start import find_start
from popdyn.inference.checks.cell_review import review_cells
from popdyn.population import as_start, priors
from popdyn.population.families import FAMILIES, check_family
from popdyn.residuals import compile_residuals
from popdyn.results.fit import Fit
from popdyn.runtime.progress import progress
from popdyn.symbolic.model import Model

_RANGES = {"seed": (0, None), "chains": (2, 256), "ess": (10, 10**6), "max_draws": (10, 10**6)}


@dataclass(frozen=True, kw_only=True)
class MBI:
    """Bayesian inference of a population and its cells, by the no-U-turn sampler.

    For delayed birth-death models this is the moment-based inference of Kim, Hong and Kim 2022,
    doi:10.1126/sciadv.abl4598. It fits every other model too.

    Attributes:
        seed: The same seed and data give the same draws, on any number of threads or machines.
        likelihood: For a birth-death model, "default" follows each trace from one time to the
            next. "independent" is the paper's, whose intervals are too narrow.
        population: "lognormal", or "gamma" for independent gamma distributions as in the paper.
            None keeps the model's own, which is log-normal unless it came from a gamma fit.
        chains: How many chains to run.
        ess: Draw until every reported quantity has this effective sample size, in the bulk and
            in the tails, and an R-hat of at most 1.01.
        max_draws: The most draws of each chain, after which the fit has not converged.
    """

    seed: int = 0
    likelihood: str = "default"
    population: str | None = None
    chains: int = 4
    ess: int = 400
    max_draws: int = 5000

    def __post_init__(self) -> None:
        if self.population not in (None, *FAMILIES):
            raise ModelError(
                f"MBI has population={self.population!r}. {suggest(str(self.population), FAMILIES)}"
            )
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or not least <= int(value) <= (most or np.inf):
                end = f"to {most:,}" if most else "up"
                raise ModelError(
                    f"MBI has {name}={value!r}. Give a whole number from {least} {end}."
                )
            object.__setattr__(self, name, int(value))

    def fit(
        self, model: Model, data: Dataset | pd.DataFrame, executor: Executor | None = None
    ) -> Fit:
        """Sample the posterior. Each chain runs on `executor`, if there is one."""
        data = read_data(data)
        residuals = compile_residuals(self._in_family(as_start(model, data)), data, self.likelihood)
        population = residuals.population
        check_family(population)
        if not (population.n_varying or population.estimated.any()):
            raise ModelError(
                f"Model {model.name!r} has nothing to estimate: every parameter is fixed and "
                "shared. Free one, as in with_fixed(k=None)."
            )
        given = priors.given_tables(population)
        with progress(f"MBI fit of {model.name}") as bar:
            start = find_start(residuals, given)
            normals = priors.default_normals(population, start.medians, start.sizes)
            h = laplace_hierarchy(residuals, start, priors.all_tables(population, given, normals))
            seeds = np.random.SeedSequence(self.seed)
            run = Run(Runner(residuals, self.likelihood, seeds, executor, bar), h, self.chains)
            run.sample(self.ess, self.max_draws)
        fit = as_fit(run, asdict(self), priors.describe(population, normals))
        return review_cells(MbiLeaveOut(fit, residuals))

    def _in_family(self, model: Model) -> Model:
        model = model.copy(population=self.population or model.population)
        return model.with_blocks("diagonal") if model.population == "gamma" else model
