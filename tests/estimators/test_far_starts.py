"""Start values in other units than the data's, and parameters that no start could determine."""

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


def test_two_stage_gives_no_errors_for_parameters_that_trade_off(cells):
    fit = popdyn.STS().fit(decay(split=True), cells)
    assert "do not determine y0, gain" in " ".join(fit.warnings)
    assert fit.estimates["se"][["y0", "gain", "var(y0)", "var(gain)"]].isna().all()
    assert fit.estimates["se"][["k", "var(k)"]].notna().all()
