import numpy as np
import pytest
import reference_models
from linear_cells import fit_of_lines

import popdyn


def test_curves_of_chosen_cells_are_their_lines():
    fit = fit_of_lines()
    found = popdyn.curves(fit, [12, "3"], times=5)
    assert found["id"].tolist() == ["3"] * 5 + ["12"] * 5
    assert found["time"].tolist() == [0, 2, 4, 6, 8] * 2
    own, medians = fit.individuals.loc[found["id"]], fit.estimates["estimate"]
    assert np.allclose(found["ipred"], own["a"] + own["b"] * found["time"].to_numpy())
    assert np.allclose(found["pred"], medians["a"] + medians["b"] * found["time"])


def test_curves_add_up_each_cells_own_doses(shared):
    data = popdyn.read_data(shared("data/pheno_sd.csv"))
    fit = popdyn.FOCE().fit(reference_models.phenobarbital(), data)
    times = np.array([5, 50.1, 300])
    rows, own = data.select(["1"]).frame, fit.individuals.loc["1"]
    doses = rows[rows["AMT"] > 0]
    since = times[:, None] - doses["time"].to_numpy()
    left = np.exp(-own["cl"] / own["v"] * since) * (since >= 0)
    expected = left @ doses["AMT"].to_numpy() / (own["v"] * rows["WT"].iloc[0])
    assert popdyn.curves(fit, "1", times)["ipred"].to_numpy() == pytest.approx(expected, rel=1e-6)


def test_bad_arguments():
    with pytest.raises(popdyn.DataError, match="no cell 'x'"):
        popdyn.curves(fit_of_lines(), ["x"])
    with pytest.raises(popdyn.ModelError, match="before the start"):
        popdyn.curves(fit_of_lines(), times=[-1, 2])
    with pytest.raises(popdyn.ModelError, match="Ask for fewer"):
        popdyn.curves(fit_of_lines(), times=500_000)
