"""Which cells a fit describes badly, and which ones move its estimates."""

import pandas as pd

from popdyn.analysis.arguments import check_fit
from popdyn.estimators.misfit import Misfit
from popdyn.residuals import Residuals, compile_residuals
from popdyn.results.fit import Fit


def misfit(fit: Fit) -> pd.Series:
    """How badly each cell is fitted, as in `fit.individuals["misfit"]`, for any fit.

    Returns:
        By cell id, in the order of the data, a normal score: within about ±3 where the model holds,
        larger the worse the cell is fitted, and infinite for a cell that cannot be solved.
    """
    check_fit(fit, "misfit")
    scores = Misfit(fit, _residuals(fit)).scores
    return pd.Series(scores, pd.Index(fit.data.ids, name="id"), name="misfit")


def _residuals(fit: Fit) -> Residuals:
    likelihood = fit.settings.get("likelihood", "default")
    return compile_residuals(fit.model, fit.data, likelihood, pool=False)
