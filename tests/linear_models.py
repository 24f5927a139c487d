"""A straight line with random intercept and slope, whose likelihood is a known normal density."""

import numpy as np
from scipy import optimize, stats

import popdyn

TIMES = np.arange(5.0)


def line(omega="full", by=None, slope_spread=0.5):
    m = popdyn.Model("line", omega=omega)
    a = m.parameter("a", 3, spread=1, scale="linear", by=by)
    b = m.parameter("b", 1, spread=slope_spread, scale="linear")
    m.observe("value", a + b * m.t, sd=m.parameter("sd", 1))
    return m


def lines(cells=30, seed=1, slope_spread=0.5):
    return popdyn.simulate(line(slope_spread=slope_spread), TIMES, cells, seed=seed)


def as_rows(frame):
    return frame.value.to_numpy().reshape(-1, len(TIMES))


def minus2ll(rows, a, b, sd, sd_a, sd_b, correlation):
    design = np.column_stack([TIMES**0, TIMES])
    both = correlation * sd_a * sd_b
    omega = np.array([[sd_a**2, both], [both, sd_b**2]])
    covariance = design @ omega @ design.T + sd**2 * np.eye(len(TIMES))
    return -2 * stats.multivariate_normal(design @ [a, b], covariance).logpdf(rows).sum()


def best(rows, tie=None, **held):
    """The least -2LL and where it lies, with some arguments held, or tied by tie(values) = 0."""
    start = {"a": 3, "b": 1, "sd": 1, "sd_a": 1, "sd_b": 0.4, "correlation": 0}
    limits = {"sd": (0.1, 9), "sd_a": (0, 9), "sd_b": (0, 9), "correlation": (-1, 1)}
    free = [name for name in start if name not in held]

    def named(x):
        return dict(zip(free, x, strict=True)) | held

    found = optimize.minimize(
        lambda x: minus2ll(rows, **named(x)) / 50,
        [start[name] for name in free],
        method="SLSQP",
        bounds=[limits.get(name, (None, None)) for name in free],
        constraints=[{"type": "eq", "fun": lambda x: tie(named(x))}] if tie else [],
        tol=1e-10,
    )
    return 50 * found.fun, named(found.x)
