"""Levels that a fit never saw, medians that are held fixed, and tables that the user has edited."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from linear_models import line, lines
from scipy import stats
from sympy import exp

import popdyn
from popdyn.analysis.fitted import cell_estimates

ESTIMATORS = [popdyn.FOCE(), popdyn.STS(), popdyn.MBI(chains=2, max_draws=60)]


@pytest.fixture(scope="module")
def strains():
    frame = lines()[["id", "time", "value"]]
    mutant = frame.id.astype(int) > 15
    return frame.assign(value=frame.value + 20 * mutant, strain=np.where(mutant, "ko", "wt"))


@pytest.fixture(scope="module", params=["fresh", "loaded"])
def by_strain(request, strains, tmp_path_factory):
    fit, path = popdyn.FOCE().fit(line(by="strain"), strains), tmp_path_factory.mktemp("f") / "fit"
    fit.save(path)
    return fit if request.param == "fresh" else popdyn.load(path)


@pytest.mark.parametrize("new", ["KO", "rescue"])
def test_a_level_that_the_fit_never_saw_is_refused(by_strain, strains, new):
    other, model = strains.replace("ko", new), by_strain.model
    for call in (
        lambda: popdyn.FOCE().loglik(model, other),
        lambda: popdyn.marginal_loglik(by_strain, data=other),
        lambda: popdyn.simulate(model, covariates=other),
        lambda: popdyn.simulate(model.with_values(b=2), [0, 1], 3, {"strain": new}),
        lambda: popdyn.simulate(by_strain, [0, 1], 3, {"strain": new}),
    ):
        with pytest.raises(popdyn.ModelError, match=f"no 'a' for level '{new}'"):
            call()
    given = model.with_values(**{f"a[{new}]": by_strain.estimates.estimate["a[ko]"]})
    assert popdyn.FOCE().loglik(given, other) == pytest.approx(by_strain.loglik)


@pytest.mark.parametrize("names", [{"ko": "KO"}, {"ko": "x", "wt": "y"}])
def test_a_fitted_model_can_be_fitted_to_other_levels(by_strain, strains, names):
    again = popdyn.FOCE().fit(by_strain.model, strains.replace(names))
    assert again.loglik == pytest.approx(by_strain.loglik, abs=1e-4)
    with pytest.raises(popdyn.ModelError, match="no 'a' for level 'ko'"):
        popdyn.FOCE().loglik(again.model, strains)


def test_a_declared_model_gives_its_own_value_to_other_levels(strains):
    model = line(by="strain").with_values(**{"a[ko]": 50}).with_spread(a=0)
    cells = popdyn.simulate(model, covariates=strains, seed=1)
    assert cells.groupby("strain").true_a.mean().to_dict() == {"ko": 50, "wt": 3}
    model = model.with_values(**{"a[wt]": 4})
    with pytest.raises(popdyn.DataError, match="level 'ko' of 'strain', which no cell has"):
        popdyn.simulate(model, covariates=strains.replace("ko", "KO"))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["FOCE", "STS", "MBI"])
def test_well_measured_cells_do_not_shrink_when_the_median_is_fixed_elsewhere(estimator):
    truth = line().with_values(a=12, sd=0.01).with_spread(a=0.5)
    cells = popdyn.simulate(truth, range(5), 60, seed=1)
    fit = estimator.fit(line().with_fixed(a=10), cells)
    assert fit.shrinkage.abs().max() < (0.1 if fit.method == "MBI" else 0.01)


def test_a_factor_of_a_random_effect_whose_median_is_zero():
    m = popdyn.Model("one factor")
    z = m.parameter("z", 0, spread=0.3, scale="linear", fixed=True)
    y0, k, ratio = m.parameter("y0", 100), m.parameter("k", 0.2), m.parameter("ratio", 1)
    m.observe("value", y0 * exp(z - k * exp(z * ratio) * m.t), sd=m.parameter("sd", 1))
    cells = popdyn.simulate(m.with_values(ratio=0.5), range(10), 40, seed=1)
    fit = popdyn.FOCE().fit(m, cells)
    assert fit.converged and not fit.warnings
    assert abs(fit.estimates.estimate["ratio"] - 0.5) < 3 * fit.estimates.se["ratio"] < 0.06

    y0, k, ratio, sd, variance = fit.estimates.estimate[["y0", "k", "ratio", "sd", "var(z)"]]
    grid = np.linspace(-1.5, 1.5, 1501)
    curves = y0 * np.exp(grid[:, None] - k * np.exp(grid[:, None] * ratio) * np.arange(10))
    densities = stats.norm(curves, sd).pdf(cells.value.to_numpy().reshape(40, 1, 10)).prod(axis=2)
    integrals = densities @ stats.norm(0, variance**0.5).pdf(grid) * (grid[1] - grid[0])
    assert fit.loglik == pytest.approx(np.log(integrals).sum(), abs=0.05)
    assert popdyn.identifiability(fit).identifiable


def test_such_a_factor_alone_trades_off_with_the_variance():
    m = popdyn.Model("rate only")
    z = m.parameter("z", 0, spread=0.3, scale="linear", fixed=True)
    rate = m.parameter("k", 0.2) * exp(z * m.parameter("ratio", 1))
    m.observe("value", 100 * exp(-rate * m.t), sd=m.parameter("sd", 1))
    cells = popdyn.simulate(m, range(10), 20, seed=1)
    assert popdyn.identifiability(m, cells).groups == [("var(z)", "ratio")]
    assert "do not determine ratio, var(z)" in popdyn.FOCE().fit(m, cells).warnings[0]


@pytest.mark.parametrize("estimator", ESTIMATORS[:2], ids=["FOCE", "STS"])
def test_edits_of_a_fits_tables_change_no_analysis(estimator, tmp_path):
    fit = estimator.fit(line(), lines().iloc[:-3])

    def analyses(fit):
        bootstrap = popdyn.bootstrap(fit, 10, seed=1)
        return bootstrap.intervals, popdyn.individual_intervals(fit), cell_estimates(fit)

    before = analyses(fit)
    pd.testing.assert_frame_equal(before[2], fit.individuals[before[2].columns], check_exact=False)
    fit.individuals["note"], fit.individuals["status"] = "mine", "checked"
    fit.individuals["a"] *= 60
    fit = replace(fit, individuals=fit.individuals.sort_values("b"))
    fit.estimates["estimate"] *= 60
    fit.save(tmp_path / "fit")
    for edited in (fit, popdyn.load(tmp_path / "fit")):
        for expected, found in zip(before, analyses(edited), strict=True):
            pd.testing.assert_frame_equal(found, expected)
