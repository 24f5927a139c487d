from dataclasses import replace

import numpy as np
import pytest
from linear_cells import TIMES, fit_of_lines, line, normal_of

import popdyn


def outside(table):
    return ~table["observed"].between(table["lower"], table["upper"])


@pytest.mark.parametrize("affordable", [10**7, 0])
def test_the_band_of_a_median_is_that_of_normal_theory(affordable, monkeypatch):
    monkeypatch.setattr(
        "popdyn.analysis.diagnostics.predictive_check._AFFORDABLE_VALUES", affordable
    )
    fit = fit_of_lines()
    found = popdyn.predictive_check(fit, quantiles=0.5, simulations=600, seed=1)
    design, mean, noise = normal_of(fit, TIMES)
    error = np.sqrt(np.diag(noise + design @ fit.omega.to_numpy() @ design.T) * np.pi / 2 / 300)
    assert found["time"].tolist() == TIMES.tolist()
    assert np.allclose(found["observed"], fit.data.frame.groupby("time")["value"].median())
    assert np.allclose((found["predicted"] - mean) / error, 0, atol=0.5)
    assert np.allclose((found["upper"] - found["lower"]) / error, 2 * 1.96, rtol=0.15)


def test_a_missing_covariate_shows_in_its_groups():
    data = popdyn.simulate(line(), TIMES, 200, seed=2)
    data["strain"] = np.where(data["id"].astype(int) % 2, "wt", "ko")
    data["value"] += 3 * (data["strain"] == "ko")
    data["strain"] = data["strain"].where(data["time"] == 1)  # given once a cell
    fit = popdyn.FOCE().fit(line(), data)
    assert outside(popdyn.predictive_check(fit, seed=1)).mean() < 0.2
    found = popdyn.predictive_check(fit, by="strain", bins=4, seed=1)
    assert outside(found).mean() > 0.7
    assert found.groupby("group")["count"].sum().to_dict() == {"ko": 3 * 800, "wt": 3 * 800}


def test_bins_hold_every_value_once_where_no_two_times_are_equal():
    frame = fit_of_lines().data.frame
    frame["time"] = frame["time"] + np.random.default_rng(1).uniform(0, 0.4, len(frame))
    fit = replace(fit_of_lines(), data=popdyn.read_data(frame))
    found = popdyn.predictive_check(fit, quantiles=0.5, simulations=20, seed=1)
    assert found["count"].tolist() == [60] * 40
    assert (found["start"].to_numpy()[1:] > found["end"].to_numpy()[:-1]).all()


def test_bad_arguments():
    with pytest.raises(popdyn.DataError, match="has 300 levels"):
        popdyn.predictive_check(fit_of_lines(), by="true_a")
    with pytest.raises(popdyn.DataError, match="no column 'strain'"):
        popdyn.predictive_check(fit_of_lines(), by="strain")
    with pytest.raises(popdyn.ModelError, match="bins is 0"):
        popdyn.predictive_check(fit_of_lines(), bins=0)
