import numpy as np
import pytest
from linear_cells import TIMES, fit_of_lines, line
from scipy import stats

import popdyn


@pytest.fixture
def data():
    table, rng = popdyn.simulate(line(), TIMES, 300, seed=1), np.random.default_rng(1)
    cell = table["id"].astype(int) - 1
    strains = rng.choice(["wt", "ko", "oe"], 300)
    return table.assign(
        size=rng.normal(size=300)[cell], strain=strains[cell], file="f" + table["id"]
    )


def test_a_true_model_passes_although_cells_shrink_unequally(data):
    sparse = data[(data["time"] < 1) | (data["id"].astype(int) % 2 == 0)]
    checks = popdyn.ebe_checks(popdyn.FOCE().fit(line(), sparse))
    assert list(checks.cells) == ["size", "strain"]
    assert checks.covariates["p_adjusted"].min() > 0.05
    assert checks.normality["p_value"].min() > 0.02
    assert all("shrinkage" in warning for warning in checks.warnings)


def test_missing_covariates_are_named_with_the_right_parameters(data):
    data["value"] += 1.5 * data["size"] + 0.5 * data["time"] * (data["strain"] == "ko")
    fit = popdyn.FOCE().fit(line(), data)
    checks = popdyn.ebe_checks(fit)
    first, second = checks.warnings
    assert "a goes with 'size'" in first
    assert "b goes with 'strain'" in second
    assert second in repr(checks)
    groups = [each for _, each in fit.individuals["eta_a"].groupby(checks.cells["strain"])]
    table = checks.covariates.set_index(["parameter", "covariate"])
    assert table.loc[("a", "strain"), "p_value"] == pytest.approx(stats.kruskal(*groups).pvalue)


def test_a_subpopulation_is_found(data):
    data["value"] += 2 * data["time"] * (data["id"].astype(int) % 4 == 0)
    checks = popdyn.ebe_checks(popdyn.FOCE().fit(line(), data), [])
    (warning,) = checks.warnings
    assert "two groups in b" in warning
    found = checks.normality.loc["b", ["minor_share", "separation"]]
    assert found.tolist() == pytest.approx([0.25, 2 / 0.41], rel=0.1)


def test_a_skewed_population_is_not_called_two(data):
    skewed = 2 * np.log(np.random.default_rng(2).exponential(size=300))
    data["value"] += (skewed[data["id"].astype(int) - 1] - data["true_b"]) * data["time"]
    (warning,) = popdyn.ebe_checks(popdyn.FOCE().fit(line(), data), []).warnings
    assert "b is not distributed" in warning


def test_bad_covariates(data):
    fit = popdyn.FOCE().fit(line(), data.assign(day=1))
    with pytest.raises(popdyn.DataError, match="does not differ"):
        popdyn.ebe_checks(fit, "day")
    with pytest.raises(popdyn.DataError, match="no column 'size'"):
        popdyn.ebe_checks(fit_of_lines("STS"), ["size"])
