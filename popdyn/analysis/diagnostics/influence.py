"""Which cells a fit describes badly, and which ones move its estimates."""

import numpy as np
import pandas as pd

from popdyn.analysis.arguments import check_fit
from popdyn.errors import ModelError
from popdyn.estimators.protocol import check_converged, estimator_of
from popdyn.inference.checks.misfit import Misfit
from popdyn.inference.checks.wild_values import find_wild_values
from popdyn.inference.fits import residuals_of
from popdyn.messages import call
from popdyn.results.fit import Fit


def misfit(fit: Fit) -> pd.Series:
    """How badly each cell is fitted, as in `fit.individuals["misfit"]`, for any fit.

    Returns:
        By cell id, in the order of the data, a normal score: within about ±3 where the model holds,
        larger the worse the cell is fitted, and infinite for a cell that cannot be solved.
    """
    check_fit(fit, "misfit")
    scores = Misfit(fit, residuals_of(fit)).scores
    return pd.Series(scores, pd.Index(fit.data.ids, name="id"), name="misfit")


def wild_values(fit: Fit) -> pd.DataFrame:
    """The values that lie far from both the fitted curve and the cell's other values.

    Returns:
        A row for each, the wildest first, with its `id`, `time`, `output` (the observed column),
        the value `observed`, and its `place` in the file.
    """
    check_fit(fit, "wild_values")
    residuals = residuals_of(fit)
    seen, wild = residuals.observations, find_wild_values(Misfit(fit, residuals))
    columns = np.array([each.column for each in fit.model.observations], dtype=object)
    table = {
        "id": fit.data.ids[seen.cell[wild]],
        "time": seen.time[wild],
        "output": columns[seen.output[wild]],
        "observed": seen.value[wild],
        "place": [fit.data.where(row) for row in seen.row[wild]],
    }
    return pd.DataFrame(table)


def influence(fit: Fit) -> pd.DataFrame:
    """How far each estimate moves without each cell.

    Args:
        fit: From any estimator. One by maximum likelihood must have converged.

    Returns:
        A row for each cell, by id, and a column for each row of `fit.estimates`: the estimate
        without the cell minus the estimate with it, in the estimate's own unit. The first row is
        the cell that moves some estimate by the most standard errors. An entry is empty where
        the estimate would not exist, as for a level without its only cell.
    """
    check_fit(fit, "influence")
    if fit.loglik is not None:
        advice = f"; {call('popdyn.misfit')} shows the cells that are fitted worst"
        check_converged(fit, "influence", advice)
    if fit.record.get("noiseless") or len(fit.data.ids) < 2:
        raise ModelError(
            f"influence needs data with noise from two or more cells, and this fit of "
            f"{fit.model.name!r} has none. Fit measured cells, or simulate some with noise."
        )
    leave_out = estimator_of(fit).leave_out(fit, residuals_of(fit))
    changes = leave_out.changes(leave_out.without_each())
    table = pd.DataFrame(changes, pd.Index(fit.data.ids, name="id"), fit.estimates.index)
    errors = fit.estimates["se"].where(fit.estimates["se"] > 0)
    largest = (table.abs() / errors).max(axis=1).fillna(0)
    return table.iloc[np.argsort(-largest.to_numpy(), kind="stable")]
