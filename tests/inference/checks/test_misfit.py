from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import stats

import popdyn
from tests import linear_models
from tests.decaying_cells import ESTIMATORS, TIMES, cells, decay, saying

FAULTS = {
    "noisy": lambda values: values + 12 * (-1) ** np.arange(len(values)),
    "reversed": lambda values: values[::-1],
    "wild": lambda values: np.where(np.arange(len(values)) == 4, 1000, values),
}


def with_fault(frame, cell, fault, column="value"):
    mine = frame["id"] == cell
    frame.loc[mine, column] = FAULTS[fault](frame.loc[mine, column].to_numpy())
    return frame


def test_it_is_the_normal_score_of_a_linear_cells_distance_from_the_population():
    frame = linear_models.lines(200)
    frame.loc[frame["id"] == "9", "value"] += [2.5, -2.5, 2.5, -2.5, 2.5]
    fit = popdyn.FOCE().fit(linear_models.line(), frame)
    a, b, sd = fit.estimates.loc[["a", "b", "sd"], "estimate"]
    design = np.vander(linear_models.TIMES, 2, increasing=True)
    covariance = design @ fit.omega.to_numpy() @ design.T + sd**2 * np.eye(5)
    errors = linear_models.as_rows(frame) - design @ [a, b]
    expected = stats.norm.isf(
        stats.chi2(5).sf(np.sum(errors @ np.linalg.inv(covariance) * errors, 1))
    )
    found = fit.individuals["misfit"].to_numpy()
    assert found[8] == pytest.approx(expected[8], abs=0.05)
    assert np.median(np.abs(found - expected)) < 0.05
    assert np.all(found > expected - 0.1)  # one large deviation can only raise it


@pytest.mark.parametrize("method", ["FOCE", "STS"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_cell_comes_first_among_500(method, fault):
    fit = ESTIMATORS[method].fit(decay(), with_fault(cells(500), "321", fault))
    assert fit.individuals["misfit"].idxmax() == "321"
    assert np.isfinite(fit.individuals["misfit"]).sum() == 500


@pytest.mark.parametrize(
    "noise", ["log", "student", "censored", "limit column", "correlated", "two outputs"]
)
def test_every_noise_gives_normal_scores_and_shows_a_wild_value(noise):
    frame = cells(100, noise)
    clean = popdyn.FOCE().fit(decay(noise), frame)
    assert abs(clean.individuals["misfit"].mean()) < 0.6
    assert clean.individuals["misfit"].max() < 4
    assert not clean.warnings
    broken = popdyn.FOCE().fit(decay(noise), with_fault(frame, "7", "wild"))
    assert broken.individuals["misfit"].idxmax() == "7"


def test_long_and_short_cells_are_on_one_scale():
    frame = cells(300, times=np.linspace(0, 42, 100))
    short = frame["id"].astype(int) <= 150
    frame = frame[~short | (frame.groupby("id").cumcount() % 25 == 0)]
    scores = popdyn.FOCE().fit(decay(), frame).individuals["misfit"].to_numpy().reshape(2, 150)
    assert scores.mean(axis=1) == pytest.approx([0, 0], abs=0.35)
    assert scores.std(axis=1) == pytest.approx([1, 1], abs=0.2)


def test_gross_faults_neither_tie_nor_hide_a_lesser_one():
    frame = with_fault(cells(60), "30", "noisy")
    frame.loc[[5, 20], "value"] = 600, 900
    ranked = popdyn.FOCE().fit(decay(), frame).individuals["misfit"].nlargest(3)
    assert ranked.index.tolist() == ["2", "1", "30"]
    assert ranked.is_unique


def test_sts_scores_the_cells_that_it_cannot_fit():
    frame = cells(40)
    frame = frame[~frame["id"].isin(["1", "2"]) | (frame["time"] < TIMES[2])]
    frame.loc[15, "value"] = 140
    table = popdyn.STS().fit(decay(), frame).individuals
    assert table.loc[["1", "2"], "status"].eq("too few").all()
    assert table.loc["1", "misfit"] < 3 < table.loc["2", "misfit"]


def test_a_cell_that_cannot_be_solved_is_infinitely_bad():
    m = popdyn.Model("root")
    m.observe(
        "value", sympy.sqrt(m.parameter("a", 90, spread=0.1) - m.t), sd=m.parameter("sd", 0.1)
    )
    fit = popdyn.FOCE().fit(m, popdyn.simulate(m, TIMES, 10, seed=1))
    phi = fit.arrays["phi"].copy()
    phi[3, 0] = 0
    scores = popdyn.misfit(replace(fit, state=replace(fit.state, phi=phi)))
    assert scores.index[np.isinf(scores)].tolist() == ["4"]


@pytest.mark.parametrize("varying", [(), ("lambda_b",)])
def test_a_jump_in_counts_comes_first(varying):
    model = popdyn.models.delayed_birth_death(varying=varying, counts=True)
    frame = popdyn.simulate(model, np.arange(20.0), 30, seed=1)
    assert popdyn.FOCE().fit(model, frame).individuals["misfit"].max() < 3.5
    frame.loc[75, "value"] += 150
    fit = popdyn.FOCE().fit(model, frame)
    assert fit.individuals["misfit"].idxmax() == "4"
    assert popdyn.wild_values(fit)[["id", "time"]].to_numpy().tolist() == [["4", 15]]


@pytest.mark.parametrize("method", ESTIMATORS)
def test_the_function_gives_the_column_from_a_saved_fit(method, tmp_path):
    fit = ESTIMATORS[method].fit(decay(), with_fault(cells(12), "5", "noisy"))
    fit.save(tmp_path / "fit.popdyn")
    scores = popdyn.misfit(popdyn.load(tmp_path / "fit.popdyn"))
    pd.testing.assert_series_equal(scores, fit.individuals["misfit"], check_index_type=False)
    assert scores.idxmax() == "5"


def test_a_parameter_called_misfit_keeps_its_column():
    m = popdyn.Model("level")
    m.observe("value", m.parameter("misfit", 100, spread=0.1), sd=m.parameter("sd", 0.01))
    frame = popdyn.simulate(m, TIMES, 10, seed=1)
    fit = popdyn.FOCE().fit(m, frame)
    means = frame.groupby("id", sort=False)["value"].mean()
    assert fit.individuals["misfit"].to_numpy() == pytest.approx(means.to_numpy(), rel=1e-5)
    assert saying(fit, "popdyn.misfit(fit)")
    assert popdyn.misfit(fit).abs().max() < 4


def test_an_estimate_that_runs_away_on_ordinary_data_is_no_misfit():
    model = popdyn.models.exponential_decay().with_values(k=0.02, sd=4)
    table = popdyn.STS().fit(model, popdyn.simulate(model, TIMES, 100, seed=1)).individuals
    assert table["status"].eq("runaway").any()
    assert table["misfit"].max() < 5
