"""Arithmetic on times that keeps their ties: three frames of 0.1 fall on a sample at 0.3."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from popdyn.data.headers import SECONDS

# A few operations on numbers of 15 digits, which is what a spreadsheet saves, lose this much.
_ROUNDING = 4e-15
_TYPED_DIGITS = 13


@dataclass(frozen=True, kw_only=True)
class TimeAxis:
    """How the times written in one table became those of its dataset.

    Attributes:
        zero: The moment that became time zero, as `time_zero=` would give it. None if the times
            were not shifted, and "each" if each cell has its own.
        written_unit: The unit in which the table counts time, if it says.
        unit: The unit of the dataset's times, if it is known.
        step: The time that passes when a table of numbers or frames counts one.
    """

    written_as: Literal["numbers", "frames", "clock", "dates"]
    header: str
    zero: str | None = None
    written_unit: str | None = None
    unit: str | None = None
    step: float | None = 1.0


def as_typed(times: np.ndarray, size: np.ndarray | float | None = None) -> np.ndarray:
    """Computed times as the short decimals that they miss by rounding alone. Others stay.

    `size` is that of the numbers that they were computed from, if a difference made them smaller.
    """
    with np.errstate(all="ignore"):
        size = np.abs(times) if size is None else np.maximum(np.abs(times), size)
        # Powers of ten are exact up to the 22nd.
        power = 10.0 ** np.clip(_TYPED_DIGITS - 1 - np.floor(np.log10(size)), 0, 22)
        short = np.rint(times * power) / power
        return np.where(np.abs(short - times) <= _ROUNDING / 4 * size, short, times) + 0.0


def since(times: np.ndarray, zero: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return as_typed(times - zero, np.abs(zero))


def scaled(times: np.ndarray, factor: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return times if factor == 1 else as_typed(times * factor)


def converted(times: np.ndarray, given: str, wanted: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        return times if given == wanted else as_typed(times * SECONDS[given] / SECONDS[wanted])


def snapped(times: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Times that miss one of `onto` by rounding alone, as that one. Others stay."""
    known = np.unique(onto)
    above = np.searchsorted(known, times).clip(max=len(known) - 1)
    below = (above - 1).clip(min=0)
    with np.errstate(all="ignore"):
        nearest = np.where(times - known[below] < known[above] - times, known[below], known[above])
        size = np.maximum(np.abs(nearest), abs(known[0]))
        return np.where(np.abs(nearest - times) <= 4 * _ROUNDING * size, nearest, times)
