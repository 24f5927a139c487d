"""Curves without noise, whose population is the moments of their own parameters."""

import numpy as np
import pandas as pd
import pytest
from sympy import exp

import popdyn

TIMES = np.arange(15.0)
LOGS = np.random.default_rng(1).normal(np.log([100, 0.1]), 0.3, (30, 2))


def curves(sd=0.0):
    values = np.exp(LOGS[:, :1] - np.exp(LOGS[:, 1:]) * TIMES).ravel()
    values += sd * np.random.default_rng(2).normal(size=len(values))
    return pd.DataFrame(
        {"id": np.repeat(range(30), 15), "time": np.tile(TIMES, 30), "value": values}
    )


def decay(scale="linear", ode=False):
    m = popdyn.Model("decay")
    y0, k = m.parameter("y0", 80, spread=0.3), m.parameter("k", 0.2, spread=0.3)
    x = m.state("x", y0) if ode else y0 * exp(-k * m.t)
    if ode:
        m.ode(x, -k * x)
    m.observe("value", x, sd=m.parameter("sd", 1), scale=scale)
    return m


@pytest.mark.parametrize("options", [{}, {"scale": "log"}, {"ode": True}], ids=str)
@pytest.mark.parametrize(("estimator", "ddof"), [(popdyn.FOCE(), 0), (popdyn.STS(), 1)])
def test_the_noise_is_said_to_be_zero(estimator, ddof, options):
    fit = estimator.fit(decay(**options), curves())
    assert fit.converged and [w[:17] for w in fit.warnings] == ["The noise is zero"]
    np.testing.assert_allclose(fit.estimates.estimate[:3], [*np.exp(LOGS.mean(axis=0)), 0], 1e-4)
    np.testing.assert_allclose(fit.omega, np.cov(LOGS.T, ddof=ddof), atol=1e-4)
    assert fit.record.get("evaluations", 0) < 100


def test_slight_noise_is_still_estimated():
    fit = popdyn.FOCE().fit(decay(), curves(1e-4))
    assert not fit.warnings and fit.estimates.estimate["sd"] == pytest.approx(1e-4, rel=0.1)


def test_one_output_without_noise_leaves_the_other_its_own():
    m, noise = decay(), np.random.default_rng(3).normal(size=450)
    m.observe("size", m["y0"], sd=m.parameter("sd_size", 3))
    fit = popdyn.FOCE().fit(m, curves().assign(size=np.exp(LOGS[:, 0]).repeat(15) + noise))
    assert fit.converged and fit.record["at_zero"] == ["sd"]
    assert fit.estimates.estimate["sd_size"] == pytest.approx(np.mean(noise**2) ** 0.5, rel=1e-3)


def test_mbi_says_that_there_is_no_posterior_to_sample():
    with pytest.raises(popdyn.ModelError, match="The noise is zero"):
        popdyn.MBI().fit(decay(), curves())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("estimator", [popdyn.FOCE(), popdyn.STS()], ids=str)
@pytest.mark.parametrize("written", [0.0, -1.0])
def test_a_censored_value_needs_no_logarithm(estimator, written):
    m = popdyn.Model("decay")
    y0, k = m.parameter("y0", 80, spread=0.3), m.parameter("k", 0.2, spread=0.3)
    m.observe("value", y0 * exp(-k * m.t), sd=m.parameter("sd", 0.1), scale="log", lower=20)
    data = curves(1.0)
    assert (data.value < 20).any()
    at_limit, below = (
        estimator.fit(m, data.assign(value=data.value.where(data.value > 20, entry)))
        for entry in (20.0, written)
    )
    assert below.converged
    np.testing.assert_allclose(below.estimates.estimate, at_limit.estimates.estimate, 1e-4)
