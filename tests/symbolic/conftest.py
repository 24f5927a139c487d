import pytest

import popdyn


@pytest.fixture
def m():
    """A whole model: x decays from x0 at the rate k."""
    m = popdyn.Model("decay")
    x = m.state("x", m.parameter("x0", 10, spread=0.3))
    m.ode(x, -m.parameter("k", 0.1, spread=0.2) * x)
    m.observe("value", x, sd=m.parameter("sd", 1))
    return m
