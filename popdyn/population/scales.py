"""Between a parameter's natural value and its unconstrained one, which is what a search moves."""

import numpy as np

from popdyn.arrays import Floats


def to_free(value: Floats | float, scale: str) -> Floats:
    if scale == "linear":
        return np.asarray(value, dtype=float)
    return np.log(value) if scale == "log" else np.log(value) - np.log1p(-np.asarray(value))


def to_natural(free: Floats | float, scale: str) -> Floats:
    if scale == "linear":
        return np.asarray(free, dtype=float)
    with np.errstate(over="ignore"):
        return np.exp(free) if scale == "log" else 1 / (1 + np.exp(-np.asarray(free)))
