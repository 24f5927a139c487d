import numpy as np
import pytest
import reference_models
from linear_cells import TIMES, fit_of_lines, line

import popdyn


def test_correlated_noise_shows_until_the_model_has_it():
    right = popdyn.autocorrelation(fit_of_lines(correlated=True))
    assert right["lag"].tolist() == list(range(1, 8))
    assert right["pairs"].tolist() == [300 * n for n in range(7, 0, -1)]
    assert (right["cwres"].abs() < 1.3 * right["limit"]).all()
    wrong = popdyn.autocorrelation(popdyn.FOCE().fit(line(), fit_of_lines(correlated=True).data))
    assert wrong.loc[0, "cwres"] > 3 * wrong.loc[0, "limit"]


def test_replicates_make_no_correlation():
    data = popdyn.simulate(line(), np.repeat(TIMES, 3), 200, seed=1)
    found = popdyn.autocorrelation(popdyn.FOCE().fit(line(), data), 2)
    assert found["pairs"].tolist() == [1400, 1200]
    assert (found["cwres"].abs() < 1.3 * found["limit"]).all()


def test_the_lag_one_correlation_of_sfp1(shared):
    frame = popdyn.read_data(shared("data/sfp1.csv")).frame
    fit = popdyn.FOCE().fit(reference_models.sfp1(), frame[frame["replicate"] == 1])
    assert popdyn.autocorrelation(fit, 1).loc[0, "iwres"] == pytest.approx(0.52, abs=0.01)
