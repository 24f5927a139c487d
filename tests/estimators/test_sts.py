"""Two-stage fits against least squares, cell by cell."""

import numpy as np
import pandas as pd
import pytest
import reference_models
from scipy.optimize import curve_fit
from sympy import exp

import popdyn

TIMES = np.linspace(0, 8, 9)


def decay():
    m = popdyn.Model("decay")
    y0, k = m.parameter("y0", 30, spread=0.1), m.parameter("k", 0.1, spread=0.1)
    m.observe("value", y0 * exp(-k * m.t), sd=m.parameter("sd", 5))
    return m


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(1)
    y0, k = np.exp(rng.normal(np.log([100, 0.3]), 0.3, (25, 2))).T
    values = y0[:, None] * np.exp(-k[:, None] * TIMES) + rng.normal(0, 2, (25, len(TIMES)))
    ids = np.repeat([f"c{i:02}" for i in range(25)], len(TIMES))
    return pd.DataFrame({"id": ids, "time": np.tile(TIMES, 25), "value": values.ravel()})


def with_cell(cells, name, values):
    extra = pd.DataFrame({"id": name, "time": TIMES[: len(values)], "value": values})
    return pd.concat([cells, extra])


def test_each_cell_is_its_least_squares_fit_and_the_population_their_moments(cells):
    def alone(cell):
        (y0, k), _ = curve_fit(lambda t, a, k: a * np.exp(-k * t), TIMES, cell.value, [100, 0.3])
        return y0, k, np.sqrt(np.mean((cell.value - y0 * np.exp(-k * TIMES)) ** 2))

    logs = np.log([alone(cell) for _, cell in cells.groupby("id")])
    fit = popdyn.STS().fit(decay(), cells)
    np.testing.assert_allclose(np.log(fit.individuals[["y0", "k", "sd"]]), logs, atol=1e-4)
    np.testing.assert_allclose(fit.estimates.estimate[:3], np.exp(logs.mean(axis=0)), rtol=1e-4)
    np.testing.assert_allclose(fit.omega, np.cov(logs[:, :2].T), atol=1e-5)
    errors = 100 * logs.std(axis=0, ddof=1) / 5
    np.testing.assert_allclose(fit.estimates.rse_percent[:3], errors, rtol=1e-3)
    assert fit.converged and fit.loglik is None and not fit.warnings


def test_a_cell_with_too_few_observations_is_named_and_changes_nothing(cells):
    fit = popdyn.STS().fit(decay(), with_cell(cells, "short", [90, 70]))
    assert fit.individuals.status["short"] == "too few" and "short" in fit.warnings[0]
    np.testing.assert_allclose(fit.omega, popdyn.STS().fit(decay(), cells).omega, rtol=1e-3)


def test_a_runaway_inflates_the_variance_until_the_fold_rule_leaves_it_out(cells):
    rising = with_cell(cells, "rising", 100 + TIMES + np.sin(TIMES))
    plain, ruled = (popdyn.STS(outlier_fold=fold).fit(decay(), rising) for fold in (None, 15))
    assert plain.individuals.status["rising"] == "runaway" and "rising" in plain.warnings[0]
    assert ruled.individuals.status["rising"] == "outlier" and "rising" in ruled.warnings[0]
    np.testing.assert_allclose(ruled.omega, popdyn.STS().fit(decay(), cells).omega, rtol=1e-3)
    assert plain.omega.loc["k", "k"] > 5 * ruled.omega.loc["k", "k"]


def test_cells_that_cannot_be_fitted_alone_point_to_foce(cells):
    with pytest.raises(popdyn.DataError, match="Use FOCE"):
        popdyn.STS().fit(decay(), cells[cells.time < 2])
    with pytest.raises(popdyn.ModelError, match="above 1"):
        popdyn.STS(outlier_fold=0.5)


def test_egfp_whose_maxima_lie_in_corners_and_on_ridges(shared):
    frame = pd.read_csv(shared("data/egfp.csv"))
    fit = popdyn.STS().fit(reference_models.egfp(), frame[frame.id.isin(frame.id.unique()[:60])])
    assert fit.converged and (fit.individuals.status == "used").all()
    np.testing.assert_allclose(fit.estimates.estimate[:5], [244, 0.042, 0.097, 1.11, 7.72], 0.01)
