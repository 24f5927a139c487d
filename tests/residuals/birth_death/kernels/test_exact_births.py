import numpy as np
import pytest
from birth_death_answers import joint_covariance, matrix, mean_by_quadrature, paper_mean, traces
from scipy import stats

from popdyn.models import delayed_birth_death, delayed_feedback

TIMES, CELLS = np.array([3.0, 8, 20, 45]), 4000
COUNTS = delayed_birth_death(varying=(), counts=True)
DELAY = stats.gamma(4, scale=2)


def assert_moments(counts, mean, variance):
    assert (np.abs(counts.mean(axis=0) - mean) < 4 * np.sqrt(variance / len(counts))).all()
    assert counts.var(axis=0) == pytest.approx(variance, rel=0.13)


@pytest.mark.parametrize("rate", [10, 3e6])  # one molecule at a time, and step by step
def test_counts_have_the_moments_of_the_process(rate):
    counts = matrix(traces(COUNTS.with_values(lambda_b=rate), TIMES, CELLS))
    mean = paper_mean(TIMES) * rate / 30
    assert_moments(counts, mean, mean)
    expected = joint_covariance(TIMES, mean, 0.05) / np.sqrt(np.outer(mean, mean))
    np.testing.assert_allclose(np.corrcoef(counts.T), expected, atol=0.06)


def test_a_signal_is_scaled_counts_on_a_background_with_noise():
    model = delayed_birth_death(varying=(), offset=True)
    signal = matrix(traces(model.with_values(scale=4, sd=6, offset=50), TIMES, CELLS))
    assert_moments(signal, paper_mean(TIMES) + 50, 4 * paper_mean(TIMES) + 36)


def test_bursts_share_their_delay():
    counts = matrix(traces(COUNTS.with_values(lambda_b=3), TIMES[1:], CELLS, bursts=5))
    single, pairs = (mean_by_quadrature(TIMES[1:], DELAY.pdf, d, rate=3) for d in (0.05, 0.1))
    # A geometric burst of mean 5 has E[B (B - 1)] = 40. Both of a pair survive at twice the rate.
    assert_moments(counts, 5 * single, 5 * single + 40 * pairs)


@pytest.mark.parametrize(("division", "period"), [(True, np.log(2) / 0.05), (9.0, 9.0)])
def test_each_division_halves_the_molecules(division, period):
    counts = matrix(traces(COUNTS.with_values(lambda_b=10), TIMES, CELLS, division=division))
    born = np.linspace(0, 1, 20_001)[:, None] * TIMES
    halvings = TIMES // period - born // period
    mean = 10 * TIMES * np.mean(DELAY.cdf(born) * 0.5**halvings, axis=0)
    assert_moments(counts, mean, mean)


def by_small_steps(rng, cells, end, lag_cv, step=0.05):
    """Feedback with the same law, from Poisson starts in each step, as `felt` and `present`."""
    size = round(end / step)
    present, felt = np.zeros((2, cells, size + 2))
    level = np.zeros(cells)
    for k in range(size):
        level += felt[:, k]
        cell = np.repeat(np.arange(cells), rng.poisson(6 * np.maximum(1 - level / 10, 0) * step))
        birth = (k + 0.5) * step + rng.gamma(5, 2, len(cell))
        death = birth + rng.exponential(20, len(cell))
        lag = rng.gamma(lag_cv**-2, 5 * lag_cv**2, len(cell)) if lag_cv else 5
        for change, time in ((1, birth), (-1, death)):
            np.add.at(
                present, (cell, np.minimum(np.ceil(time / step), size + 1).astype(int)), change
            )
            at = np.minimum(np.round((time + lag) / step), size + 1).astype(int)
            np.add.at(felt, (cell, at), change)
    return present.cumsum(axis=1)


@pytest.mark.parametrize("lag_cv", [0, 1.0])
def test_feedback_matches_a_simulation_in_small_steps(lag_cv):
    model, times = delayed_feedback((), counts=True).with_values(lambda_b=6, R=10), [15, 30, 80]
    counts = matrix(traces(model, times, CELLS, feedback_delay_cv=lag_cv))
    other = by_small_steps(np.random.default_rng(1), 1500, 80, lag_cv)[:, np.multiply(times, 20)]
    for column in range(3):
        assert stats.ks_2samp(counts[:, column], other[:, column]).pvalue > 1e-3
