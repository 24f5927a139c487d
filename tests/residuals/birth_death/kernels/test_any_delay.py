import numpy as np
import pytest
import sympy
from birth_death_answers import (
    UNEVEN,
    gamma_density,
    matrix,
    mean_by_quadrature,
    moments_at,
    traces,
    two_peaks,
    with_density,
)
from scipy import stats
from seam_checks import assert_exact_derivatives, residuals_of, table

import popdyn
from popdyn.models import delayed_birth_death


def uniform(s, low, high):
    return sympy.Piecewise((1 / (high - low), (s > low) & (s < high)), (0, True))


def log_normal(s, median, width):
    z = sympy.log(s / median) / width
    return sympy.exp(-(z**2) / 2) / (s * width * sympy.sqrt(2 * sympy.pi))


def two_peaks_pdf(s):
    return 0.4 * stats.gamma.pdf(s, 6, scale=0.5) + 0.6 * stats.gamma.pdf(s, 30, scale=0.6)


CASES = {
    "two peaks": (two_peaks, {"early": 3, "late": 18}, two_peaks_pdf),
    "jumps": (uniform, {"low": 3, "high": 9}, stats.uniform(3, 6).pdf),
    "narrow": (log_normal, {"median": 9, "width": 0.02}, stats.lognorm(0.02, scale=9).pdf),
}


@pytest.mark.parametrize("case", CASES)
def test_mean_and_derivatives(case):
    density, values, pdf = CASES[case]
    model = with_density(density, 0.2, **values)
    expected = mean_by_quadrature(UNEVEN[::2], pdf, 0.05, points=(3, 8, 9, 10))
    assert moments_at(model, UNEVEN[::2]).prediction == pytest.approx(expected, rel=1e-8, abs=1e-9)
    assert_exact_derivatives(model, traces(model, UNEVEN, 2), rtol=1e-4)


@pytest.mark.parametrize("n", [0.3, 4])
def test_a_gamma_density_is_the_gamma_delay_even_where_it_is_singular(n):
    expected = moments_at(delayed_birth_death().with_values(n=n), UNEVEN).prediction
    found = moments_at(with_density(gamma_density, n=n, t_r=2), UNEVEN).prediction
    assert found == pytest.approx(expected, rel=1e-8)


def test_two_peaks_are_simulated_and_recovered():
    model, times = with_density(two_peaks, early=3, late=18), np.arange(0, 61, 2.0)
    data = traces(model, times, 300)
    expected = mean_by_quadrature(times[::5], two_peaks_pdf, 0.05)
    assert (np.abs(matrix(data).mean(0)[::5] - expected) < 4 * np.sqrt((expected + 1) / 300)).all()
    fit = popdyn.FOCE().fit(model.with_values(early=5, late=12, lambda_b=10), data)
    assert fit.converged
    assert list(fit.estimates.estimate[["early", "late"]]) == pytest.approx([3, 18], rel=0.03)


@pytest.mark.parametrize(
    "density",
    [
        lambda s, k: sympy.exp(-k * s),
        lambda s, k: 0.999 * k * sympy.exp(-k * s),
        lambda s, k: k / (1 + s),
        lambda s, k: k * sympy.exp(-k * s) * (2 * k * s - 1),  # integrates to one, from below zero
    ],
)
def test_what_is_no_density_is_refused(density):
    model = with_density(density, k=0.5)
    with pytest.raises(popdyn.ModelError, match="integrate to one"):
        residuals_of(model, table(UNEVEN, 0.0))
    with pytest.raises(popdyn.ModelError, match="integrate to one"):
        popdyn.simulate(model, UNEVEN, 1)
