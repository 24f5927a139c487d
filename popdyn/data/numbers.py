"""Entries of a table as numbers."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from popdyn.errors import DataError


def finite_numbers(column: np.ndarray, title: str, where: Callable[[int], str]) -> np.ndarray:
    numbers = np.asarray(pd.to_numeric(column, errors="coerce"), dtype=np.float64)
    bad = ~np.isfinite(numbers) & ~pd.isna(column)
    if bad.any():
        i = int(bad.argmax())
        raise DataError(
            f"{where(i)}: {title!r} is {str(column[i])!r}, which is not a finite number. "
            "Correct it, or leave it empty if it is missing."
        )
    return numbers
