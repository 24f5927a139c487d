import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import CubicHermiteSpline
from sympy import sin

import popdyn
from popdyn.residuals import compile_residuals, compile_simulator

TIMES = np.array([0, 0.1, 1, 4])


def simulator_of(model, **columns):
    data = popdyn.read_data(pd.DataFrame({"id": 1, "time": TIMES, "value": 0.0} | columns))
    return compile_simulator(model, data, np.ones((len(TIMES), len(model.observations)), bool))


def copies(simulator, count):
    return np.repeat(simulator.population.phi(), count, axis=0), np.zeros(count, dtype=np.int64)


def test_each_output_has_its_own_kind_of_noise():
    m = popdyn.Model("noises")
    x = m.parameter("a", 3) + m.t
    m.observe("value", x, sd=0.1 * x, correlation_time=2)
    m.observe("logs", x, sd=0.5, scale="log")
    m.observe("heavy", x, sd=2, df=3)
    m.observe("clipped", x, sd=1, lower=3, upper=7.5)
    simulator, mean = simulator_of(m), 3 + TIMES
    assert simulator.means(*copies(simulator, 1)) == pytest.approx(mean.repeat(4))
    drawn = simulator.sample(*copies(simulator, 20_000), np.random.default_rng(1))
    slow, logs, heavy, clipped = drawn.reshape(-1, len(TIMES), 4).transpose(2, 0, 1)
    expected = np.exp(-np.abs(TIMES[:, None] - TIMES) / 2)
    assert np.allclose(np.cov((slow / mean).T) / 0.01, expected, atol=0.03)
    assert abs(np.corrcoef(slow[1:, 0], slow[:-1, -1])[0, 1]) < 0.02  # between cells
    assert stats.kstest(np.log(logs / mean).ravel() / 0.5, "norm").pvalue > 0.01
    assert stats.kstest((heavy - mean).ravel() / 2, stats.t(3).cdf).statistic < 0.01
    assert np.allclose((clipped == 3).mean(axis=0), stats.norm.cdf(3 - mean), atol=0.01)
    assert np.allclose((clipped == 7.5).mean(axis=0), stats.norm.sf(7.5 - mean), atol=0.01)


def driven():
    m = popdyn.Model("driven")
    x = m.state("x", 1)
    m.ode(x, m.parameter("g", -1, scale="linear") * x**2)
    m.dose(x, "amt")
    m.observe("value", x + sin(m.parameter("w", 1) * m.t), sd=1)
    return simulator_of(m, amt=[0, 0, 2, 0])


def test_a_trajectory_interpolates_well_however_many_points_it_needs_and_marks_a_jump():
    phi = np.array([[-1, 0], [-1, np.log(100)]])
    curves = driven().trajectories(phi, np.zeros(2, dtype=np.int64), 0, 1, 9)
    assert not curves.status.any()
    assert curves.counts[1] > 10 * curves.counts[0]
    for row, w in enumerate([1, 100]):
        times, values, slopes = (part[row, : curves.counts[row]] for part in curves[2:])
        assert (times[0], times[-1], values[0]) == pytest.approx((1, 9, 0.5 + np.sin(w)), abs=1e-5)
        after, fine = np.diff(times, append=10) > 0, np.linspace(1, 9, 5000)
        found = CubicHermiteSpline(times[after], values[after], slopes[after])(fine)
        assert np.allclose(found, 1 / (0.4 + fine - 1) + np.sin(w * fine), atol=1e-3)


def test_a_model_that_amplifies_the_solvers_errors_is_named():
    m = popdyn.Model("lorenz")
    x, y, z = (m.state(name, 1) for name in "xyz")
    m.ode(x, 10 * (y - x))
    m.ode(y, x * (m.parameter("rho", 28) - z) - y)
    m.ode(z, x * y - 8 * z / 3)
    m.observe("value", x, sd=0.1)
    with pytest.warns(UserWarning, match=r"not solved accurately from time 60"):
        data = popdyn.read_data(popdyn.simulate(m, [1, 2, 60], 1, seed=1))
    residuals = compile_residuals(m, data)
    assert "not solved accurately from time 60" in residuals.review(residuals.population.phi())[0]
    assert residuals.review(np.log([[5.0]])) == ()


def test_a_cell_that_blows_up_is_explained_and_spares_the_others():
    simulator, phi, cells = driven(), np.array([[2.0, 0], [-1, 0]]), np.zeros(2, dtype=np.int64)
    assert (simulator.trajectories(phi, cells, 0, 0, 4).status > 0).tolist() == [True, False]
    with pytest.raises(popdyn.ModelError, match=r"beyond time 0\.5.*'x'"):
        simulator.sample(phi, cells, np.random.default_rng(1))
