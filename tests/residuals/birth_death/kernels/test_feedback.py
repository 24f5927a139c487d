import numpy as np
import pytest
from birth_death_answers import (
    UNEVEN,
    activation,
    deviance,
    matrix,
    moments_at,
    repression,
    switch,
    traces,
    with_regulation,
)
from seam_checks import assert_exact_derivatives, residuals_of

import popdyn
from popdyn.models import delayed_birth_death, delayed_feedback

TIMES = np.arange(101.0)
REGULATIONS = {
    "linear": lambda spread: delayed_feedback(("lambda_b", "R", "tau2") if spread else ()),
    "repression": lambda spread: with_regulation(repression, spread, half=80, hill=2.5),
    "activation": lambda spread: with_regulation(activation, spread, half=150),
    "switch": lambda spread: with_regulation(switch, spread, level=150),
}


def test_tabulated_moments():
    found, at = moments_at(delayed_feedback(varying=()), TIMES), [10, 20, 50, 100]
    assert found.prediction[at] == pytest.approx([47.339, 211.02, 76.304, 94.537], rel=2e-4)
    assert found.carried[at] == pytest.approx([47.34, 203.9, 81.47, 441.3], rel=1e-2)


@pytest.mark.parametrize("kind", REGULATIONS)
def test_moments_match_exact_traces(kind):
    model, times = REGULATIONS[kind](None), TIMES[::10]
    exact, found = matrix(traces(model, times, 1500))[:, 1:], moments_at(model, times)
    assert found.prediction[1:] == pytest.approx(exact.mean(axis=0), rel=0.02)
    assert np.sqrt(found.total_variance[1:]) == pytest.approx(exact.std(axis=0), rel=0.22)


@pytest.mark.parametrize("kind", REGULATIONS)
def test_one_step_errors_are_standard_and_uncorrelated_at_uneven_times(kind):
    model = REGULATIONS[kind](None).with_values(sd=2)
    times = np.sort(np.random.default_rng(1).uniform(8, 100, 45))
    data = traces(model, times, 60)
    residuals = residuals_of(model, data)
    found = residuals.moments(residuals.population.phi(), np.arange(60))
    z = ((residuals.observations.value - found.mean) / np.sqrt(found.variance)).reshape(60, -1)
    assert abs(z.mean()) < 0.07
    assert z.var() == pytest.approx(1, abs=0.1)
    assert abs(np.mean(z[:, 1:] * z[:, :-1])) < 0.07


@pytest.mark.parametrize("kind", REGULATIONS)
def test_derivatives(kind):
    model = REGULATIONS[kind](0.1).with_values(tau2=5.2)
    assert_exact_derivatives(model, traces(model, UNEVEN[:-1], 2), rtol=2e-3)


def test_a_threshold_out_of_reach_is_no_feedback():
    plain = delayed_birth_death(varying=()).with_values(n=5, sd=3)
    data = traces(plain, TIMES, 3)
    far = delayed_feedback(varying=()).with_values(R=1e13, sd=3)
    ours, theirs = moments_at(far, TIMES), moments_at(plain, TIMES)
    assert ours.prediction == pytest.approx(theirs.prediction, rel=1e-7)
    assert ours.total_variance == pytest.approx(theirs.total_variance, rel=1e-7)
    # The filters differ a little: this one takes the noise of deaths from each trace's own level.
    assert deviance(far, data) == pytest.approx(deviance(plain, data), rel=1e-3)


def test_an_oscillation_stays_bounded_after_its_cells_have_drifted_apart():
    model = delayed_feedback(varying=()).with_values(lambda_b=60, lambda_d=0.15, tau2=10)
    late = moments_at(model, np.arange(0, 1500, 2.0)).prediction[400:]
    exact = matrix(traces(model, np.arange(800, 1500, 2.0), 20))
    assert late.mean() == pytest.approx(exact.mean(), rel=0.3)
    assert late.max() < 60 / 0.15


def test_a_record_too_long_for_the_grid_is_refused():
    with pytest.raises(popdyn.DataError, match="limited to 2,000"):
        moments_at(delayed_feedback(), np.arange(2500.0))
