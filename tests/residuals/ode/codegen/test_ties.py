"""Times that tie in decimals behave as times that tie in whole numbers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from seam_checks import predictions, residuals_of, table
from sympy import Heaviside, Mod, Piecewise, floor

import popdyn
from popdyn.residuals import Order

# In each, a + b rounds above or below the third number.
TIES = [(1, 2, 3), (0.1, 0.2, 0.3), (0.1, 0.7, 0.8), (1000.1, 0.2, 1000.3), (1e-10, 7e-10, 8e-10)]


def model(observe, bend=0):
    m = popdyn.Model("tied")
    x = m.state("x", 0)
    m.ode(x, bend * x**2)
    m.observe("value", observe(m, x, m.covariate("a"), m.parameter("b", 1)), sd=1)
    return m


@pytest.mark.parametrize("bend", [0, 1e-30])
@pytest.mark.parametrize(("a", "b", "total"), TIES)
def test_a_sample_sees_a_lagged_dose_and_an_event_unless_that_is_after_samples(a, b, total, bend):
    def observe(m, x, a, b):
        m.dose(x, "amount", lag=b)
        m.event(a + b, {x: x + 10})
        m.event(m.covariate("total"), {x: 2 * x})
        m.event(a + b, {x: x + 100}, after_samples=True)
        return x

    frame = table([a, total, 2 * total], [np.nan, 1, 1], amount=[1, 0, 0], a=a, total=total)
    assert predictions(model(observe, bend).with_values(b=b), frame) == pytest.approx([21, 121])


@pytest.mark.parametrize(("a", "b", "total"), TIES)
def test_conditions_in_an_observation(a, b, total):
    def observe(m, x, a, b):
        conditions = [m.t >= a + b, m.t > a + b, m.covariate("total") <= a + b]
        conditions += [m.covariate("total") < a + b]
        digits = [Piecewise((1, c), (0, True)) for c in conditions]
        digits += [2 * Heaviside(m.t - a - b), floor(m.t / (a + b))]
        root = Piecewise(((m.t - a - b) ** 2.5, m.t >= a + b), (0, True))
        return x + root + sum(digit * 10**place for place, digit in enumerate(reversed(digits)))

    found = predictions(model(observe).with_values(b=b), table([total], a=a, total=total))
    assert found == pytest.approx(101011, abs=1e-6)


def test_a_periodic_input_is_on_from_each_multiple_of_its_period():
    m = model(lambda m, x, a, b: x + Piecewise((b, Mod(m.t, 2 * a) < a), (0, True)))
    assert predictions(m, table(np.arange(200) / 10, a=0.1)).tolist() == [1, 0] * 100


def test_a_simulated_sample_comes_after_a_dose_at_its_time():
    m = popdyn.Model("dosed")
    m.ode(m.state("x", 0), 0)
    m.dose(m["x"], "amount")
    m.observe("value", m["x"], sd=1e-9)
    doses = pd.DataFrame({"time": [0.9], "amount": [1]})
    assert popdyn.simulate(m, [3 * 0.3], 1, doses, seed=1)["value"].max() == pytest.approx(1)


def test_a_value_at_a_computed_limit_is_censored():
    m = popdyn.Model("limited")
    m.observe("value", m.parameter("level", 1), sd=1, lower=m.covariate("blank") + 0.7)
    residuals = residuals_of(m, table([0.0], 0.8, blank=0.1))
    found = residuals.evaluate(residuals.population.phi(), np.arange(1), Order.VALUE)
    assert found.deviance == pytest.approx(-2 * stats.norm.logcdf(0.8 - 1))
