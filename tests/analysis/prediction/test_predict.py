from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference_models
from linear_cells import TIMES, assert_standard_normal, fit_of_lines, line, normal_of
from sympy import exp

import popdyn


def test_phenobarbital_has_the_predictions_and_cwres_of_nonmem(shared):
    data = popdyn.read_data(shared("data/pheno_sd.csv"))
    found = popdyn.predict(popdyn.FOCE().fit(reference_models.phenobarbital(), data))
    nonmem = pd.read_csv(shared("reference/pheno_nonmem_residuals.csv"))
    assert found["time"].tolist() == nonmem["TIME"].tolist()
    assert found["cwres"].to_numpy() == pytest.approx(nonmem["CWRES"].to_numpy(), abs=0.001)
    assert np.allclose(found[["pred", "ipred"]], nonmem[["PRED", "IPRED"]], rtol=1e-3)


@pytest.mark.parametrize("correlated", [False, True])
def test_residuals_of_a_linear_model_are_the_closed_forms(correlated):
    fit = fit_of_lines(correlated=correlated)
    found = popdyn.predict(fit)
    assert " ".join(found) == "id time output observed pred ipred iwres cwres npde"
    y, pred, ipred, iwres, cwres, npde = found.iloc[:, 3:].to_numpy().T.reshape(6, -1, len(TIMES))
    design, mean, noise = normal_of(fit, TIMES)
    total = noise + design @ fit.omega.to_numpy() @ design.T
    own = mean + (y - mean) @ np.linalg.solve(total, total - noise)
    values, vectors = np.linalg.eigh(total)
    assert np.allclose(pred, mean)
    assert np.allclose(ipred, own, atol=1e-4)
    assert np.allclose(iwres, np.linalg.solve(np.linalg.cholesky(noise), (y - own).T).T, atol=1e-3)
    assert np.allclose(cwres, (y - mean) @ (vectors / np.sqrt(values) @ vectors.T), atol=1e-4)
    sequential = np.linalg.solve(np.linalg.cholesky(total), (y - mean).T).T
    assert np.abs(npde - sequential).mean() < 0.08


def test_npde_is_standard_normal_and_uncorrelated_for_mig1_with_gaps():
    model = popdyn.models.mig1().with_values(k2=0.006, k4=0.009, sd=100).with_spread(k2=0.4, k4=0.4)
    data = popdyn.simulate(model, range(0, 900, 75), 400, {"glucose": 1}, seed=2)
    found = popdyn.predict(popdyn.FOCE().fit(model, data.sample(frac=0.9, random_state=1)))
    assert_standard_normal(found["npde"])
    assert abs(found["npde"].autocorr()) < 0.05


def two_reporters():
    m = popdyn.Model("two reporters")
    signal = m.parameter("top", 20, spread=0.3) * exp(-m.parameter("k", 0.4, spread=0.3) * m.t)
    m.observe("red", signal, sd=m.parameter("cv", 0.2), scale="log", lower=m.covariate("limit"))
    m.observe("green", 2 * signal, sd=m.parameter("sd", 1.5), df=4, upper=45)
    return m


@pytest.fixture(scope="module")
def censored():
    limits = pd.DataFrame({"limit": [1.0, 3.0]})
    data = popdyn.simulate(two_reporters(), TIMES, 200, limits, seed=3)
    data["red"] = data["red"].mask(data["red"] <= data["limit"], 0)  # as an instrument reports it
    return popdyn.FOCE().fit(two_reporters(), data)


def test_log_scale_censoring_and_heavy_tails(censored):
    found, data = popdyn.predict(censored).set_index("output"), censored.data.frame
    red, green = found.loc["red"], found.loc["green"]
    assert red["cwres"].isna().tolist() == red["iwres"].isna().tolist() == list(data["red"] == 0)
    assert green["iwres"].isna().tolist() == list(data["green"] == 45)
    assert np.allclose(green["ipred"], 2 * red["ipred"])
    assert_standard_normal(red["npde"])
    assert_standard_normal(green["npde"])
    seen = red.dropna()
    cv = censored.estimates.loc["cv", "estimate"]
    assert np.allclose(seen["iwres"], np.log(seen["observed"] / seen["ipred"]) / cv)


def test_row_order_and_threads_do_not_matter(censored, monkeypatch):
    wide = censored.data.frame
    apart = pd.concat([wide.assign(red=np.nan), wide.assign(green=np.nan)])
    found = []
    for threads in (1, 2):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        data = popdyn.read_data(apart.sample(frac=1, random_state=threads))
        found.append(popdyn.predict(replace(censored, data=data)))
    pd.testing.assert_frame_equal(*found, check_exact=True)


@pytest.mark.parametrize("counts", [False, True])
def test_birth_death_residuals_are_standard(counts):
    model = popdyn.models.delayed_birth_death(varying=["lambda_b"], counts=counts)
    data = popdyn.simulate(model, range(0, 40, 2), 60, seed=4)
    found = popdyn.predict(popdyn.FOCE().fit(model, data), simulations=400)
    assert_standard_normal(found["npde"])
    late = found[found["time"] > 6]
    for name in ("iwres", "cwres"):
        assert late[name].std() == pytest.approx(1, abs=0.08)
        assert abs(late[name].autocorr()) < 0.12


def test_a_two_stage_fit_predicts_each_cell_by_its_own_regression():
    found = popdyn.predict(fit_of_lines("STS"), simulations=0)
    cell = found[found["id"] == "7"]
    expected = np.polyval(np.polyfit(TIMES, cell["observed"], 1), TIMES)
    assert cell["ipred"].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert np.mean(cell["iwres"] ** 2) == pytest.approx(1, abs=1e-3)
    assert found["npde"].isna().all()


def test_long_traces_lone_values_and_empty_cells():
    data = popdyn.simulate(line(), np.linspace(0, 8, 1000), 8, seed=5)
    data.loc[(data["id"] == "1") | ((data["id"] == "2") & (data["time"] > 0)), "value"] = np.nan
    found = popdyn.predict(popdyn.FOCE().fit(line(), data), simulations=500)
    assert len(found) == 6001
    assert_standard_normal(found["npde"])
    assert_standard_normal(found["cwres"])


def test_bad_arguments():
    with pytest.raises(popdyn.ModelError, match="needs a fit, not a Model"):
        popdyn.predict(line())
    with pytest.raises(popdyn.ModelError, match="simulations is 5"):
        popdyn.predict(fit_of_lines(), simulations=5)
    with pytest.raises(popdyn.ModelError, match="seed is"):
        popdyn.predict(fit_of_lines(), seed="x")
