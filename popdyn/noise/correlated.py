"""Drawing noise that is correlated in time."""

import math
from typing import Any

from popdyn.codegen.compiling import kernel


@kernel
def correlate(noise: Any, gaps: Any) -> None:
    """Turn independent standard normals into an Ornstein-Uhlenbeck series, in place.

    `gaps` are in correlation times; an infinite one begins a new series.
    """
    for j in range(1, len(noise)):
        fresh = math.sqrt(-math.expm1(-2 * gaps[j]))
        noise[j] = math.exp(-gaps[j]) * noise[j - 1] + fresh * noise[j]
