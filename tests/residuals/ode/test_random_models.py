"""Derivatives against differences, in seeded random mixtures of what a model can hold."""

import numpy as np
import pandas as pd
import pytest
import sympy
from seam_checks import assert_exact_derivatives, table

import popdyn

TIMES = np.array([0.3, 0.9, 1.7, 2.6, 4.1, 6.3, 9.2])


def random_model(seed):
    """Up to three states, each fed by a random term and perhaps by a dose or an event."""
    rng, m = np.random.default_rng(seed), popdyn.Model("random", omega="diagonal")

    def pick(*options):
        return options[rng.integers(len(options))]()

    def parameter(low=0.3, high=1.5):
        name, value = f"p{len(m.parameters)}", rng.uniform(low, high)
        return m.parameter(name, value, spread=0.2 if rng.random() < 0.6 else None)

    def drive():
        return pick(
            lambda: 1,
            lambda: sympy.Heaviside(m.t - parameter(0.5, 4)),
            lambda: sympy.Piecewise((1, m.t < parameter(0.5, 4)), (0.2, True)),
            lambda: sympy.Max(m.t - parameter(0.5, 4), 0) / 5,
            lambda: sympy.exp(-m.t / 3),
        )

    def source():
        x = states[rng.integers(len(states))]
        return pick(
            parameter,
            lambda: x / 4,
            lambda: x / (parameter() + x),
            lambda: 1 / (1 + x ** parameter(0.5, 2.5)),
        )

    states = [m.state(f"x{i}", pick(parameter, lambda: 2)) for i in range(rng.integers(1, 4))]
    frames = [table(TIMES)]
    for number, x in enumerate(states):
        m.ode(x, drive() * source() - pick(parameter, lambda: 0.5) * x)
        if rng.random() < 0.3:
            timing = {name: parameter() for name in ("lag", "duration") if rng.random() < 0.6}
            m.dose(x, f"amount{number}", **timing)
            frames.append(table([0.0, 3.0], np.nan, **{f"amount{number}": [2, 1]}))
        if rng.random() < 0.2:
            m.event(parameter(0.5, 4), {x: x / 2 + source()})
    m.observe("value", sum(states), sd=m.parameter("sd", 1))
    return m, pd.concat(frames)


@pytest.mark.parametrize("seed", range(12))
def test_derivatives_are_exact(seed):
    assert_exact_derivatives(*random_model(seed))
