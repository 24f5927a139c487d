"""The analyses of one fit that a report draws on, each computed once."""

import warnings
from functools import cached_property
from typing import Any

import pandas as pd

from popdyn.analysis.ebe_checks import ebe_checks
from popdyn.analysis.predict import predict
from popdyn.analysis.predictive_check import predictive_check
from popdyn.analysis.response import response_statistics
from popdyn.analysis.variability import variability
from popdyn.errors import DataError, ModelError
from popdyn.reporting.sampling import SEED, fit_of_some, of_cells
from popdyn.results.fit import Fit

RESPONSE_CELLS = 5_000
_SIMULATIONS, _FEWER_SIMULATIONS, _MANY_CELLS = 200, 100, 150


class Evidence:
    """An analysis that the fit does not allow is None, and `refusals` has the reason.

    Those that solve the model for every observation use `sample`, a few hundred of the cells.
    """

    def __init__(self, fit: Fit) -> None:
        self.fit, self.sample = fit, fit_of_some(fit)
        many = len(self.sample.data.ids) > _MANY_CELLS
        self.simulations = _FEWER_SIMULATIONS if many else _SIMULATIONS
        self.refusals: dict[str, str] = {}
        self.cautions: list[str] = []

    @property
    def sampled(self) -> str:
        """Such as "300 of 10,000 cells", or nothing if all are used."""
        return of_cells(len(self.sample.data.ids), len(self.fit.data.ids))

    @cached_property
    def variability(self) -> pd.DataFrame:
        return variability(self.fit)

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        return self._tried("predictions", predict, self.sample, simulations=0)

    @cached_property
    def predictive_check(self) -> pd.DataFrame | None:
        options = {"simulations": self.simulations, "seed": SEED}
        return self._tried("predictive check", predictive_check, self.sample, **options)

    @cached_property
    def cell_warnings(self) -> list[str]:
        """On subpopulations, and on covariates that the model lacks."""
        # The scatter of cells fitted alone is mostly their noise, which would pass for either.
        if not self.fit.model.varying or self.fit.method == "STS":
            return []
        checks = self._tried("check of the cells' estimates", ebe_checks, self.fit)
        # Shrinkage is no fault of the fit, and the verdict has its own words for it.
        return [x for x in checks.warnings if not x.startswith("The EBEs of")] if checks else []

    @cached_property
    def responses(self) -> dict[str, pd.DataFrame]:
        """By observed column. A fit that did not converge has no population to draw from."""
        found = {}
        for each in self.fit.model.observations if self.fit.converged else ():
            options = {"cells": RESPONSE_CELLS, "column": each.column, "seed": SEED}
            table = self._tried("responses", response_statistics, self.sample, **options)
            if table is not None:
                found[each.column] = table
        return found

    def _tried(self, what: str, analysis: Any, fit: Fit, **options: Any) -> Any:
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("ignore")
                warnings.simplefilter("always", UserWarning)
                found = analysis(fit, **options)
        except (DataError, ModelError) as error:
            self.refusals[what] = str(error)
            return None
        self.cautions += [str(warning.message) for warning in caught]
        return found
