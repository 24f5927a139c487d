import numpy as np
import pytest
from linear_cells import TIMES, fit_of_lines, line, normal_of
from scipy import stats

import popdyn


def half_widths(table):
    return ((table["upper"] - table["lower"]) / 2).to_numpy().reshape(-1, 3)


def errors(covariance):
    weights = np.array([[1, 0], [0, 1], [1, 4]])
    return np.sqrt(np.diag(weights @ covariance @ weights.T))


def conditional(fit):
    design, _, noise = normal_of(fit, TIMES)
    return np.linalg.inv(design.T @ np.linalg.solve(noise, design) + np.linalg.inv(fit.omega))


def test_foce_gives_the_exact_conditional_intervals_of_a_linear_model():
    fit = fit_of_lines(correlated=True)
    found = popdyn.individual_intervals(fit, 0.8)
    assert found["parameter"].tolist()[:4] == ["a", "b", "at_four", "a"]
    assert np.allclose(half_widths(found), stats.norm.ppf(0.9) * errors(conditional(fit)))
    truth = fit.data.frame.groupby("id", sort=False)[["true_a", "true_b", "true_at_four"]].first()
    truth = truth.to_numpy().ravel()
    assert np.mean((found["lower"] < truth) & (truth < found["upper"])) == pytest.approx(0.8, 0.06)


def test_sts_gives_those_of_each_cells_own_regression():
    fit = fit_of_lines("STS")
    design = normal_of(fit, TIMES)[0]
    expected = np.outer(fit.individuals["sd"], errors(np.linalg.inv(design.T @ design)))
    assert np.allclose(half_widths(popdyn.individual_intervals(fit)), 1.959964 * expected)


@pytest.mark.parametrize("level", [0.95, 0.8, 0.999])
def test_mbi_agrees_with_the_conditional_intervals_where_the_population_is_well_known(level):
    fit = fit_of_lines("MBI", cells=100)
    found = half_widths(popdyn.individual_intervals(fit, level)).mean(axis=0)
    assert np.allclose(found, stats.norm.ppf(0.5 + level / 2) * errors(conditional(fit)), rtol=0.05)


def test_a_model_with_nothing_varying():
    fit = popdyn.FOCE().fit(line().with_spread(a=None, b=None), fit_of_lines().data)
    for analysis in popdyn.individual_intervals, popdyn.ebe_checks:
        with pytest.raises(popdyn.ModelError, match="with_spread"):
            analysis(fit)
    found = popdyn.predict(fit)
    assert np.allclose(found["cwres"], found["iwres"], atol=1e-4)
