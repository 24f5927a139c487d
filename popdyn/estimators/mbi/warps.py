"""Bent coordinates for scores whose posterior is lopsided; `kernels.hierarchy` has the formula.

Where the data set only an upper limit, as for the noise of exact counts, the posterior has a long
tail and then a wall. A step that suits the tail diverges at the wall.
"""

import numpy as np

from popdyn.arrays import Floats

_NARROWEST = 0.08  # an SD of a score, below which its posterior is as good as normal
_WORTHWHILE = 0.1  # in log(variance of a coordinate × variance of its gradient)
# Knees and widths to try, in SDs from the mean; the first is no bend.
_SHAPES = np.array(
    [(0, 0)]
    + [
        (side * knee, side * width)
        for side in (1, -1)
        for knee in (-1.5, -0.75, 0, 0.75)
        for width in (0.5, 0.7, 1, 1.5)
    ]
)


def bent(straight: Floats, bends: Floats) -> Floats:
    """The scores at these coordinates."""
    knee, width = bends.T
    return np.where(
        width, knee + width * np.log(np.logaddexp(0, straight * (width != 0))), straight
    )


def straightened(scores: Floats, bends: Floats) -> tuple[Floats, Floats, Floats]:
    """The coordinates of these scores, the bend's slope, and the slope of that slope's log."""
    knee, width = bends.T
    soft = np.exp(np.clip((scores - knee) / np.where(width, width, np.inf), -300, 300))
    logistic = -np.expm1(-soft)
    return (
        np.where(width, soft + np.log(logistic), scores),
        np.where(width, width * logistic / soft, 1),
        np.where(width, 1 - logistic - logistic / soft, 0),
    )


def best_bends(scores: Floats, gradients: Floats, count: int) -> Floats:
    """For the first `count` scores, from draws and the log density's gradients by the scores.

    det cov(x) det cov(gradient) is one for a normal density, and larger for any other. Each score
    in turn gets the bend that makes it least.
    """
    bends, spreads = np.zeros((scores.shape[1], 2)), scores.std(axis=0)
    straight, pulls = scores.copy(), gradients.copy()
    for k in np.argsort(-spreads[:count], kind="stable"):
        if spreads[k] < _NARROWEST or len(scores) < 4 * len(bends):
            break
        shapes = _SHAPES * spreads[k] + [scores[:, k].mean(), 0]
        tried, slope, by_bend = straightened(scores[:, k, None], shapes)
        tried_pulls = gradients[:, k, None] * slope + by_bend
        cost = _unexplained(tried, straight, k) + _unexplained(tried_pulls, pulls, k)
        best = np.argmin(cost + _WORTHWHILE * (shapes[:, 1] != 0))
        bends[k], straight[:, k], pulls[:, k] = shapes[best], tried[:, best], tried_pulls[:, best]
    return bends


def _unexplained(tried: Floats, present: Floats, k: int) -> Floats:
    """The log variance of each tried column, given the present ones other than k."""
    others = present.copy()
    others[:, k] = 1
    basis = np.linalg.qr(others)[0]
    return np.log(np.sum((tried - basis @ (basis.T @ tried)) ** 2, axis=0) + np.finfo(float).tiny)
