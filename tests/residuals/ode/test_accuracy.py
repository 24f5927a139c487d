"""States that fall and return by symmetry, so that their last value is their first."""

import numpy as np
import pytest
from sympy import Piecewise

import popdyn


def there_and_back(rate, initial, growth):
    m = popdyn.Model("there and back")
    k, n = m.parameter("k", rate, scale="linear"), m.state("n", initial)
    m.ode(n, Piecewise((k, m.t < 30), (-k, True)) * growth(n))
    m.observe("value", n, sd=1e-9)
    return m


def last(model):
    return popdyn.simulate(model, np.arange(61.0), 1, seed=1)["value"].iloc[-1]


@pytest.mark.parametrize("rate", [1.2, 2])
def test_a_state_that_rounding_puts_on_an_unstable_rest_is_reported(rate):
    with pytest.warns(UserWarning, match="not solved accurately"):
        last(there_and_back(rate, 0.5, lambda n: n * (1 - n)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rate", "initial"), [(0.4, 0.5), (2, 1)])
def test_a_state_that_keeps_its_distance_or_starts_at_rest_is_not(rate, initial):
    assert last(there_and_back(rate, initial, lambda n: n * (1 - n))) == pytest.approx(
        initial, 1e-4
    )


def test_a_closed_form_keeps_a_tiny_state_and_reports_one_that_underflows():
    assert last(there_and_back(-22, 1, lambda n: n)) == pytest.approx(1)
    with pytest.raises(popdyn.ModelError, match="'n' gets too close to zero"):
        last(there_and_back(-30, 1, lambda n: n))
