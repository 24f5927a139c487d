import numpy as np
import pytest
from scipy import stats

from popdyn.population.families import GammaFamily, gamma_log_median, gamma_shape


@pytest.mark.parametrize("shape", [0.05, 1, 7, 1e4])
def test_a_gamma_is_recovered_from_the_spread_of_its_logarithm(shape):
    spread, scores = stats.loggamma(shape).std(), np.linspace(-3, 3, 7)
    gamma = stats.gamma(shape, scale=1 / shape)
    assert gamma_shape(np.array(spread)) == pytest.approx(shape)
    assert gamma_log_median(np.array(shape)) == pytest.approx(np.log(gamma.median()))
    eta = GammaFamily().eta(np.array([[spread]]), scores[:, None])[:, 0]
    assert gamma.cdf(gamma.median() * np.exp(eta)) == pytest.approx(stats.norm.cdf(scores))


def test_no_spread_is_no_effect():
    assert not GammaFamily().eta(np.zeros((1, 1)), np.ones((3, 1))).any()
