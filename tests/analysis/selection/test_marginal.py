from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference_models as models
from linear_models import as_rows, line, lines, minus2ll
from scipy import special, stats
from sympy import exp

import popdyn

fit = popdyn.FOCE().fit


def test_sleepstudy_where_foce_is_exact(shared):
    data = popdyn.read_data(shared("data/sleepstudy.csv"), id="Subject", time="Days")
    found = popdyn.marginal_loglik(fit(models.sleepstudy(), data), seed=1)
    assert -2 * found.value == pytest.approx(1751.9393, abs=6 * found.se) and found.se < 0.01
    assert "equals the integral" in repr(found)


@pytest.mark.parametrize(("proportional", "exact"), [(False, -1.9896), (True, 39.3548)])
def test_wang2007(shared, proportional, exact):
    frame = pd.read_csv(shared("data/wang2007.csv"))
    found = popdyn.marginal_loglik(models.wang2007(proportional), seed=1, data=frame)
    assert -2 * found.value - 20 * np.log(2 * np.pi) == pytest.approx(exact, abs=0.012)


@pytest.mark.parametrize(("lower", "exact", "within"), [(None, 360.721, 0.04), (2, 332.541, 0.5)])
def test_theophylline_plain_and_censored(shared, lower, exact, within):
    fitted = fit(
        models.theophylline(lower), popdyn.read_data(shared("data/theo_sd.csv"), drop="CMT")
    )
    found = popdyn.marginal_loglik(fitted, seed=1)
    assert -2 * found.value == pytest.approx(exact, abs=within)
    assert found.foce == pytest.approx(fitted.loglik, abs=1e-4)


def test_the_stated_error_is_the_real_one():
    frame = lines(10)
    exact = -0.5 * minus2ll(as_rows(frame), 3, 1, 1, 1, 0.5, 0)
    found = [popdyn.marginal_loglik(line(), seed, draws=256, data=frame) for seed in range(30)]
    scores = np.array([(each.value - exact) / each.se for each in found])
    assert abs(scores.mean()) < 0.6 and 0.65 < scores.std() < 1.45


def test_cells_with_two_modes_and_a_curved_ridge_against_a_grid():
    m = popdyn.Model("swap")
    g, d = m.parameter("g", 0.3, spread=0.7), m.parameter("d", 0.5, spread=0.7)
    m.observe("value", exp(-g * m.t) + exp(-d * m.t), sd=0.02)
    times = np.array([0.5, 1, 2, 4, 8])
    frame = popdyn.simulate(m, times, 8, seed=1)
    found = popdyn.marginal_loglik(m, seed=1, data=frame)

    z, step = np.linspace(-5, 5, 501, retstep=True)
    slow, fast = (np.exp(-np.outer(k * np.exp(0.7 * z), times)) for k in (0.3, 0.5))
    prior = stats.norm.logpdf(z) + np.log(step)
    exact = [
        special.logsumexp(
            stats.norm.logpdf(row, slow[:, None] + fast, 0.02).sum(axis=2) + prior + prior[:, None]
        )
        for row in frame.value.to_numpy().reshape(8, -1)
    ]
    np.testing.assert_allclose(found.cells.loglik, exact, atol=0.03)
    assert found.value == pytest.approx(sum(exact), abs=4 * found.se)
    assert (found.cells.modes > 1).sum() >= 3 and abs(found.foce - found.value) > 0.5


def test_no_spread_leaves_nothing_to_integrate_and_an_empty_cell_adds_nothing():
    pooled = fit(line().with_spread(a=None, b=None), lines())
    found = popdyn.marginal_loglik(pooled)
    assert (found.value, found.se) == (pytest.approx(pooled.loglik), 0)
    frame = lines(5).assign(value=lambda f: f.value.where(f.id != "2"))
    cells = popdyn.marginal_loglik(line(), seed=1, data=frame).cells
    assert cells.loglik["2"] == pytest.approx(0, abs=0.005)


def test_a_seed_gives_one_result_on_any_number_of_threads(monkeypatch):
    fitted, values = fit(line(), lines(70)), set()
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        values.add(popdyn.marginal_loglik(fitted, seed=5, draws=256).value)
    assert len(values) == 1


def test_a_two_stage_fit_is_less_likely_than_the_maximum():
    assert (
        popdyn.marginal_loglik(popdyn.STS().fit(line(), lines()), 1).value
        < fit(line(), lines()).loglik - 1
    )


def test_bad_input_is_named():
    fitted = fit(line(), lines())
    for source, options, message in [
        (line(), {}, "a model and data="),
        (replace(fitted, converged=False), {}, "converged"),
        (fitted, {"draws": 3}, "draws is 3"),
        (line().copy(population="gamma"), {"data": lines()}, "gamma population"),
    ]:
        with pytest.raises(popdyn.ModelError, match=message):
            popdyn.marginal_loglik(source, **options)
