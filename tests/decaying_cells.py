"""Simulated cells that decay slowly from about 100, into which tests put faults."""

import numpy as np
import sympy

import popdyn

TIMES = np.arange(15.0) * 3
ESTIMATORS = {"FOCE": popdyn.FOCE(), "STS": popdyn.STS(), "MBI": popdyn.MBI(chains=2, ess=100)}


def decay(noise="plain"):
    m = popdyn.Model("decay", omega="diagonal")
    a, k = m.parameter("a", 100, spread=0.1), m.parameter("k", 0.02, spread=0.2)
    signal, sd = a * sympy.exp(-k * m.t), m.parameter("sd", 0.04 if noise == "log" else 3)
    options = {
        "log": lambda: {"scale": "log"},
        "student": lambda: {"df": 4},
        "censored": lambda: {"lower": 55},
        "limit column": lambda: {"lower": m.covariate("limit")},
        "correlated": lambda: {"correlation_time": m.parameter("tau", 6)},
    }
    m.observe("value", signal, sd=sd, **options.get(noise, dict)())
    if noise == "two outputs":
        m.observe("other", 1000 * k * m.t, sd=m.parameter("sd_other", 40))
    return m


def cells(count=30, noise="plain", seed=1, times=TIMES):
    inputs = {"limit": 55} if noise == "limit column" else None
    return popdyn.simulate(decay(noise), times, count, inputs, seed)


def saying(fit, words):
    return [warning for warning in fit.warnings if words in warning]
