"""Single values that lie far from both the fitted curve and the values around them."""

import numpy as np

from popdyn.estimators.misfit import CLEAR_MISFIT, Misfit
from popdyn.residuals.observations import Floats, Integers
from popdyn.residuals.seam import Moments

_FAR = 7.0  # in robust SDs of the noise; a normal value is that far once in 10^11
_ABOVE_NEIGHBOURS = 6.0  # in median deviations, which is four SDs
_NEIGHBOURS = 6


def find_wild_values(misfit: Misfit) -> Integers:
    """Their positions among the observations, the wildest first."""
    seen, own = misfit.seen, _residuals(misfit, misfit.moments)
    suspects = np.union1d(
        seen.cell[np.abs(own) > _FAR], np.flatnonzero(misfit.scores > CLEAR_MISFIT)
    )
    if not len(suspects):
        return suspects
    wild = _spikes(misfit, own, suspects)
    # A cell's own curve can bend to a wild value and miss the others. The median cell's cannot.
    typical = _residuals(misfit, misfit.moments_at(misfit.medians))
    bent = np.setdiff1d(_spikes(misfit, typical, suspects), wild)
    largest = np.zeros(len(misfit.scores))
    np.maximum.at(largest, seen.cell[bent], np.abs(typical[bent]))
    wild = np.union1d(bent, wild[np.abs(typical[wild]) >= largest[seen.cell[wild]] / _FAR])
    return wild[np.argsort(-np.maximum(np.abs(own), np.abs(typical))[wild], kind="stable")]


def _residuals(misfit: Misfit, moments: Moments) -> Floats:
    """Not given the earlier values, or the one after a wild value would look wild too."""
    found = misfit.standardised(moments.prediction, moments.total_variance)
    return np.nan_to_num(misfit.robust(found), nan=0, posinf=1e150, neginf=-1e150)


def _spikes(misfit: Misfit, residuals: Floats, cells: Integers) -> Integers:
    """A Hampel filter, so that neither a noisy cell nor a stretch that the curve misses counts."""
    seen = misfit.seen
    at = seen.of_cells(cells)[0]
    trace = seen.cell[at] * len(misfit.residuals.model.observations) + seen.output[at]
    order = np.argsort(trace, kind="stable")
    at, trace = at[order], trace[order]
    first, end = (np.searchsorted(trace, trace, side) for side in ("left", "right"))
    values = residuals[at]
    far = np.flatnonzero((np.abs(values) > _FAR) & (end - first > 2))
    if not len(far):
        return far

    start = np.maximum(np.minimum(far - _NEIGHBOURS // 2, end[far] - _NEIGHBOURS - 1), first[far])
    window = start[:, None] + np.arange(_NEIGHBOURS + 1)
    inside = (window < end[far, None]) & (window != far[:, None])
    around = np.where(inside, values[np.minimum(window, len(values) - 1)], np.nan)
    level = np.nanmedian(around, axis=1)
    scatter = np.nanmedian(np.abs(around - level[:, None]), axis=1)
    steps = np.where(np.arange(len(at)) > first, np.abs(np.diff(values, prepend=0)), np.inf)
    in_cell = steps[np.lexsort((steps, trace))][(first + end - 2)[far] // 2] / np.sqrt(2)
    # In a short trace, most steps lead to or from the wild value itself.
    scatter = np.maximum(scatter, np.where((end - first)[far] > 5, in_cell, 0))
    return at[far[np.abs(values[far] - level) > np.maximum(_FAR, _ABOVE_NEIGHBOURS * scatter)]]
