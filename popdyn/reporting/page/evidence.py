"""The analyses of one fit that a report draws on, each computed once."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from popdyn.analysis.diagnostics.ebe_checks import EbeChecks, ebe_checks
from popdyn.analysis.diagnostics.influence import influence
from popdyn.analysis.prediction.onset import Onset
from popdyn.analysis.prediction.predict import predict
from popdyn.analysis.prediction.variability import variability
from popdyn.errors import DataError, ModelError
from popdyn.messages import with_terms
from popdyn.reporting.page.level_responses import LevelResponses, onset_of, responses_by_level
from popdyn.reporting.plot.individuals import ranking
from popdyn.reporting.plot.predictive import check_by_level
from popdyn.reporting.sampling import SEED, fit_of_cells, fit_of_some, of_cells
from popdyn.results.fit import Fit

MOST_NAMED = 5
_SIMULATIONS, _FEWER_SIMULATIONS, _MANY_CELLS = 200, 100, 150


class Evidence:
    """An analysis that the fit does not allow is None, and `refusals` has the reason.

    Those that solve the model for every observation use `sample`, a few hundred of the cells.
    """

    def __init__(self, fit: Fit, onset: float | None = None) -> None:
        self._given_onset = onset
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
        """Of the sample and of the cells that are fitted worst, which it may lack."""
        ids, worst = self.fit.data.ids, self.misfits.index[::-1][:MOST_NAMED]
        keep = np.flatnonzero(pd.Index(ids).isin([*self.sample.data.ids, *worst]))
        return self._tried("predictions", predict, fit_of_cells(self.fit, keep), simulations=0)

    @cached_property
    def misfits(self) -> pd.Series:
        """Of all cells, from the best fitted to the worst."""
        found = self._tried("ranking of the cells", ranking, self.fit)
        return pd.Series(dtype=float) if found is None else found

    @cached_property
    def influence(self) -> pd.DataFrame | None:
        if not self.fit.converged or len(self.fit.data.ids) < 2:
            return None
        return self._tried("influence of single cells", influence, self.fit)

    @cached_property
    def predictive_check(self) -> pd.DataFrame | None:
        options = {"simulations": self.simulations, "seed": SEED}
        return self._tried("predictive check", check_by_level, self.sample, **options)

    @cached_property
    def cell_checks(self) -> EbeChecks | None:
        # The scatter of cells fitted alone is mostly their noise, which would pass for a finding.
        if not self.fit.model.varying or self.fit.estimator.fits_cells_alone:
            return None
        return self._tried("check of the cells' estimates", ebe_checks, self.fit)

    @cached_property
    def onset(self) -> Onset:
        return onset_of(self.fit, self._given_onset)

    @cached_property
    def responses(self) -> dict[str, list[LevelResponses]]:
        """By observed column. A fit that did not converge has no population to draw from."""

        def by_level(fit: Fit, column: str) -> list[LevelResponses]:
            return responses_by_level(fit, column, self.onset)

        found = {}
        for each in self.fit.model.observations if self.fit.converged else ():
            if levels := self._tried("responses", by_level, self.fit, column=each.column):
                found[each.column] = levels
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
        self.cautions += [with_terms(x.message.args[0]) for x in caught]  # type: ignore[union-attr]
        return found
