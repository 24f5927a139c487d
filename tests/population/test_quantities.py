import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import popdyn
from popdyn.population import Population
from popdyn.population.quantities import with_moments


def at(factor, family="lognormal"):
    m = popdyn.Model("any")
    a, b = m.parameter("a", 2, spread=1), m.parameter("b", 5, spread=1)
    m.derived("ratio", m.parameter("shared", 3) * a / b)
    data = popdyn.read_data(pd.DataFrame({"id": [1], "time": 0, "value": 1}))
    population = Population.of(m.copy(population=family), data)
    found = with_moments(population, np.append(population.medians, factor)[None])
    return {name: values[0] for name, values in found.items()}


def test_log_normal_means_and_cvs_have_their_closed_forms():
    found = at([[0.5, 0], [0.2, 0.4]])
    for name, median, variance in ("a", 2, 0.25), ("b", 5, 0.2), ("ratio", 1.2, 0.25):
        assert found[f"mean({name})"] == pytest.approx(median * np.exp(variance / 2))
        assert found[f"cv({name})"] == pytest.approx(np.sqrt(np.expm1(variance)))
    assert "cv(shared)" not in found


def test_gamma_means_and_cvs_have_their_closed_forms():
    found = at(np.diag(np.sqrt(special.polygamma(1, [2, 25]))), "gamma")
    a, b = (stats.gamma(k, scale=x / stats.gamma(k).median()) for k, x in [(2, 2), (25, 5)])
    assert (found["mean(a)"], found["cv(a)"]) == pytest.approx((a.mean(), 2**-0.5))
    assert found["mean(ratio)"] == pytest.approx(3 * a.mean() * b.expect(np.reciprocal), rel=1e-5)
