"""The correlation of a cell's residuals with its later ones."""

import numpy as np
import pandas as pd

from popdyn.analysis.arguments import check_fit, whole_number
from popdyn.analysis.fitted import Fitted
from popdyn.arrays import Floats
from popdyn.inference.intervals import Z95
from popdyn.results.fit import Fit


def autocorrelation(fit: Fit, lags: int = 10) -> pd.DataFrame:
    """Correlate the residuals that lie 1 to `lags` samples apart, pooled over the cells.

    Returns:
        A row for each `output` and `lag` that has `pairs`, whose median distance in time is `gap`.
        Under a true model 95% of the correlations in `cwres` lie within ±`limit`. Those in `iwres`
        run a little lower, because each cell's own estimates absorb slow noise.
    """
    check_fit(fit, "autocorrelation")
    lags = whole_number(lags, "lags", 1, 1000)
    fitted = Fitted(fit)
    seen, residuals = fitted.seen, np.column_stack([fitted.iwres(), fitted.cwres()])
    rows = []
    for output, column in enumerate(fitted.columns):
        mine = seen.output == output
        cell, time = seen.cell[mine], seen.time[mine]
        # Replicates have no order in time, so they count as one sample, of the same variance.
        first = np.flatnonzero((np.diff(cell, prepend=-1) > 0) | (np.diff(time, prepend=0) != 0))
        weights = np.sqrt(np.diff(first, append=len(time)))[:, None]
        cell, time = cell[first], time[first]
        own = np.add.reduceat(residuals[mine], first) / weights
        known = np.asarray(np.isfinite(own).all(axis=1))
        for lag in range(1, min(lags + 1, seen.counts.max())):
            a = np.flatnonzero((cell[:-lag] == cell[lag:]) & known[:-lag] & known[lag:])
            if len(a):
                found = map(_correlation, own[a].T, own[a + lag].T)
                gap = np.median(time[a + lag] - time[a])
                rows.append((column, lag, gap, len(a), *found, Z95 / np.sqrt(len(a))))
    return pd.DataFrame(rows, columns=["output", "lag", "gap", "pairs", "iwres", "cwres", "limit"])


def _correlation(a: Floats, b: Floats) -> float:
    """About zero, which is what the model expects of a residual."""
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) or np.nan))
