"""The models of the reference problems, at their stated start values."""

from sympy import Max, Piecewise, exp

import popdyn
from case_studies.validation.models import (
    phenobarbital,
    sleepstudy,
    theophylline,
    wang2007,
    warfarin,
)

__all__ = ["egfp", "phenobarbital", "sfp1", "sleepstudy", "theophylline", "wang2007", "warfarin"]


def sfp1(correlated=False):
    m = popdyn.Model("sfp1", start=-25)
    Ms, k2, k4 = (m.parameter(*p, spread=0.3) for p in [("Ms", 0.6), ("k2", 0.3), ("k4", 0.1)])
    lag, background = m.parameter("lag", 8), m.parameter("background", 1.2)
    u = Piecewise((1, m.t < lag), (m.parameter("u_after", 0.2), True))
    M, X = m.state("M", Ms), m.state("X", 1)
    m.ode(M, k2 * (Ms * u - X * M))
    m.ode(X, k4 * (u - X))
    sd = m.parameter("c", 0.3) * M
    tau = m.parameter("tau", 3) if correlated else None
    m.observe("value", background + M, sd=sd, correlation_time=tau)
    return m


def egfp():
    m = popdyn.Model("egfp")
    starts = {"A": 1000, "g": 0.03, "d": 0.5, "t0": 1, "offset": 7}
    A, g, d, t0, offset = (m.parameter(*p, spread=0.3) for p in starts.items())
    s = Max(m.t - t0, 0)
    signal = offset + A * (exp(-g * s) - exp(-d * s)) / (d - g)
    m.observe("value", signal, sd=m.parameter("sd", 0.1), scale="log")
    return m


def unreduced_mig1(k3_spread=None):
    """Before X is scaled to one at rest, where k2 trades off against k3."""
    m = popdyn.Model("unreduced", start=-30)
    k1, k2 = m.parameter("k1", 5, spread=0.1), m.parameter("k2", 0.005, spread=0.1)
    k3, k4 = m.parameter("k3", 0.002, spread=k3_spread), m.parameter("k4", 0.008, spread=0.1)
    glucose = Piecewise((4, m.t < 0), (m.covariate("glucose"), True))
    M, X = m.state("M", k1 * k4 / (k2 * k3)), m.state("X", 4 * k3 / k4)
    m.ode(M, k1 * glucose - k2 * X * M)
    m.ode(X, k3 * glucose - k4 * X)
    m.observe("value", M, sd=m.parameter("sd", 200))
    return m
