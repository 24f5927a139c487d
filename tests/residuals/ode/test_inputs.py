"""What is in force at the start, and what belongs to one replicate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from seam_checks import predictions, residuals_of, table
from sympy import Heaviside, Mod, Piecewise, exp, sin

import popdyn
from popdyn.residuals import Order

HISTORY = table([-600.0, -60, 0, 2], [np.nan, np.nan, 1, 1], u=[1, 2, 5, np.nan])


def driven(source, initial=lambda m: 1, steady=True):
    m = popdyn.Model("driven")
    x = m.state("x", initial(m))
    m.ode(x, source(m) - m.parameter("k", 0.5) * x)
    if steady:
        m.start_at_steady_state()
    m.observe("value", x, sd=1e-9)
    return m


def test_a_steady_state_has_the_input_in_force_just_before_the_start():
    m, expected = driven(lambda m: m.covariate("u")), [4, 10 - 6 * np.exp(-1)]
    np.testing.assert_allclose(predictions(m, HISTORY), expected, rtol=1e-6)
    simulated = popdyn.simulate(m, [0, 2], 1, HISTORY.drop(columns="value"), seed=1)
    np.testing.assert_allclose(simulated["value"].dropna(), expected, rtol=1e-6)


def test_a_joined_input_is_interpolated_at_the_start():
    m = driven(lambda m: m.covariate("u", interpolate="linear"))
    frame = table([-9.0, -2, 0, 2], [np.nan, np.nan, 1, 1], u=[7, 2, np.nan, 6])
    np.testing.assert_allclose(predictions(m, frame), [8, 8 + 4 * np.exp(-1)], rtol=1e-6)


@pytest.mark.parametrize(("at_zero", "expected"), [(5, 5), (np.nan, 2)])
def test_an_initial_value_has_the_covariate_at_the_start(at_zero, expected):
    m = driven(lambda m: 0, lambda m: m.covariate("u"), steady=False)
    other = table([0.0, 1], id="b", u=[np.nan, 3])
    frame = pd.concat([HISTORY.assign(u=[1, 2, at_zero, 9]), other])
    assert predictions(m, frame)[[0, 2]].tolist() == [expected, 3]


@pytest.mark.parametrize(
    ("source", "before"),
    [
        (lambda m: Piecewise((1, m.t < -50), (2, m.t < 0), (5, True)), 2),
        (lambda m: Piecewise((5, Mod(m.t, 10) < 1), (2, True)), 2),
        (lambda m: Piecewise((5, Mod(m.t + 0.5, 10) < 1), (2, True)), 5),
        (lambda m: 2 + Heaviside(sin(m.t)), 2),
    ],
)
def test_switches_before_and_at_the_start(source, before):
    assert predictions(driven(source), table([0.0])) == pytest.approx(2 * before)


def test_an_event_or_a_dose_before_the_start_is_refused():
    m = driven(lambda m: 1, steady=False)
    m.event(m.covariate("wash"), {m["x"]: 0})
    assert predictions(m, table([0.0], wash=0)) == 0
    with pytest.raises(popdyn.ModelError, match=r"event whose time has already passed.*start="):
        popdyn.FOCE().fit(m, table([0.0, 1], wash=-5))
    m = driven(lambda m: 1)
    m.dose(m["x"], "u", lag=700)
    with pytest.raises(popdyn.DataError, match=r"dose at time -600 is before the start"):
        residuals_of(m, HISTORY)


def weighted():
    m = popdyn.Model("weighted")
    m.observe("value", m.parameter("y0", 10, spread=0.2) * exp(-m.t), sd=m.covariate("err"))
    return m


def replicates(cells):
    rng, times = np.random.default_rng(1), np.tile([0.0, 0, 0, 1, 1, 2], cells)
    err, level = rng.choice([0.1, 2], len(times)), rng.lognormal(np.log(10), 0.2, cells).repeat(6)
    values = rng.normal(level * np.exp(-times), err)
    return table(times, values, id=np.arange(cells).repeat(6), err=err)


def test_replicates_each_have_their_own_noise_in_any_order():
    frame, found = replicates(3), []
    for rows in (frame, frame.iloc[::-1].sort_values(["id", "time"], kind="stable")):
        residuals = residuals_of(weighted(), rows)
        found.append(residuals.evaluate(residuals.population.phi(), np.arange(3), Order.VALUE))
    each = stats.norm(10 * np.exp(-frame["time"]), frame["err"]).logpdf(frame["value"])
    np.testing.assert_allclose(found[0].deviance, -2 * each.reshape(3, 6).sum(axis=1))
    np.testing.assert_array_equal(found[0].deviance, found[1].deviance)
    with pytest.raises(popdyn.DataError, match=r"'err' is empty.*Fill it in"):
        residuals_of(weighted(), table([0.0, 0, 0], err=[1, 2, np.nan]))


def test_simulations_on_those_replicates_give_each_its_own_noise():
    residuals = popdyn.predict(popdyn.FOCE().fit(weighted(), replicates(30)), simulations=300)
    assert residuals["npde"].std() == pytest.approx(1, abs=0.15)
    assert residuals["iwres"].std() == pytest.approx(1, abs=0.2)
