"""Seeded random models with pulses, doses and inputs before the start, against scipy."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp
from seam_checks import assert_exact_derivatives, predictions, table

import popdyn

SHAPES = [
    lambda u: sympy.exp(-(u**2)),
    lambda u: sympy.Max(0, 1 - u**2) ** 3,
    lambda u: (1 + sympy.tanh(3 * (u + 1))) * (1 - sympy.tanh(3 * (u - 1))),
    lambda u: 1 / (1 + sympy.exp(-5 * (u + 1))) / (1 + sympy.exp(5 * (u - 1))),
    lambda u: sympy.Piecewise((1, u**2 < 1), (0, True)),
]


def rates(x, y, level, pulse, k, size):
    return [size * (level + pulse) / (1 + (y / size) ** 2) - k * x, x - y * (1 + pulse) / 4]


def in_scipy(shape, centre, width, k, lag, levels, dose_time, times):
    """Restarted at every jump, and in short steps through the pulse."""
    u = sympy.Symbol("u", real=True)
    pulse = sympy.lambdify(u, shape(u), "math")

    def solve(state, begin, end, level, near):
        def rate(t, state):
            return rates(*state, level, pulse((t - centre) / width) if near else 0, k, 1)

        options = {"rtol": 1e-11, "atol": 1e-13, "max_step": width if near else np.inf}
        return solve_ivp(rate, (begin, end), state, "LSODA", **options).y[:, -1]

    state = solve([1, 1], 0, 2000, levels[levels.index < 0].iloc[-1], False)
    edges = [0, *times, *levels.index, dose_time + lag, *centre + width * np.array([-9, -1, 1, 9])]
    found = {}
    for begin, end in pairwise(np.unique(np.clip(edges, 0, times[-1]))):
        state = state + np.array([begin == dose_time + lag, 0])
        near = abs((begin + end) / 2 - centre) < 9 * width
        state = found[end] = solve(state, begin, end, levels[levels.index <= begin].iloc[-1], near)
    return np.array([found[time][1] for time in times])


@pytest.mark.parametrize("seed", range(15))
def test_values_agree_with_scipy_in_any_unit_and_derivatives_are_exact(seed):
    rng, shape = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    centre, width = rng.uniform(20, 80), 10 ** rng.uniform(-2, 0)
    k, lag, dose_time = rng.uniform(0.2, 2), rng.uniform(0.5, 2), rng.uniform(0, 90)
    levels = pd.Series(rng.uniform(0.5, 3, 4), [-50, rng.uniform(-40, 0), 0, rng.uniform(1, 99)])
    times = np.sort([*rng.uniform(1, 100, 3), centre + 3, dose_time + lag + 1])
    size, unit = 10 ** rng.uniform(-9, 9, 2)
    origin = unit * rng.uniform(-1e3, 1e3)

    m = popdyn.Model("random", start=origin, omega="diagonal")
    given = {"size": size, "unit": unit, "origin": origin}
    scale, tick, zero = (m.constant(name, value) for name, value in given.items())
    delay = m.parameter("centre", centre, spread=0.01)
    pulse = shape(((m.t - zero) / tick - delay) / m.parameter("width", width))
    states = m.state("x", 0), m.state("y", 0)
    flows = rates(*states, m.covariate("level"), pulse, m.parameter("k", k, spread=0.2), scale)
    for state, flow in zip(states, flows, strict=True):
        m.ode(state, flow / tick)
    m.start_at_steady_state()
    m.dose(states[0], "amount", lag=m.parameter("lag", lag) * tick)
    m.observe("value", states[1] / scale, sd=1)
    frame = pd.concat(
        [
            table(times),
            table(levels.index, np.nan, level=levels.to_numpy()),
            table([dose_time], np.nan, amount=size),
        ]
    )
    frame["time"] = origin + unit * frame["time"]

    expected = in_scipy(shape, centre, width, k, lag, levels, dose_time, times)
    np.testing.assert_allclose(predictions(m, frame), expected, rtol=1e-6)
    assert_exact_derivatives(m, frame, rtol=1e-4)
