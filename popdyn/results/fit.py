"""What every estimator returns."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from popdyn.data import Dataset
from popdyn.symbolic.model import Model


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit:
    """A model fitted to data.

    Attributes:
        method: "FOCE", "STS" or "MBI".
        settings: The estimator's arguments, as plain data.
        model: The model at the estimates.
        data: The data that it was fitted to.
        estimates: Each parameter, then derived quantities, `var(a)`, `cov(a,b)` and `corr(a,b)`;
            columns `estimate`, `se`, `rse_percent`, `lower` and `upper` (95%), and from MBI `ess`
            and `rhat`.
        individuals: By cell id, each varying parameter on its natural scale, `eta_<name>`, the
            derived quantities, and `misfit`, which is larger the worse the cell is fitted.
        shrinkage: η-shrinkage of each varying parameter, as a fraction.
        loglik: The log-likelihood with all constants, or None where the method has none.
        n_parameters: The number of population parameters that were estimated.
        n_observations: The number of values that were not missing.
        converged: Whether the method reached its answer.
        warnings: Each names the parameter or cell, the cause and a remedy.
        record: How the method ran, as plain data. `record["message"]` says why it stopped.
        arrays: What analyses need to pick up where the fit ended. `arrays["phi"]` is each cell's
            parameters on their unconstrained scales.
        draws: From MBI, an array of chains by draws for each name, as `arviz.from_dict` takes
            for a posterior.
    """

    method: str
    settings: dict[str, Any]
    model: Model
    data: Dataset
    estimates: pd.DataFrame
    individuals: pd.DataFrame
    shrinkage: pd.Series
    loglik: float | None
    n_parameters: int
    n_observations: int
    converged: bool
    warnings: list[str]
    record: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    draws: dict[str, np.ndarray] | None = None

    @property
    def omega(self) -> pd.DataFrame:
        """The covariance of the random effects."""
        return self.model.omega

    @property
    def aic(self) -> float | None:
        return None if self.loglik is None else 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float | None:
        """With the number of observations as the sample size, as in lme4 and nlmixr2."""
        if self.loglik is None:
            return None
        return self.n_parameters * math.log(self.n_observations) - 2 * self.loglik

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its model and data, to one file that `popdyn.load` reads."""
        from popdyn.results.storage import save

        save(self, path)

    def __repr__(self) -> str:
        from popdyn.results.summary import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from popdyn.results.summary import as_html

        return as_html(self)
