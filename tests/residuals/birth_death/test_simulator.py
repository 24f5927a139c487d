import numpy as np
import pandas as pd
import pytest
from birth_death_answers import moments_at, paper_mean, traces
from scipy.interpolate import CubicHermiteSpline
from seam_checks import table

import popdyn
from popdyn.models import delayed_birth_death, delayed_feedback
from popdyn.residuals import compile_simulator


def curve(model, end):
    simulator = compile_simulator(model, popdyn.read_data(table([1.0])), np.ones((1, 1), bool))
    found = simulator.trajectories(simulator.population.phi(), np.arange(1), 0, 0.0, end)
    return CubicHermiteSpline(found.times[0, 2:], found.values[0, 2:], found.slopes[0, 2:])


def test_trajectories_follow_the_mean():
    times = np.array([1.7, 6.3, 22, 140])
    assert curve(delayed_birth_death(), 200)(times) == pytest.approx(paper_mean(times), rel=1e-4)
    times = np.arange(0, 121.0)
    expected = moments_at(delayed_feedback(), times).prediction
    assert curve(delayed_feedback(), 120)(times) == pytest.approx(expected, abs=0.3)


def test_response_statistics_are_those_of_the_mean():
    found = popdyn.response_statistics(delayed_birth_death(()), cells=3, seed=1).iloc[0]
    assert found.amplitude == pytest.approx(600, rel=1e-3)
    assert paper_mean([found.half_time])[0] == pytest.approx(300, rel=1e-3)
    found = popdyn.response_statistics(delayed_feedback(()), cells=3, seed=1).iloc[0]
    mean = moments_at(delayed_feedback(()), np.arange(0, 50, 0.25)).prediction
    assert found.amplitude == pytest.approx(mean.max(), rel=2e-3)
    assert found.response_time == pytest.approx(mean.argmax() / 4, abs=0.25)


def test_a_seed_fixes_the_traces():
    first, again, other = (traces(delayed_feedback(), range(30), 5, seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bursts": 0.5}, "1 or more"),
        ({"bursts": True}, "mean number of molecules"),
        ({"bursts": np.nan}, "1 or more"),
        ({"division": -3}, "time between divisions"),
        ({"feedback_delay_cv": 0.3}, "needs feedback"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(popdyn.ModelError, match=message):
        traces(delayed_birth_death(), range(5), 1, **options)


def test_too_many_molecules_are_refused():
    with pytest.raises(popdyn.ModelError, match="exact simulation needs over"):
        traces(delayed_feedback(()).with_values(lambda_b=1e9, R=1e10), range(100), 1)
