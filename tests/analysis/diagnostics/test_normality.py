import numpy as np
import pytest
from scipy import optimize, stats

from popdyn.analysis.diagnostics.normality import shape_of


def test_two_groups_are_the_maximum_likelihood_mixture():
    rng = np.random.default_rng(1)
    x = 5 + 3 * (rng.normal(size=400) + 4 * (rng.random(400) < 0.3))

    def deviance(p):
        share, low, high, sd = p
        density = share * stats.norm.pdf(x, high, sd) + (1 - share) * stats.norm.pdf(x, low, sd)
        return -2 * np.log(density).sum()

    best = optimize.minimize(deviance, [0.3, 5, 17, 3], method="Nelder-Mead")
    gain = deviance([0, x.mean(), 0, x.std()]) - best.fun - 2 * np.log(400)
    share, low, high, sd = best.x
    expected = stats.skew(x), stats.kurtosis(x), 0, gain, share, (high - low) / sd
    assert shape_of(x) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("size", [50, 6000])
def test_a_normal_sample_is_one_group(size):
    found = shape_of(np.random.default_rng(2).normal(size=size))
    assert found.bic_gain < 0
    assert found.p_value > 0.01


def test_too_few_or_equal_values_say_nothing():
    assert np.isnan([*shape_of(np.arange(5.0)), *shape_of(np.zeros(50))]).all()
