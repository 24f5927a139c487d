"""Errors that add up: the solver limits those of each step, and a model may amplify them."""

import numpy as np

from popdyn.arrays import Floats, Integers, Mask
from popdyn.messages import Notice

_OF_SIGNAL, _OF_NOISE = 1e-3, 0.1


def inaccurate(used: Floats, finer: Floats, variance: Floats, offsets: Integers) -> Mask:
    """Which values a tighter tolerance moves by enough to show. Cell i's begin at `offsets[i]`."""
    cell = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    largest = np.zeros(len(offsets))
    np.fmax.at(largest, cell, np.abs(finer))
    with np.errstate(invalid="ignore"):
        allowed = np.maximum(_OF_SIGNAL * largest[cell], _OF_NOISE * np.sqrt(variance))
        return np.abs(used - finer) > allowed


def describe_inaccuracy(cell: str, time: float) -> Notice:
    return Notice(
        "inaccurate_solution",
        f"Cell {cell!r} is not solved accurately from time {time:g} on: the model amplifies the "
        "smallest error, as it does in chaos or beside an unstable state.",
        "Do not rely on its values there. Use a shorter span of time, or values at which the model "
        "is stable.",
        subject=[cell],
    )
