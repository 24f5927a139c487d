import numpy as np
import pytest
import reference_models as models
from linear_models import line, lines
from sympy import exp, sqrt

import popdyn

TIMES = [-30, 0, 30, 60, 90, 120, 180, 240, 300, 360, 420, 480, 600, 900, 1200]


@pytest.fixture(scope="module")
def cells():
    model = popdyn.models.mig1().with_values(k2=0.006, k4=0.008, sd=100).with_spread(k2=0.3, k4=0.3)
    return popdyn.simulate(model, TIMES, 40, {"glucose": 1}, seed=1)


@pytest.mark.parametrize("seed", range(4))
def test_mig1_is_identifiable_only_once_reduced_from_any_start(cells, seed):
    off = 10 ** np.random.default_rng(seed).uniform(-1, 1, 2)
    unreduced = models.unreduced_mig1().with_values(k2=0.005 * off[0], k4=0.008 * off[1])
    found = popdyn.identifiability(unreduced, cells)
    assert not found.identifiable and found.groups == [("k2", "k3")]
    assert found.size - found.rank == 1 and "k2, k3 trade off" in repr(found)
    reduced = popdyn.models.mig1().with_values(k2=0.02 * off[0], k4=0.005 * off[1])
    assert popdyn.identifiability(reduced, cells).identifiable


def test_nothing_gives_a_small_error_for_parameters_that_trade_off(cells):
    for errors in ("hessian", "sandwich"):
        fit = popdyn.FOCE(errors=errors).fit(models.unreduced_mig1(), cells)
        assert fit.estimates.se[["k2", "k3"]].isna().all() and fit.estimates.rse_percent["k4"] < 10
        assert repr(fit).count("not determined") == 2
    resampled = popdyn.bootstrap(fit, 5, seed=1).intervals
    assert resampled.se[["k2", "k3"]].isna().all() and resampled.se["k4"] > 0
    profiled = popdyn.profile(fit, "k3").intervals
    assert profiled.iloc[0, 1:].tolist() == [0, np.inf, True, True]
    assert popdyn.identifiability(fit).groups == [("k2", "k3")]


def test_without_a_stimulus_the_rates_have_no_effect(cells):
    found = popdyn.identifiability(popdyn.models.mig1(), cells.assign(glucose=4))
    assert found.groups == [("k2",), ("k4",)] and "k2 has no effect" in found.warnings[0]


@pytest.mark.parametrize(
    ("times", "groups"),
    [
        ([1], [{"a", "b"}]),
        ([0], [{"b"}, {"var(a)", "sd"}]),
        # Two samples have three second moments, and there are four to explain them.
        ([0, 1], [{"var(a)", "cov(a,b)", "var(b)", "sd"}]),
        ([0, 1, 2], []),
    ],
)
def test_the_design_decides(times, groups):
    frame = popdyn.simulate(line(), times, 10, seed=1)
    assert list(map(set, popdyn.identifiability(line(), frame).groups)) == groups


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_separate_trade_offs_are_separate_groups_in_any_unit(unit):
    m = popdyn.Model("tangled")
    values = {"gain": unit, "amount": 3, "k": 0.2, "j": 0.3, "base": unit, "s1": unit, "s2": unit}
    gain, amount, k, j, base, s1, s2 = (m.parameter(*each) for each in values.items())
    m.observe("value", base + gain * amount * exp(-(k + j) * m.t), sd=sqrt(s1**2 + s2**2))
    frame = lines().assign(value=lambda f: f.value * unit)
    found = popdyn.identifiability(m, frame)
    assert found.groups == [("gain", "amount"), ("k", "j"), ("s1", "s2")] and found.rank == 4


def test_special_values_do_not_count():
    m = popdyn.Model("flat at first")
    height = m.parameter("height", 0, scale="linear")
    m.observe("value", height * exp(-m.parameter("k", 1) * m.t), sd=1)
    assert popdyn.identifiability(m, lines()).identifiable


def test_bad_input_is_named():
    with pytest.raises(popdyn.ModelError, match="needs data"):
        popdyn.identifiability(line())
    with pytest.raises(popdyn.DataError, match="glucose"):
        popdyn.identifiability(popdyn.models.mig1(), lines())
    m = popdyn.Model("imaginary")
    m.observe("value", sqrt(m.t - 1e6 * m.parameter("k", 1)), sd=1)
    with pytest.raises(popdyn.ModelError, match="cannot be evaluated"):
        popdyn.identifiability(m, lines())
