"""Start values in other units than the data's, and parameters that no start could determine."""

import numpy as np
import pytest
from sympy import exp

import popdyn


def decay(split=False):
    m = popdyn.Model("decay")
    size, k = m.parameter("y0", 500, spread=0.2), m.parameter("k", 0.03, spread=0.3)
    gain = m.parameter("gain", 1, spread=0.2) if split else 1
    m.observe("value", gain * size * exp(-k * m.t), sd=m.parameter("sd", 20))
    return m


@pytest.fixture(scope="module")
def cells():
    return popdyn.simulate(decay(), range(0, 100, 5), 40, seed=1)


@pytest.mark.parametrize("estimator", [popdyn.FOCE(), popdyn.STS()], ids=["FOCE", "STS"])
@pytest.mark.parametrize(
    ("time", "value"), [(600, 1), (3600, 1), (1e-5, 1), (1, 1e5), (1, 1e-5), (3600, 1e4)]
)
def test_other_units_change_only_the_units_of_the_answer(cells, estimator, time, value):
    expected = estimator.fit(decay(), cells).estimates["estimate"][["y0", "k", "var(k)"]]
    fit = estimator.fit(decay(), cells.assign(time=cells.time * time, value=cells.value * value))
    found = fit.estimates["estimate"][expected.index] * [1 / value, time, 1]
    assert fit.converged
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.01)


@pytest.mark.parametrize("estimator", [popdyn.FOCE(), popdyn.STS()], ids=["FOCE", "STS"])
@pytest.mark.parametrize(
    ("scale", "time", "value"),
    [("linear", 1 / 60, 1e-9), ("linear", 1 / 60, 1e-4), ("log", 1, 1e9)],
)
def test_a_baseline_follows_the_unit_of_the_values(estimator, scale, time, value):
    m = popdyn.Model("settling", omega="diagonal")
    size, k = m.parameter("A", 100, spread=0.3), m.parameter("k", 0.1, spread=0.3)
    base = m.parameter("b", 20, spread=2 if scale == "linear" else None, scale=scale)
    m.observe("value", base + size * exp(-k * m.t), sd=m.parameter("sd", 2))
    cells = popdyn.simulate(m, np.linspace(0, 40, 12), 15, seed=1)
    expected = estimator.fit(m, cells).estimates["estimate"][["A", "b", "k"]]
    fit = estimator.fit(m, cells.assign(time=cells.time * time, value=cells.value * value))
    found = fit.estimates["estimate"][expected.index] * [1 / value, 1 / value, time]
    assert fit.converged and found.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.01)


def test_two_stage_gives_no_errors_for_parameters_that_trade_off(cells):
    fit = popdyn.STS().fit(decay(split=True), cells)
    assert "do not determine y0, gain" in " ".join(fit.warnings)
    assert fit.estimates["se"][["y0", "gain", "var(y0)", "var(gain)"]].isna().all()
    assert fit.estimates["se"][["k", "var(k)"]].notna().all()
