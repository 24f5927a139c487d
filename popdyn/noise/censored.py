"""Detection limits: a value at or past one counts with the probability of lying beyond it."""

from collections.abc import Callable

import numpy as np

from popdyn.arrays import Floats
from popdyn.codegen.derivatives import Tangent
from popdyn.codegen.functions import absolute, exp
from popdyn.codegen.graph import Node, substitute
from popdyn.noise.family import Family

_SAME_VALUE = 1e-12  # relative; a value this close to a limit is at it


def beyond_limits(
    value: Node, lower: Node | None, upper: Node | None, mean: Node, scale: Callable[[Node], Node]
) -> tuple[Node, Node]:
    """Whether the value is censored, and how far the mean is beyond that limit on `scale`."""
    censored = gap = value.graph.zero
    for limit, sign in ((lower, 1), (upper, -1)):
        if limit is not None:
            past = sign * value <= sign * limit + _SAME_VALUE * absolute(limit)
            censored = censored.apply("or", past)
            gap = past.choose(sign * (scale(limit) - mean), gap)
    return censored, gap


def tail(family: Family, w: Node) -> tuple[Node, Node]:
    """The deviance of lying below w, and the information on w."""
    x, log_cdf = w.graph.input("standardised"), family.log_cdf(w)
    (slope,) = substitute([Tangent({x: w.graph.one})(family.log_density(x))], {x: w})
    hazard = exp(family.log_density(w) - log_cdf)
    curvature = hazard * (hazard - slope)  # of -log_cdf; negative far out in a heavy tail
    return -2 * log_cdf, (curvature > 0).choose(curvature, 0)


def recorded(values: Floats, lower: Floats | None, upper: Floats | None) -> Floats:
    """The values, with a censored one at its limit."""
    values = values if lower is None else np.maximum(values, lower)
    return values if upper is None else np.minimum(values, upper)
