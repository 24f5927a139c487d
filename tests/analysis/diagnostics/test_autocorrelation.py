import numpy as np
import pytest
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


def test_the_figures_are_those_of_predicts_residuals():
    table = popdyn.predict(fit_of_lines(), simulations=0)
    later = table.groupby("id")[["time", "iwres", "cwres"]].shift(-2)
    found = popdyn.autocorrelation(fit_of_lines(), 2).iloc[-1]
    assert found["gap"] == (later["time"] - table["time"]).median()
    for name in ("iwres", "cwres"):
        assert found[name] == pytest.approx(table[name].corr(later[name]), abs=0.002)
