"""Simulated cells whose signal is a straight line, so that their likelihood has a closed form."""

from functools import cache

import numpy as np

import popdyn

TIMES = np.array([0, 0.5, 1, 2, 3.5, 5, 6, 8])


def line(correlated=False):
    m = popdyn.Model("line")
    a = m.parameter("a", 10, spread=2, scale="linear")
    b = m.parameter("b", 1, spread=0.4, scale="linear")
    m.derived("at_four", a + 4 * b)
    tau = m.parameter("tau", 1.5) if correlated else None
    m.observe("value", a + b * m.t, sd=m.parameter("sd", 0.7), correlation_time=tau)
    return m


@cache
def fit_of_lines(method="FOCE", correlated=False, cells=300):
    data = popdyn.simulate(line(correlated), TIMES, cells, seed=1)
    return getattr(popdyn, method)().fit(line(correlated), data)


def normal_of(fit, times):
    """The design matrix of one cell, its mean, and the covariance of its noise."""
    values, design = fit.estimates["estimate"], np.column_stack([np.ones(len(times)), times])
    gaps = np.abs(np.subtract.outer(times, times))
    correlation = np.exp(-gaps / values["tau"]) if "tau" in values else np.eye(len(times))
    return design, design @ values[["a", "b"]].to_numpy(), values["sd"] ** 2 * correlation


def assert_standard_normal(values):
    from scipy import stats

    assert np.isfinite(values).all()
    assert stats.kstest(values, "norm").pvalue > 0.005
    assert abs(np.std(values) - 1) < 3 / np.sqrt(len(values))
